import os
import subprocess
from fractions import Fraction
from pathlib import Path
from xml.etree import ElementTree

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentimelineio import opentime

import langview
from langview import InputError
from langview.editing.plan import editors_rate
from langview.editing.timelines.layout import lay_out
from langview.io import Location
from langview.records import Footage, Take, Track
from langview.video.headers import format_timecode, parse_timecode, read_header
from langview.video.render.edit import Canvas, Edit, Sound
from tests.support.cuts import EVERY_CLIP, beeps, numbers, score_file, set_offsets, shots
from tests.support.timelines import assert_valid_fcpxml, read_timeline, with_timecode
from tests.support.tools import need
from tests.support.videos import view_of, write_take, write_video

ENDINGS = [".otio", ".xml", ".fcpxml", ".edl"]
NTSC = Fraction(30000, 1001)
TITLE = 'Fry the crème & <onions> "well"'


def write_broadcast_wav(path, seconds, since_midnight):
    with av.open(str(path), "w", options={"write_bext": "1"}) as container:
        container.metadata["time_reference"] = str(since_midnight * 8000)
        stream = container.add_stream("pcm_s16le", rate=8000, layout="stereo")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, seconds * 16000), np.int16), "s16", "stereo")
        frame.sample_rate = 8000
        container.mux(stream.encode(frame) + stream.encode(None))
    return path


