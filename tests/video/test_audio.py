import wave

import av
import numpy as np
import pytest

from langview.io import Location
from langview.records import Footage, Track
from langview.video.audio import read_sound
from langview.video.probe import probe_sound
from tests.support.sounds import level, tone, write_wav
from tests.support.videos import view_of, write_sound, write_video

RATE = 16000


def clicks(seconds, *times):
    sound = np.zeros(seconds * RATE)
    sound[[round(time * RATE) for time in times]] = 0.9
    return sound


def heard(track, span, rate=RATE, channels=1):
    return np.concatenate(list(read_sound(track, span, rate, channels)), axis=1)


def click_time(track, span, rate=RATE):
    return span[0] + np.abs(heard(track, span, rate)[0]).argmax() / rate


def recording(path, **fields):
    return Track(
        files=[Footage(uri=str(path), fingerprint="", duration=probe_sound(Location.of(path)).duration)], **fields
    )


@pytest.mark.parametrize("span", [(0, 6), (3.5, 4.5)], ids=["from the start", "after a seek"])
@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts"])
def test_sound_is_timed_from_the_first_frame(tmp_path, ending, span):
    path = write_video(tmp_path / f"a.{ending}", times=2 + np.arange(60) / 10, sound=clicks(6, 5), sound_start=1.0)
    assert click_time(view_of(path), span, 48000) == pytest.approx(4, abs=0.002)


@pytest.mark.parametrize(("ending", "codec"), [("wav", "pcm_s24le"), ("flac", "flac"), ("mp3", "mp3"), ("m4a", "aac")])
def test_offset_and_drift_apply_to_a_recording(tmp_path, ending, codec):
    track = recording(write_sound(tmp_path / f"a.{ending}", clicks(8, 6.05), codec=codec), offset=1, drift=0.01)
    assert click_time(track, (4, 6)) == pytest.approx(5, abs=0.001)


def test_drift_keeps_a_high_tone_clean(tmp_path):
    track = recording(
        write_sound(tmp_path / "a.wav", 0.5 * np.sin(2 * np.pi * 5000 * np.arange(3 * RATE) / RATE)), drift=1e-3
    )
    expected = 0.5 * np.sin(2 * np.pi * 5005 * (0.5 + np.arange(2 * RATE) / RATE))
    assert np.abs(heard(track, (0.5, 2.5))[0] - expected).max() < 0.01


def test_files_in_a_row_play_on_with_silence_where_there_is_no_sound(tmp_path):
    files = [write_video(tmp_path / f"{i}.mp4", 2, sound=sound) for i, sound in enumerate([None, clicks(2, 0.5)])]
    view = view_of(*files, offset=-1)
    sound = heard(view, (0, 7.25), 44100, 2)
    assert sound.shape == (2, 319725)
    assert not sound[:, : 3 * 44100].any()
    assert not sound[:, 5 * 44100 :].any()
    assert click_time(view, (0, 7)) == pytest.approx(3.5, abs=0.001)


def test_spans_that_meet_join_exactly(tmp_path):
    track = recording(
        write_sound(tmp_path / "a.wav", np.random.default_rng(0).uniform(-0.5, 0.5, 4 * RATE)), offset=0.1
    )
    parts = [heard(track, span) for span in ((0, 1.23456), (1.23456, 3))]
    np.testing.assert_array_equal(np.concatenate(parts, axis=1), heard(track, (0, 3)))


def test_many_channels_are_mixed_down_without_getting_louder(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((7, 2, RATE, 0, "NONE", ""))
        file.writeframes(np.full(7 * RATE, 16384, np.int16).tobytes())
    assert heard(recording(tmp_path / "a.wav"), (0.2, 0.8), channels=2) == pytest.approx(0.5, abs=0.01)


def write_streams(path, *streams, codec="pcm_s16le", rate=RATE):
    """Write a sound stream for each array of channels x samples."""
    with av.open(str(path), "w") as container:
        layouts = [f"{len(sound)}c" for sound in streams]
        added = [container.add_stream(codec, rate=rate, layout=layout) for layout in layouts]
        for start in range(0, max(len(sound[0]) for sound in streams), rate):
            for stream, sound, layout in zip(added, streams, layouts, strict=True):
                if (block := np.array(sound, np.float32)[:, start : start + rate]).size:
                    frame = av.AudioFrame.from_ndarray(block.T.reshape(1, -1), "flt", layout)
                    frame.sample_rate, frame.pts = rate, start
                    container.mux(stream.encode(frame))
        for stream in added:
            container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize("count", [3, 4, 6, 8, 10, 16, 32])
@pytest.mark.parametrize("channels", [1, 2])
def test_every_channel_is_heard_alike(tmp_path, count, channels):
    pitches = 300 + 100 * np.arange(count)
    track = recording(write_wav(tmp_path / "a.wav", *(tone(pitch, 1) for pitch in pitches)))
    sound = heard(track, (0, 1), channels=channels)
    levels = np.array([level(sound, pitch) for pitch in pitches])
    assert levels == pytest.approx(np.full_like(levels, levels.max()), rel=0.01)
    assert levels.max() >= 0.49 / count
    assert np.abs(sound).max() < 0.6


@pytest.mark.parametrize(("ending", "codec"), [("mov", "pcm_s16le"), ("mkv", "flac"), ("m4a", "aac")])
def test_every_stream_is_heard_also_after_one_ends(tmp_path, ending, codec):
    streams = [[np.zeros(30 * RATE)], [tone(400, 1)], [tone(500, 30), tone(600, 30)], [tone(700, 30)]]
    path = write_streams(tmp_path / f"a.{ending}", *streams, codec=codec)
    track = Track(files=[Footage(uri=str(path), fingerprint="", duration=30)])
    assert level(heard(track, (0, 1))[0], 400) > 0.1
    sound = heard(track, (5, 6), channels=2)
    assert [(level(sound, pitch) > 0.1).tolist() for pitch in (500, 600, 700)] == [[1, 0], [0, 1], [1, 1]]


def test_the_fourth_channel_is_heard_though_the_file_calls_it_the_lfe(tmp_path):
    path = write_streams(tmp_path / "a.flac", [tone(400, 1) * (index == 3) for index in range(6)], codec="flac")
    assert level(heard(recording(path), (0, 1), channels=2), 400) == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize("signs", [[(1, -1)], [(1,), (-1,)], [(0, 1, -1, 1, -1, 0)]], ids=str)
@pytest.mark.parametrize("quiet_seconds", [0, 27])
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, signs, quiet_seconds):
    sound = np.r_[np.zeros(quiet_seconds * RATE), tone(400, 1), np.zeros(RATE)]
    track = recording(write_streams(tmp_path / "a.mov", *([sign * sound for sign in stream] for stream in signs)))
    span = quiet_seconds, quiet_seconds + 1
    assert level(heard(track, span)[0], 400) == pytest.approx(0.5, abs=0.01)
    assert level(heard(track, span, channels=2).mean(axis=0), 400) > 0.3


def test_stereo_stays_as_it_is(tmp_path):
    sides = tone(400, 1), tone(500, 1) / 4
    sound = heard(recording(write_wav(tmp_path / "a.wav", *sides)), (0, 1), channels=2)
    np.testing.assert_allclose(sound, sides, atol=1e-4)
