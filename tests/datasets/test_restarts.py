"""Cameras and recorders whose recording is in several files."""

import json

import av
import numpy as np
import pytest

import langview
from langview.datasets import transcribe
from langview.keys import digest
from langview.video.audio import sync
from tests.support.sounds import RATE, recorded, workshop, write_wav
from tests.support.videos import write_video

SCENE = workshop(50)


def film(path, start, seconds, seed=0, scene=SCENE):
    sound = None if scene is None else recorded(scene, start, seconds, seed=seed)
    write_video(path, seconds, fps=2, sound=sound, sound_codec="pcm_s16le")


def spans(track):
    return np.round(track.spans, 1).tolist()


def views(project):
    return {view.name: spans(view) for view in project.takes["footage"].views}


def recordings(project):
    return [spans(track) for track in project.takes["footage"].recordings]


@pytest.mark.parametrize("setting", [None, "audio"])
def test_each_file_of_a_camera_that_was_stopped_is_placed(project, setting):
    film(project.source / "a.mov", 0, 30)
    for number, (start, seconds) in enumerate([(0, 6), (9, 6), (15, 3), (18.5, 8)]):
        film(project.source / f"b/{number}.mov", start, seconds, seed=1)
    project.import_(sync=setting)
    assert views(project) == {"a": [[0, 30]], "b": [[0, 6], [9, 18], [18.5, 26.5]]}
    assert "from 9.00 s to 18.00 s" in project.problems["footage", "b"]
    assert project.import_().changed == 0


@pytest.mark.parametrize("setting", [None, "audio"])
def test_files_that_a_camera_split_stay_seamless_and_keep_their_key(project, setting):
    film(project.source / "a.mov", 0, 15)
    for number, (start, seconds) in enumerate([(0, 7), (7, 7.5), (14.5, 5), (19.5, 0.5)]):
        film(project.source / f"b/{number}.mov", start, seconds, seed=1)
    assert project.import_(sync=setting).problems == 1  # a stops early
    view = project.takes["footage"].views[1]
    assert (view.starts, view.unplaced) == ([0, 7, 14.5, 19.5], ())
    assert view.key == digest([file.fingerprint for file in view.files], view.offset if setting else 0.0, 0.0)


def test_a_quiet_part_between_two_that_match_stays(project):
    film(project.source / "a.mov", 0, 20)
    for number, scene in enumerate([SCENE, 0 * SCENE, SCENE]):
        film(project.source / f"b/{number}.mov", 6 * number, 6, seed=1, scene=scene)
    project.import_()
    assert views(project)["b"] == [[0, 18]]


def test_the_first_camera_sets_the_clock_though_it_was_stopped_and_its_names_are_out_of_order(project):
    film(project.source / "a/IMG_9999.mov", 3, 6)
    film(project.source / "a/IMG_0001.mov", 14, 6)
    film(project.source / "b.mov", 0, 25, seed=1)
    project.import_()
    assert views(project) == {"a": [[0, 6], [11, 17]], "b": [[-3, 22]]}


@pytest.mark.parametrize("scene", [workshop(20, seed=3), None], ids=["unrelated", "mute"])
def test_a_file_that_cannot_be_placed_is_left_out_and_named(project, scene):
    film(project.source / "a.mov", 0, 30)
    film(project.source / "b/1.mov", 0, 6, seed=1)
    film(project.source / "b/2.mov", 8, 6, seed=2, scene=scene)
    film(project.source / "b/3.mov", 20, 6, seed=1)
    project.import_()
    assert views(project)["b"] == [[0, 6], [20, 26]]
    assert "2.mov: no sound shows when" in project.problems["footage", "b"]
    assert project.import_().changed == 0


@pytest.mark.parametrize(("lost", "expected"), [(0, [[6, 18]]), (1, [[0, 6], [12, 18]])])
def test_the_files_after_a_damaged_one_are_placed(project, lost, expected):
    film(project.source / "a.mov", 0, 20)
    for number in range(3):
        film(project.source / f"b/{number}.mov", 6 * number, 6, seed=1)
    (project.source / f"b/{lost}.mov").write_text("damaged")
    project.import_()
    assert views(project)["b"] == expected


def test_where_all_cameras_were_stopped_the_next_scene_follows_in_step(project):
    for name, start, seconds in [("a/1", 0, 8), ("b/1", 1, 9), ("a/2", 22, 8), ("b/2", 20, 8)]:
        film(project.source / f"{name}.mov", start, seconds, seed=start)
    (project.source / "narrations.csv").write_text("start,end,text\n0,1,The cook stirs.\n")
    project.import_()
    assert views(project) == {"a": [[0, 8], [12, 20]], "b": [[1, 18]]}


