import json
from fractions import Fraction

import av
import numpy as np
import pytest
from PIL import Image

import langview
from langview import InputError
from langview.config import load_settings
from langview.editing.plan import exact_rate
from langview.editing.scores import Scores, sliding_windows
from langview.editing.write import write_cut
from langview.io import Location
from langview.models.selector.inference import Selector
from langview.models.selector.sources import SelectorSource
from langview.records import Footage, Take, View
from langview.video import render
from langview.workspace import Workspace
from tests.support import standin
from tests.support.cuts import EVERY_CLIP, beeps, heard, numbers, pictures, score_file, set_offsets, shots
from tests.support.here import without_ray
from tests.support.program import langview as program
from tests.support.videos import numbered_frame, write_take, write_video


def test_the_command_prints_shots_and_chapters_and_the_video_has_them(take, tmp_path):
    (take / "steps.csv").write_text("start,end,text\n0.5,2,Chop the café's <onions>\n2.5,9,Fry\n", encoding="utf-8")
    scores = score_file(tmp_path, ["right", "right", "left", "left"])
    printed = json.loads(program("cut", take, tmp_path / "out.mp4", "--scores", scores, "--json").stdout)
    assert printed["shots"] == [{"start": 0, "end": 2, "view": "right"}, {"start": 2, "end": 4, "view": "left"}]
    assert printed["chapters"] == [
        {"start": 0.5, "end": 2, "title": "Chop the café's <onions>"},
        {"start": 2.5, "end": 4, "title": "Fry"},
    ]
    assert numbers(tmp_path / "out.mp4") == [*range(1000, 1020), *range(20, 40)]
    with av.open(str(tmp_path / "out.mp4")) as container:
        marks = [(mark["start"] * mark["time_base"], mark["metadata"]["title"]) for mark in container.chapters()]
        assert marks == [(0, "Start"), (0.5, "Chop the café's <onions>"), (2.5, "Fry")]
        assert container.duration == 4_000_000
        assert not container.streams.audio


def test_every_frame_comes_from_the_planned_view_and_time_at_mixed_rates_and_offsets(tmp_path):
    take = tmp_path / "take"
    write_video(take / "fast.mp4", 7, fps=60, first=10_000)
    write_video(take / "slow.mkv", 6, fps=10, first=20_000, size=(128, 96))
    write_video(take / "usual.mp4", 5, fps=30, first=30_000)
    set_offsets(take, fast=1.0, usual=-1.0)
    scores = score_file(tmp_path, ["fast", "usual", "slow", "fast", "slow", "usual"], ("fast", "slow", "usual"))
    langview.cut(take, tmp_path / "out.mp4", scores=scores, overrides=EVERY_CLIP | {"cut.fps": 30})
    assert numbers(tmp_path / "out.mp4") == [
        *range(10_060, 10_120, 2),
        *range(30_000, 30_030),
        *np.repeat(range(20_020, 20_030), 3),
        *range(10_240, 10_300, 2),
        *np.repeat(range(20_040, 20_050), 3),
        *range(30_120, 30_150),
    ]


def test_at_29_97_no_frame_is_dropped_or_repeated(tmp_path):
    take = tmp_path / "take"
    write_video(take / "left.mkv", 20.02, fps=30000 / 1001)  # Matroska rounds timestamps to milliseconds
    langview.cut(take, tmp_path / "out.mp4", scores=score_file(tmp_path, ["left"], ["left"]))
    assert numbers(tmp_path / "out.mp4") == list(range(600))
    with av.open(str(tmp_path / "out.mp4")) as container:
        assert container.streams.video[0].average_rate == Fraction(30000, 1001)


@pytest.mark.parametrize(("fps", "rate"), [(29.97, "30000/1001"), (30.0, "30"), (24.9, "25"), (12.5, "25/2")])
def test_a_measured_rate_becomes_the_one_that_the_camera_meant(fps, rate):
    assert exact_rate(fps) == Fraction(rate)


