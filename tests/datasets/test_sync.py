import json

import numpy as np
import pytest

from langview.config import load_settings
from langview.datasets.building import read_one_take
from langview.io import Location
from langview.video.audio import sync
from tests.support.program import langview
from tests.support.sounds import RATE, recorded, workshop
from tests.support.videos import write_sound, write_video

A_FRAME = 1 / 60


@pytest.fixture(scope="module")
def scene():
    return workshop(150)


def film(folder, name, sound, rate=RATE):
    """A QuickTime file with uncompressed sound, which is quick to write."""
    write_video(folder / f"{name}.mov", len(sound) / rate, fps=1, sound=sound, sound_rate=rate, sound_codec="pcm_s16le")


def offsets(project):
    return {view.name: view.offset for view in project.takes["footage"].views}


def test_offsets_of_up_to_a_minute_come_back_within_a_frame(project, scene):
    film(project.source, "a", recorded(scene, 60, 75))
    film(project.source, "b", recorded(scene, 0.004, 80, rate=44100, gain=0.02, snr_db=0, seed=1), 44100)
    film(project.source, "c", recorded(scene, 119.987, 25, rate=8000, gain=12, snr_db=3, seed=2), 8000)
    write_video(project.source / "d.mp4", 8, sound=recorded(scene, 61.337, 8, rate=48000, seed=3), sound_rate=48000)
    write_sound(project.source / "recorder.flac", recorded(scene, 47.5, 30, rate=22050, seed=4), 22050, "flac")
    write_sound(project.source / "music.wav", workshop(10, seed=9))
    printed = langview("import", project.source, project.work, "--sync", "audio").stdout

    assert offsets(project) == pytest.approx({"a": 0, "b": 59.996, "c": -59.987, "d": -1.337}, abs=A_FRAME)
    take = project.takes["footage"]
    assert take.sound.uri.endswith("recorder.flac")
    assert take.sound.offset == pytest.approx(12.5, abs=A_FRAME)
    assert all(view.sync_confidence > 0.5 and view.drift == 0 for view in take.views[1:])
    assert "footage/d: -1.33" in printed
    assert "confidence 0." in printed
    assert "music.wav: not synchronised" in printed


@pytest.mark.parametrize(
    ("sound", "cause"),
    [
        (np.zeros(10 * RATE), "it is silent"),
        (np.random.default_rng(0).normal(size=10 * RATE) * 0.01, "matches no other"),
        (workshop(10, seed=5), "matches no other"),
        (None, "it has no sound"),
    ],
    ids=["silence", "hiss", "unrelated", "no track"],
)
def test_sync_refuses_to_guess(project, scene, sound, cause):
    write_video(project.source / "a.mp4", 10, sound=sound)
    film(project.source, "b", recorded(scene, 3, 10))
    film(project.source, "c", recorded(scene, 1, 12, seed=1))
    project.import_(sync="audio")
    assert offsets(project) == pytest.approx({"a": 0, "b": 0, "c": 2}, abs=A_FRAME)
    assert project.takes["footage"].views[0].sync_confidence is None
    assert cause in project.problems["footage", "a"]


def test_one_noise_of_the_same_pitch_in_both_is_no_match(project):
    time = np.arange(RATE // 2) / RATE
    for seed, name in enumerate("ab"):
        sound = np.random.default_rng(seed).normal(size=8 * RATE) * 0.002
        sound[(2 + seed) * RATE :][: len(time)] += 0.3 * np.sin(2 * np.pi * (800 + 6 * seed) * time) * np.exp(-6 * time)
        film(project.source, name, sound)
    assert project.import_(sync="audio").offsets == ()


def test_a_loop_fits_many_offsets_so_none_is_taken(project, scene):
    loop = np.tile(scene[: 2 * RATE], 12)
    film(project.source, "a", recorded(loop, 0, 20))
    film(project.source, "b", recorded(loop, 2.5, 20, seed=1))
    assert project.import_(sync="audio").offsets == ()


def test_a_pause_in_recording_is_named(project, scene):
    film(project.source, "a", recorded(scene, 0, 140, rate=8000), 8000)
    film(
        project.source,
        "b",
        np.r_[recorded(scene, 0, 60, rate=8000, seed=1), recorded(scene, 70, 60, rate=8000, seed=2)],
        8000,
    )
    project.import_(sync="audio")
    assert "as after a pause" in project.problems["footage", "b"]


@pytest.mark.parametrize("seconds", [125, 145], ids=["shorter", "longer"])
def test_drift_is_measured(project, scene, seconds):
    film(project.source, "a", recorded(scene, 10, 135, rate=8000), 8000)
    film(project.source, "b", recorded(scene, 3, seconds, rate=8000, drift=500e-6, seed=1), 8000)
    project.import_(sync="audio")
    view = project.takes["footage"].views[1]
    assert view.drift == pytest.approx(500e-6, rel=0.1)
    assert [view.file_time(0), view.file_time(120)] == pytest.approx([7.0035, 127.0635], abs=0.005)


def test_a_given_offset_sets_the_clock_and_views_chain(project, scene):
    for seed, (name, start) in enumerate({"a": 20, "b": 10, "c": 0}.items()):
        film(project.source, name, recorded(scene, start, 16, seed=seed))
    (project.source / "cameras.json").write_text(json.dumps({"c": {"offset": 1.5}}))
    take, _ = read_one_take(Location.of(project.source), load_settings(overrides={"import.sync": "audio"}))
    assert [view.offset for view in take.views] == pytest.approx([-18.5, -8.5, 1.5], abs=A_FRAME)


def test_offsets_are_stored_and_stay_until_sync_is_switched_off(project, scene, monkeypatch):
    film(project.source, "a", recorded(scene, 2, 8))
    film(project.source, "b", recorded(scene, 0, 10, seed=1))
    project.import_(sync="audio")
    monkeypatch.setattr(sync, "match", None)
    assert project.import_(sync="audio").changed == project.import_().changed == 0
    assert offsets(project)["b"] == pytest.approx(2, abs=A_FRAME)
    project.import_(sync="none")
    assert offsets(project)["b"] == 0