@pytest.fixture(scope="module", params=[Fraction(25), NTSC, 2 * NTSC], ids=["25", "29.97", "59.94"])
def shoot(request, tmp_path_factory):
    """Two cameras with timecode, one of them in two files, and a recorder. Each file maps to its first frame's
    timecode, in frames, and the number on that frame."""
    rate, folder = request.param, tmp_path_factory.mktemp("shoot")
    base, take = round(rate), folder / "Crème brûlée & tea #1"
    small = {"fps": rate, "size": (32, 32)}
    left = write_video(take / "vue gauche é.mp4", 5 * base / rate, first=1000, sound=beeps(5, 1), **small)
    one = write_video(take / "right" / "1.mp4", 3 * base / rate, first=2000, **small)
    two = write_video(take / "right" / "2.mp4", 3 * base / rate, first=3000, **small)
    # An hour of drop-frame timecode has 107,892 frames at 29.97.
    hour, mark = (3600 * base, ":") if rate == 25 else (107_892 * base // 30, ";")
    files = {
        with_timecode(left, f"01:00:00{mark}07"): (hour + 7, 1000),
        with_timecode(one, "10:00:58:00"): (36_058 * base, 2000),
        with_timecode(two, "10:01:01:00"): (36_061 * base, 3000),
    }
    write_broadcast_wav(take / "recorder.wav", 9, since_midnight=7200)
    set_offsets(take, right=0.61, recorder=2.0)
    (take / "steps.csv").write_text('start,end,text\n0,2,Chop\n2.4,5,"' + TITLE.replace('"', '""') + '"\n', "utf-8")
    scores = score_file(folder, ["vue gauche é", "right", "right", "vue gauche é", "right"], ("vue gauche é", "right"))
    video = langview.cut(take, folder / "cut.mp4", scores=scores, overrides=EVERY_CLIP)
    return take, scores, rate, {str(path): known for path, known in files.items()}, video


def played(items, rate, files):
    """Give the number on the frame that each frame of the timeline shows."""
    shown = {}
    for item in items:
        timecode, number = files[item.path]
        for index, frame in enumerate(range(round(item.start * rate), round(item.end * rate))):
            shown[frame] = number + round(item.source * rate) - timecode + index
    return shown


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_timeline_plays_the_same_frames_as_the_video_with_its_sound_and_chapters(shoot, ending, tmp_path):
    take, scores, rate, files, video = shoot
    result = langview.cut(take, tmp_path / f"cut{ending}", scores=scores, overrides=EVERY_CLIP)
    timeline = read_timeline(tmp_path / f"cut{ending}", rate)
    assert shots(result) == shots(video) and len(result.shots) == 4
    assert played(timeline.shots, rate, files) == dict(enumerate(numbers(video.path)))

    ((start, end, path, source),) = timeline.sounds
    assert (start, end, path) == (0, pytest.approx(video.duration), str(take / "recorder.wav"))
    assert source == pytest.approx(7202, abs=1.0 / rate)
    if ending == ".edl" and rate != 25:  # the adapter does not read drop-frame locators
        assert f"* LOC: 00:00:02;{round(0.4 * rate)} BLUE    {TITLE}" in (tmp_path / "cut.edl").read_text("utf-8")
    else:
        assert timeline.markers == [(0, "Chop"), (pytest.approx(2.4, abs=0.5 / rate), TITLE)]


@pytest.mark.parametrize("ending", [".otio", ".xml", ".fcpxml"])
def test_the_view_that_is_not_shown_lies_disabled_and_in_step(shoot, ending, tmp_path):
    take, scores, rate, files, _ = shoot
    langview.cut(take, tmp_path / f"cut{ending}", scores=scores, overrides=EVERY_CLIP)
    timeline = read_timeline(tmp_path / f"cut{ending}", rate)
    shown, spare = (played(items, rate, files) for items in (timeline.shots, timeline.spares))
    base, ahead = round(rate), round(0.61 * rate)
    for frame in range(5 * base):
        file, into = divmod(frame + ahead, 3 * base)
        assert {shown[frame], spare[frame]} == {1000 + frame, 2000 + 1000 * file + into}


def test_fcpxml_is_valid_by_apples_dtd(shoot, tmp_path):
    if not os.environ.get("LANGVIEW_FCPXML_DTD"):
        pytest.skip("Apple's DTD is not part of the project; set LANGVIEW_FCPXML_DTD to a copy of version 1.9")
    take, scores, *_ = shoot
    for index, changes in enumerate([{}, {"cut.fps": 24, "cut.ban": ["right@1-2", "vue gauche é@1-2"]}]):
        langview.cut(take, tmp_path / f"{index}.fcpxml", scores=scores, overrides=EVERY_CLIP | changes)
        assert_valid_fcpxml(tmp_path / f"{index}.fcpxml")


@pytest.mark.parametrize("ending", ENDINGS)
def test_mixed_rates_and_a_hole_keep_their_times_and_a_cameras_sound_runs_on(tmp_path, ending):
    take = tmp_path / "take"
    write_video(take / "left.mp4", 3, fps=25, sound=beeps(3, 1))
    write_video(take / "right.mp4", 3, fps=30)
    write_video(take / "top.mp4", 1, fps=30)
    set_offsets(take, left=1.0, right=1.0, top=-3.0)
    langview.cut(take, tmp_path / f"cut{ending}", scores=score_file(tmp_path, ["right", "left"]), overrides=EVERY_CLIP)
    timeline = read_timeline(tmp_path / f"cut{ending}", 30)
    found = [
        (round(start, 6), round(end, 6), Path(path).stem, round(source, 6))
        for start, end, path, source in timeline.shots + timeline.sounds
    ]
    assert found == [(0, 1, "right", 1), (1, 2, "left", 2), (3, 4, "top", 0), (0, 2, "left", 1)]


def test_a_drifting_recording_is_set_right_whenever_it_is_half_a_frame_out(tmp_path):
    view = view_of(write_video(tmp_path / "left.mp4", 1, fps=25))
    recording = Footage(uri=str(write_broadcast_wav(tmp_path / "sound.wav", 1, 0)), fingerprint="", duration=601)
    edit = Edit(
        Take(name="take", views=(view,), clips=()),
        Canvas(64, 48, Fraction(25), 15_000),
        shots=(),
        sounds=(Sound(0, 15_000, Track(files=(recording,), drift=1e-4)),),
    )
    pieces = lay_out(edit).sounds
    assert [(piece.first, piece.into - piece.first) for piece in pieces] == [
        (0, 0),
        (pytest.approx(5000, abs=200), 1),
        (pytest.approx(15_000, abs=200), 2),
    ]
    assert [piece.stop for piece in pieces] == [*(piece.first for piece in pieces[1:]), 15_000]


def test_timecode_that_counts_every_second_frame_is_read_at_its_own_rate(tmp_path):
    need("ffmpeg")
    slow = with_timecode(write_video(tmp_path / "slow.mp4", 1, fps=25), "01:00:00:10")
    fast = write_video(tmp_path / "fast.mp4", 1, fps=50)
    command = ["ffmpeg", "-v", "error", "-i", fast, "-i", slow, "-map", "0", "-map", "1:d", "-c", "copy"]
    subprocess.run([*command, tmp_path / "both.mov"], check=True)
    assert read_header(Location.of(tmp_path / "both.mov"), Fraction(50)).start == Fraction(36_004, 10)


def test_final_cut_is_told_to_keep_a_files_speed_and_premiere_to_fit_and_turn_it(tmp_path):
    take = tmp_path / "take"
    write_video(take / "left.mp4", 2, fps=30, size=(128, 64))
    write_video(take / "right.mp4", 2, fps=NTSC, size=(96, 48), rotation=-90)
    for ending in ".fcpxml", ".xml":
        langview.cut(take, tmp_path / f"cut{ending}", scores=score_file(tmp_path, ["right"] * 2))
    conform = ElementTree.parse(tmp_path / "cut.fcpxml").find(".//spine/asset-clip/conform-rate")
    assert conform.attrib == {"scaleEnabled": "0", "srcFrameRate": "29.97"}
    item = ElementTree.parse(tmp_path / "cut.xml").find(".//clipitem")
    motion = {parameter.findtext("name"): parameter.findtext("value") for parameter in item.iter("parameter")}
    assert motion == {"Scale": "66.667", "Rotation": "90"}
    assert (item.findtext(".//width"), item.findtext(".//height")) == ("96", "48")


def test_a_timeline_may_lie_beside_the_footage_and_be_written_again(take, tmp_path, caplog):
    for winner in "left", "right":
        langview.cut(take, take / "cut.otio", scores=score_file(tmp_path, [winner] * 4))
    assert [item.path for item in read_timeline(take / "cut.otio", 30).shots] == [str(take / "right.mp4")]
    assert not caplog.text


def test_a_line_break_in_a_name_cannot_add_an_event_to_an_edl(tmp_path):
    take = write_take(tmp_path / "a\n002  AX V C", views=["left"], clips=0, seconds=1, fps=25)
    langview.cut(take, tmp_path / "cut.edl", scores=score_file(tmp_path, ["left"], ["left"]))
    assert len(read_timeline(tmp_path / "cut.edl", 25).shots) == 1


@pytest.mark.parametrize(
    ("changes", "message"), [({"cut.review": True}, "a review is a video"), ({"cut.fps": 12.5}, "needs a whole rate")]
)
def test_settings_that_no_timeline_can_hold_are_refused(take, tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        langview.cut(take, tmp_path / "cut.xml", overrides=changes)


@pytest.mark.parametrize(("camera", "project"), [(NTSC, NTSC), (4 * NTSC, 2 * NTSC), (10, 30), (12.5, 25), (7, 30)])
def test_a_rate_that_editors_lack_becomes_one_that_they_have(camera, project):
    assert editors_rate(Fraction(camera)) == project


@given(st.integers(0, 2_000_000) | st.integers(1790, 1810) | st.integers(17_970, 17_990), st.sampled_from([30, 60]))
def test_drop_frame_timecode_is_opentimelineios_and_reads_back(frame, base):
    rate = base * 1000 / 1001
    text = format_timecode(frame, base, drops=True)
    assert text == opentime.to_timecode(opentime.RationalTime(frame, rate), rate, True)
    assert parse_timecode(text, base) == (frame, True)