def test_a_rotated_view_stands_upright_between_black_bars(tmp_path):
    take = tmp_path / "take"
    write_video(take / "left.mp4", 2, size=(128, 64))
    write_video(take / "right.mp4", 2, size=(96, 48), first=0xF000, rotation=90)
    langview.cut(take, tmp_path / "out.mp4", scores=score_file(tmp_path, ["right", "right"]))
    # The white bottom row of cells turns anticlockwise to be the right quarter of a picture of 32 x 64.
    expected = np.zeros((64, 128), bool)
    expected[:, 72:80] = True
    np.testing.assert_array_equal(pictures(tmp_path / "out.mp4")[0].mean(axis=2) > 127, expected)


def test_colours_come_out_as_they_went_in(tmp_path):
    take = tmp_path / "take"
    take.mkdir()
    with av.open(str(take / "left.mkv"), "w") as container:
        stream = container.add_stream("ffv1", 10, width=64, height=48, pix_fmt="bgr0")
        for _ in range(10):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((48, 64, 3), (200, 60, 30), np.uint8))))
        container.mux(stream.encode(None))
    langview.cut(take, tmp_path / "out.mp4", scores=score_file(tmp_path, ["left"], ["left"]))
    assert pictures(tmp_path / "out.mp4")[0][24, 32].tolist() == pytest.approx([200, 60, 30], abs=4)


@pytest.mark.parametrize(
    ("size", "tags", "stored"),
    [
        ((64, 48), {}, (101, 94, 191)),  # (200, 60, 30) in BT.601
        ((800, 600), {}, (91, 100, 191)),  # in BT.709, which is what players take untagged HD for
        ((800, 600), {"colorspace": "smpte170m", "color_range": "pc"}, (98, 89, 200)),
    ],
)
def test_colours_are_kept_whichever_way_a_camera_stored_them(tmp_path, size, tags, stored):
    (tmp_path / "take").mkdir()
    with av.open(str(tmp_path / "take" / "left.mp4"), "w") as container:
        stream = container.add_stream("libx264", 2, tags, width=size[0], height=size[1], pix_fmt="yuv444p")
        planes = np.full((*size[::-1], 3), stored, np.uint8).transpose(2, 0, 1).copy()
        container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")) + stream.encode(None))
    scores = score_file(tmp_path, ["left"], ["left"])
    for height in 48, 600:
        langview.cut(tmp_path / "take", tmp_path / "out.mp4", scores=scores, overrides={"cut.height": height})
        assert pictures(tmp_path / "out.mp4")[0][24, 32].tolist() == pytest.approx([200, 60, 30], abs=4)


def test_a_folder_of_frames_is_rendered_and_is_refused_for_a_timeline(tmp_path):
    for number in range(1, 5):
        Image.fromarray(numbered_frame(number)).save(tmp_path / f"img_{number}.png")
    frames = Footage(uri=str(tmp_path), fingerprint="", duration=2, frame_names="img_%d.png")
    take = Take(name="take", views=(View(name="left", files=(frames,), width=64, height=48, fps=2),), clips=())
    arguments = take, Scores([(0, 2)], np.ones((1, 1, 1)))
    write_cut(*arguments, Location.of(tmp_path / "out.mp4"), load_settings())
    assert numbers(tmp_path / "out.mp4") == [1, 2, 3, 4]
    with pytest.raises(InputError, match="a timeline cannot point at a folder of frames"):
        write_cut(*arguments, Location.of(tmp_path / "out.edl"), load_settings())


def test_a_view_of_several_files_runs_on_from_one_into_the_next(tmp_path):
    for index in range(3):
        write_video(tmp_path / "take" / "left" / f"{index}.mp4", 1, first=100 * index)
    write_video(tmp_path / "take" / "right.mp4", 1)
    set_offsets(tmp_path / "take", left=0.5)
    langview.cut(tmp_path / "take", tmp_path / "out.mp4", scores=score_file(tmp_path, ["left"], ["left"]))
    assert numbers(tmp_path / "out.mp4") == [*range(5, 10), *range(100, 110), *range(200, 210)]