def test_a_given_offset_holds_for_the_first_file_and_none_butts_the_files(project):
    film(project.source / "a.mov", 0, 20)
    film(project.source / "b/1.mov", 2, 6, seed=1)
    film(project.source / "b/2.mov", 12, 6, seed=1)
    (project.source / "cameras.json").write_text(json.dumps({"b": {"offset": -2}}))
    project.import_()
    assert views(project) == {"a": [[0, 20]], "b": [[2, 8], [12, 18]]}
    project.import_(sync="none")
    assert views(project)["b"] == [[2, 14]]


def test_a_drifting_camera_is_in_step_after_its_pause(project):
    scene = workshop(200)
    write_video(project.source / "a.mov", 200, fps=1, sound=scene, sound_codec="pcm_s16le")
    for start, seconds in (0, 100), (170, 20):
        sound = recorded(scene, start, seconds, rate=8000, drift=1e-3, seed=1)
        path = project.source / f"b/{start}.mov"
        write_video(path, seconds, fps=1, sound=sound, sound_rate=8000, sound_codec="pcm_s16le")
    project.import_()
    assert np.ravel(project.takes["footage"].views[1].spans) == pytest.approx([0, 99.9, 170, 189.98], abs=0.015)


def test_cards_are_synchronised_unasked(project):
    film(project.source / "a/DCIM/100CANON/MVI_0001.mov", 2, 8)
    film(project.source / "b/DCIM/100APPLE/IMG_0001.mov", 0, 8, seed=1)
    film(project.source / "c/DCIM/100APPLE/IMG_0001.mov", 0, 8, seed=2, scene=workshop(8, seed=3))
    project.import_()
    assert views(project) == {"a": [[0, 8]], "b": [[-2, 6]], "c": []}


@pytest.mark.parametrize(
    "names",
    [
        ("recorder", "recorder_2", "recorder_10"),
        ("ZOOM0001", "ZOOM0001-0001", "ZOOM0002"),
        ("H6/ZOOM0001/ZOOM0001_LR", "H6/ZOOM0002/ZOOM0002_LR", "H6/ZOOM0003/ZOOM0003_LR"),
    ],
    ids=lambda names: names[0],
)
def test_a_recorder_is_placed_in_all_its_parts_and_moves_no_camera(project, monkeypatch, names):
    film(project.source / "a.mov", 2, 25)
    film(project.source / "b.mov", 2.02, 25, seed=1)
    for name, (start, seconds) in zip(names, [(0, 8), (8, 8), (19, 10)], strict=True):
        write_wav(project.source / f"{name}.wav", recorded(SCENE, start, seconds, seed=2))
    assert project.import_().problems == 0
    take = project.takes["footage"]
    assert recordings(project) == [[[-2, 14], [17, 27]]]
    assert [file.start is None for file in take.sound.files] == [True, True, False]
    assert [view.offset for view in take.views] == [0, 0]
    with monkeypatch.context() as patch:
        patch.setattr(sync, "match", None)
        assert project.import_().changed == 0
    (project.source / f"{names[2]}.wav").unlink()
    project.import_()
    assert project.takes["footage"] == take


def test_a_recorders_inputs_are_placed_together_and_another_scene_is_left_out(project):
    film(project.source / "a.mov", 2, 12)
    for number, scene in enumerate([SCENE, workshop(10, seed=4)], 1):
        write_wav(project.source / f"ZOOM000{number}_Tr1.WAV", workshop(10, seed=4 + number))
        write_wav(project.source / f"ZOOM000{number}_Tr2.WAV", recorded(scene, 0, 10, seed=5 + number))
    write_wav(project.source / "lapel.wav", recorded(SCENE, 5, 8, seed=2))
    project.import_()
    assert recordings(project) == [[[-2, 8]], [[-2, 8]], [[3, 11]]]
    assert project.problems["footage", None].count("ZOOM0002") == 2