def test_one_cameras_sound_runs_through_every_shot_in_step_with_the_picture(tmp_path):
    take = tmp_path / "take"
    write_video(take / "left.mp4", 4, sound=beeps(4, 0.2))
    write_video(take / "right.mp4", 4.5, sound=beeps(4.5, 0.1, 1.0, 2.0, 4.0))
    set_offsets(take, right=0.5)
    scores = score_file(tmp_path, ["left", "right", "left", "left"])
    langview.cut(take, tmp_path / "out.mp4", scores=scores, overrides=EVERY_CLIP | {"cut.sound": "right"})
    length, onsets = heard(tmp_path / "out.mp4")
    assert length == pytest.approx(4, abs=0.001)
    assert onsets == pytest.approx([0.5, 1.5, 3.5], abs=0.003)


def test_another_camera_supplies_the_sound_only_where_the_first_was_not_recording(tmp_path):
    take = tmp_path / "take"
    write_video(take / "left.mp4", 2, sound=beeps(2, 0.5, 1.7))
    write_video(take / "right.mp4", 3, sound=beeps(3, 0.3, 2.0))
    set_offsets(take, right=-1.0)
    langview.cut(take, tmp_path / "out.mp4", scores=score_file(tmp_path, ["left"] * 4))
    assert heard(tmp_path / "out.mp4")[1] == pytest.approx([0.5, 1.3, 3.0], abs=0.003)


def test_time_that_no_camera_recorded_is_black_with_a_warning(tmp_path, caplog):
    take = write_take(tmp_path / "take", clips=0, seconds=1, first=1)
    set_offsets(take, right=-2.0)
    result = langview.cut(take, tmp_path / "out.mp4", scores=score_file(tmp_path, ["left"] * 3))
    assert shots(result) == [(0, 1, "left"), (2, 3, "right")]
    assert "no view has a picture from 1 to 2 s" in caplog.text
    assert numbers(tmp_path / "out.mp4") == [*range(1, 11), *[0] * 10, *range(1001, 1011)]


def test_a_camera_that_runs_one_frame_longer_does_not_take_the_last_shot(tmp_path):
    take = write_take(tmp_path / "take", fps=30)
    write_video(take / "right.mp4", 4 + 1 / 30, fps=30)
    result = langview.cut(take, tmp_path / "out.mp4", scores=score_file(tmp_path, ["left"] * 4))
    assert shots(result) == [(0, 4, "left")]


def test_the_damaged_part_of_the_best_view_is_covered_by_another(tmp_path):
    take = write_take(tmp_path / "take", clips=6, gop=10)
    with av.open(str(take / "left.mp4")) as container:
        packet = list(container.demux(video=0))[20]
    with open(take / "left.mp4", "r+b") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * packet.size)
    scores = score_file(tmp_path, ["left"] * 6)
    result = langview.cut(take, tmp_path / "out.mp4", scores=scores, overrides={"cut.min_shot_seconds": 1})
    shown = np.array(numbers(tmp_path / "out.mp4"))
    assert ([shot.view for shot in result.shots], result.problems) == (["left", "right", "left"], 1)
    assert (shown % 1000).tolist() == list(range(60))
    assert shown[20] == 1020


def test_an_interrupted_render_leaves_the_earlier_file_and_nothing_else(take, tmp_path, monkeypatch):
    def interrupted(*arguments):
        for count, frame in enumerate(cut_frames(*arguments)):
            if count == 30:
                raise KeyboardInterrupt
            yield frame

    cut_frames = render.cut_frames
    monkeypatch.setattr(render, "cut_frames", interrupted)
    out = tmp_path / "cuts" / "out.mp4"
    out.parent.mkdir()
    out.write_bytes(b"earlier")
    with pytest.raises(KeyboardInterrupt):
        langview.cut(take, out, scores=score_file(tmp_path, ["left"] * 4), overwrite=True)
    assert [(file, file.read_bytes()) for file in out.parent.iterdir()] == [(out, b"earlier")]


@pytest.mark.parametrize("out", ["take/left.mp4", "link/left.mp4", "take/broken.mp4", "card/right.mp4"])
def test_an_input_is_never_overwritten_by_any_name(take, tmp_path, out):
    (tmp_path / "link").symlink_to(take)
    (take / "broken.mp4").write_bytes(b"the only copy")
    (tmp_path / "card").mkdir()
    (take / "right.mp4").rename(tmp_path / "card/right.mp4")
    (take / "right.mp4").symlink_to(tmp_path / "card/right.mp4")
    before = (tmp_path / out).read_bytes()
    with pytest.raises(InputError, match="never overwritten"):
        langview.cut(take, tmp_path / out, scores=score_file(tmp_path, ["left"] * 4))
    assert (tmp_path / out).read_bytes() == before