def record(path, sound, codec="pcm_s16le", kind=None, **tags):
    """With tags, a WAV file is a Broadcast Wave file."""
    with av.open(str(path), "w", kind, options={"write_bext": "1"} if tags else {}) as file:
        file.metadata.update(tags)
        stream = file.add_stream(codec, RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(sound[None].astype(np.float32), "flt", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        file.mux([*stream.encode(frame), *stream.encode(None)])


@pytest.mark.parametrize(
    ("names", "references", "expected"),
    [
        (("S1T01_1", "S1T01_2"), (900, 900), [[[-2, 8]], [[-2, 8]]]),
        (("Boom", "Lav"), (900, 900), [[[-2, 8]], [[-2, 8]]]),
        (("4CH000M", "4CH000I"), (0, 0), [[[-2, 8]], [[-2, 8]]]),
        (("SR001XY", "SR001MS"), (0, 0), [[[-2, 8]], [[-2, 8]]]),
        (("part_1", "part_2"), (900, 900 + 10 * RATE), [[[-2, 18]]]),
    ],
)
def test_an_input_that_no_camera_heard_starts_with_the_others(project, names, references, expected):
    film(project.source / "a.mov", 2, 8)
    sounds = recorded(SCENE, 0, 10, seed=2), workshop(10, seed=4)
    for name, reference, sound in zip(names, references, sounds, strict=True):
        record(project.source / f"{name}.wav", sound, time_reference=str(reference))
    assert project.import_().problems == 0
    assert recordings(project) == expected


def test_an_unheard_file_that_may_be_a_part_or_an_input_is_named_with_the_offset_that_settles_it(project):
    film(project.source / "a.mov", 2, 8)
    for number, sound in enumerate(
        [recorded(SCENE, 0, 10, seed=2), recorded(SCENE, 0, 10, seed=3), workshop(10, seed=4)]
    ):
        record(project.source / f"X_{number + 1}.WAV", sound)
    (problem,) = project.import_().set_aside
    assert "X_3.WAV: this is taken for a later part of X_2.WAV" in problem.reason
    offset = float(problem.reason.split()[-3])
    assert offset == pytest.approx(2, abs=0.01)
    (project.source / "cameras.json").write_text(json.dumps({"X_3": {"offset": offset}}))
    assert project.import_().problems == 0
    assert recordings(project) == [[[-2, 8]]] * 3


@pytest.mark.parametrize(
    ("name", "codec", "kind"),
    [
        ("voice.mka", "flac", "matroska"),
        ("voice.aifc", "pcm_s16be", "aiff"),
        ("voice.mp4", "aac", "mp4"),
        ("voice.webm", "libopus", "webm"),
    ],
)
def test_a_recording_in_a_rarer_container_is_used(project, name, codec, kind):
    film(project.source / "a.mov", 2, 8)
    record(project.source / name, recorded(SCENE, 0, 10, seed=2), codec, kind)
    assert project.import_().problems == 0
    assert np.ravel(recordings(project)) == pytest.approx([-2, 8], abs=0.15)  # AAC pads its ends
    assert project.import_().changed == 0


def test_a_cut_has_the_sound_of_a_video_file_with_no_picture(project, tmp_path):
    film(project.source / "a.mov", 2, 8)
    record(project.source / "voice.mp4", recorded(SCENE, 0, 11, seed=2), "aac")
    (tmp_path / "scores.csv").write_text("start,end,view,score\n0,8,a,1\n")
    langview.cut(project.source, tmp_path / "cut.edl", scores=tmp_path / "scores.csv")
    assert "FROM CLIP NAME: voice.mp4" in (tmp_path / "cut.edl").read_text()


def test_a_video_file_with_only_sound_keeps_its_given_offset(project):
    film(project.source / "a.mov", 2, 8)
    record(project.source / "voice.mov", workshop(10, seed=4))
    (project.source / "cameras.json").write_text(json.dumps({"voice": {"offset": 1}}))
    project.import_()
    assert (views(project), recordings(project)) == ({"a": [[0, 8]]}, [[[-1, 9]]])


@pytest.mark.parametrize(
    ("video", "sound", "expected"),
    [
        ("C0001.mov", "lapel.wav", [[[-2, 8]]]),
        ("DCIM/100CANON/MVI_0001.mov", "Audio/lapel.wav", [[[-2, 8]]]),
        ("GX010001.mov", "GX010001.wav", []),
        ("DCIM/100CANON/MVI_0001.mov", "DCIM/100CANON/IMG_0002.wav", []),
    ],
)
def test_a_recording_in_a_cameras_folder_is_used_unless_the_camera_wrote_it(project, video, sound, expected):
    film(project.source / "a.mov", 2, 8)
    film(project.source / "b" / video, 2, 8, seed=1)
    write_wav(project.source / "b" / sound, recorded(SCENE, 0, 10, seed=2))
    project.import_()
    assert recordings(project) == expected


@pytest.mark.parametrize("scene", [None, 0 * SCENE], ids=["no track", "silent"])
def test_beside_cameras_that_heard_nothing_a_recorder_starts_with_the_take(project, scene):
    film(project.source / "a.mov", 0, 4, scene=scene)
    for number in (1, 2):
        write_wav(project.source / f"part{number}.wav", workshop(2, seed=number))
    project.import_()
    assert recordings(project) == [[[0, 4]]]
    assert "part1.wav: no camera has sound" in project.problems["footage", None]


def test_the_transcript_has_every_recording_and_what_only_a_camera_heard(project, monkeypatch):
    said = {
        "boom.wav": [(1, 2, "One.", None)],
        "lapel.wav": [(1.1, 2, "One, again.", None), (3, 4, "Two.", None)],
        "a.mov": [(3, 4, "Too.", None), (5, 5.5, "A noise.", None), (9, 10, "Three.", None)],
    }
    monkeypatch.setattr(transcribe, "transcribe", lambda track, *_: said[track.uri.rpartition("/")[2]])
    film(project.source / "a.mov", 0, 12)
    write_wav(project.source / "boom.wav", SCENE[: 7 * RATE])
    write_wav(project.source / "lapel.wav", SCENE[: 6 * RATE])
    project.import_(transcribe=True)
    assert [clip.narrations for clip in project.takes["footage"].clips] == [("One.",), ("Two.",), ("Three.",)]