def test_a_file_with_several_takes_and_captioners_gives_this_takes_rows_equal_weight(take, tmp_path):
    rows = [("other", "a", 9, 0), ("take", "a", 0, 1), ("take", "b", 0.1, 0.2), ("take", "c", -100, -900)]
    (tmp_path / "scores.csv").write_text(
        "take,captioner,start,end,view,score\n"
        + "".join(f"{name},{by},0,4,left,{left}\n{name},{by},0,4,right,{right}\n" for name, by, left, right in rows)
    )
    assert shots(langview.cut(take, tmp_path / "out.mp4", scores=tmp_path / "scores.csv")) == [(0, 4, "right")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("start,end,view,score\n0,1,middle,1\n", "has no view 'middle'. It has left, right"),
        ("take,start,end,view,score\nother,0,1,left,1\n", "no row is for take 'take'"),
        ("start,end,view,score\n1000,2000,left,1\n", "no score falls within the 4 s"),
    ],
)
def test_scores_that_do_not_fit_the_take_are_refused(take, tmp_path, text, message):
    (tmp_path / "scores.csv").write_text(text)
    with pytest.raises(InputError, match=f"scores.csv: .*{message}"):
        langview.cut(take, tmp_path / "out.mp4", scores=tmp_path / "scores.csv")


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("out.mov", {}, "out.mov: the name of a cut must end in .mp4"),
        ("out.mp4", {"model": "work", "scores": "scores.csv"}, "either --model or --scores"),
        ("out.mp4", {"overrides": {"cut.sound": "left"}}, "no view 'left' with sound"),
        ("out.mp4", {"model": "/no/folder"}, "neither a workspace nor a selector's folder"),
    ],
)
def test_a_wrong_call_is_refused_before_any_model_loads(tmp_path, out, options, message):
    take = write_take(tmp_path / "take", clips=0, seconds=1)
    with pytest.raises(InputError, match=message):
        langview.cut(take, tmp_path / out, **options)


@pytest.mark.parametrize(
    ("duration", "windows"), [(0.5, [(0, 0.5)]), (3, [(0, 2), (1, 3)]), (3.5, [(0, 2), (1, 3), (2, 3.5)])]
)
def test_sliding_windows_cover_the_take_and_overlap_by_half(duration, windows):
    assert sliding_windows(duration, 2.0) == windows


class SwitchesAtThreeSeconds:
    """Stands in for a selector. It prefers `left` for the share of a window that lies before 3 s."""

    def probabilities(self, take, spans, *_):
        left = np.array([np.clip((3 - start) / (end - start), 0, 1) for start, end in spans])
        return np.column_stack([left, 1 - left])


def test_a_selector_cuts_a_take_without_narrations(tmp_path, monkeypatch):
    def cut_with(seconds):
        return shots(
            langview.cut(take, tmp_path / "out.mp4", model="work", overrides={"cut.min_shot_seconds": seconds})
        )

    take = write_take(tmp_path / "take", clips=0, seconds=8)
    monkeypatch.setattr("langview.api.cut.find_selector", lambda path, name: SelectorSource(path, None))
    monkeypatch.setattr(Selector, "of", lambda source: SwitchesAtThreeSeconds())
    assert cut_with(2) == [(0, 3, "left"), (3, 8, "right")]
    assert cut_with(5) == [(0, 8, "right")]


def test_speech_alone_gives_each_clip_its_label_and_is_scored_once(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    said = [(second, second + 1.0, f"Now I do step {second}.", None) for second in range(4)]
    monkeypatch.setattr("langview.datasets.transcribe.transcribe", lambda *_: said)
    take = write_take(tmp_path / "take", clips=0, seconds=4, sound=beeps(4, 1))
    config = standin.config(control=tmp_path / "control") | {"import": {"transcribe": True}}
    langview.cut(take, tmp_path / "out.mp4", config=config, overrides=EVERY_CLIP)
    langview.import_(take, tmp_path / "work", config=config)
    langview.label(tmp_path / "work", config=config)
    best = Workspace.open(tmp_path / "work").run("main").labels("take").best.argmax(axis=1)
    assert numbers(tmp_path / "out.mp4") == (1000 * np.repeat(best, 10) + np.arange(40)).tolist()

    assert "00:00:03,000 --> 00:00:04,000\nNow I do step 3.\n" in (tmp_path / "out.srt").read_text()

    loads = standin.lines(tmp_path / "control", "loads")
    monkeypatch.setattr("langview.datasets.transcribe.transcribe", lambda *_: pytest.fail("it is transcribed again"))
    longer = langview.cut(take, tmp_path / "out.mp4", config=config, overrides={"cut.min_shot_seconds": 3})
    assert len(longer.shots) == 1
    assert standin.lines(tmp_path / "control", "loads") == loads != []


def test_after_a_narration_is_added_only_its_clip_is_scored(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    take, config = write_take(tmp_path / "take", clips=6), standin.config(control=tmp_path / "control")
    rows = (take / "narrations.csv").read_text().splitlines(keepends=True)
    for count, answers in [(5, 10), (6, 12)]:
        (take / "narrations.csv").write_text("".join(rows[: 1 + count]))
        langview.cut(take, tmp_path / "out.otio", config=config)
        assert len(standin.lines(tmp_path / "control", "answers")) == answers


def test_sync_audio_places_a_camera_that_started_early_and_is_remembered(tmp_path, monkeypatch):
    take, noise = tmp_path / "take", np.random.default_rng(0).uniform(-0.5, 0.5, 16000 * 13)
    noise *= np.repeat(np.random.default_rng(1).random(130) ** 2, 1600)
    write_video(take / "left.mp4", 12, sound=noise[16000:])
    write_video(take / "right.mp4", 13, sound=noise, first=1000)
    scores = score_file(tmp_path, ["left"] * 6 + ["right"] * 6)
    program("cut", take, tmp_path / "out.mp4", "--scores", scores, "--sync", "audio")
    assert numbers(tmp_path / "out.mp4") == [*range(60), *range(1070, 1130)]

    monkeypatch.setattr("langview.video.audio.sync.match", lambda *_: pytest.fail("the offsets are sought again"))
    langview.cut(take, tmp_path / "again.mp4", scores=scores)
    assert numbers(tmp_path / "again.mp4") == numbers(tmp_path / "out.mp4")
    langview.cut(take, tmp_path / "again.mp4", scores=scores, overrides={"import.sync": "none"})
    assert numbers(tmp_path / "again.mp4")[60] == 1060


def test_a_file_that_cannot_be_written_is_refused_before_any_model_loads(take, tmp_path, monkeypatch):
    monkeypatch.setattr("langview.api.cut.find_selector", lambda *_: pytest.fail("the model is loaded"))
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="a file stands where a folder is needed"):
        langview.cut(take, tmp_path / "file" / "out.mp4", model="work")
    with pytest.raises(InputError, match="too long"):
        langview.cut(take, tmp_path / f"{'long' * 70}.mp4", model="work")


def test_a_missing_bucket_is_refused_before_any_model_loads(take, monkeypatch):
    class EmptyStore:
        def info(self, *_, **__):
            raise FileNotFoundError

        call_s3 = info

    monkeypatch.setattr("langview.io.s3.filesystem", EmptyStore)
    with pytest.raises(InputError, match=r"s3://nowhere/out\.mp4: there is no bucket 'nowhere'"):
        langview.cut(take, "s3://nowhere/out.mp4", model="work")


def test_two_different_scores_for_one_view_and_span_are_refused_and_a_repeat_is_not(take, tmp_path):
    scores = score_file(tmp_path, ["left"] * 4)
    scores.write_text(scores.read_text() + "".join(f"{at},{at + 1},left,{s}\n" for at in range(4) for s in ("1", "")))
    assert shots(langview.cut(take, tmp_path / "out.otio", scores=scores)) == [(0, 4, "left")]
    scores.write_text(scores.read_text() + "2,3,left,-5\n")
    with pytest.raises(InputError, match="view left, 2 to 3 s has two different scores"):
        langview.cut(take, tmp_path / "out.otio", scores=scores)
