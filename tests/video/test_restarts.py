import numpy as np
import pytest

from langview.io import Location
from langview.records import Footage, Track, View
from langview.video.audio import read_sound
from langview.video.frames import read_frames
from langview.video.probe import probe_sound
from tests.support.videos import ffmpeg, frame_number, view_of, write_video

RATE = 48_000
H264, MPEG2 = "-c:v libx264 -g 12 -c:a aac", "-c:v mpeg2video -q:v 2 -bf 2 -c:a mp2"


def joined(folder, ending, *encodings):
    """Join recordings of 2 s. Number i has frames from 100 i, and a beep that begins half a second in."""
    beep = np.zeros(2 * RATE)
    beep[RATE // 2 :][:4800] = 0.5 * np.sin(np.arange(4800) * 0.2)
    sound = {"sound": beep, "sound_rate": RATE, "sound_codec": "pcm_s16le"}
    parts = [
        ffmpeg(
            f"-i {write_video(folder / f'{index}.mov', fps=25, first=100 * index, **sound)} {encoding}",
            folder / f"{index}.{ending}",
        )
        for index, encoding in enumerate(encodings)
    ]
    path = folder / f"joined.{ending}"
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path


@pytest.mark.parametrize(
    ("ending", "encodings"),
    [
        ("ts", [H264] * 3),
        ("m2ts", ["-c:v libx264 -c:a ac3"] * 2),
        ("ts", [f"{H264} -output_ts_offset {start}" for start in (3000, 9000, 100)]),
        ("ts", [H264, f"{H264} -output_ts_offset 1.5"]),
        ("ts", [H264, f"{H264} -mpegts_start_pid 300"]),
        ("ts", [MPEG2, f"{H264} -s 128x96"]),
        ("mpg", [MPEG2] * 2),
        ("mkv", ["-c:v libx264 -c:a flac"] * 2),
        ("webm", ["-c:v libvpx -live 1"] * 2),
        ("mp4", [f"{H264} -movflags frag_keyframe+empty_moov+default_base_moof"] * 2),
        ("flv", [H264] * 2),
        ("ogv", ["-c:v libtheora -q:v 8 -c:a libvorbis"] * 2),
        ("wmv", ["-q:v 2"] * 2),
    ],
    ids=[
        *("again", "camcorder", "leaps", "overlap", "other numbers", "other codec", "program", "Matroska", "browser"),
        *("fragments", "Flash", "Ogg", "Windows"),
    ],
)
def test_joined_recordings_play_whole_with_their_sound(tmp_path, ending, encodings):
    view = view_of(joined(tmp_path, ending, *encodings))
    view = View.model_validate_json(view.model_dump_json(context="stored"))
    count = len(encodings)
    assert (view.duration, view.fps) == pytest.approx((2 * count, 25), abs=0.01)
    expected = [100 * index + frame for index in range(count) for frame in range(50)]
    for step in (1, 37):
        pictures = read_frames(view, (np.arange(0, 50 * count, step) + 0.5) / 25, (32, 24))
        assert [frame_number(picture) for picture in pictures] == expected[::step]
    whole = np.concatenate(list(read_sound(view, (0, 2 * count), 8000)), axis=1)[0]
    last = np.concatenate(list(read_sound(view, (2 * count - 2, 2 * count), 8000)), axis=1)[0]
    starts = [(np.abs(part) > 0.1).argmax() / 8000 for part in (*np.split(whole, count), last)]
    assert starts == pytest.approx([0.5] * (count + 1), abs=0.015)


@pytest.mark.parametrize(("ending", "encoding"), [("ts", H264), ("mp4", "-c:v libx264 -bf 0 -an")], ids=["ts", "mp4"])
def test_each_decoder_and_the_cut_cross_a_join(tmp_path, shown, ending, encoding):
    view = view_of(joined(tmp_path, ending, encoding, encoding))
    assert [frame_number(picture) for picture in shown(view, [0, 1.96, 2, 3.96])] == [0, 49, 100, 149]


@pytest.mark.parametrize("ending", ["ts", "m2ts"])
def test_segments_whose_clock_runs_on_lose_no_frame(tmp_path, ending):
    whole = write_video(tmp_path / "a.mp4", 2, fps=25, gop=25)
    ffmpeg(f"-i {whole} -c copy -f segment -segment_time 0.9", tmp_path / f"%d.{ending}")
    path = tmp_path / f"joined.{ending}"
    path.write_bytes(b"".join((tmp_path / f"{index}.{ending}").read_bytes() for index in (0, 1)))
    view = view_of(path)
    pictures = read_frames(view, (np.arange(round(view.duration * 25)) + 0.5) / 25, (32, 24))
    assert sorted({frame_number(picture) for picture in pictures}) == list(range(50))


@pytest.mark.parametrize("ending", ["opus", "flac"])
def test_a_joined_sound_recording_plays_whole(tmp_path, ending):
    path = ffmpeg("-f lavfi -i sine=r=48000:d=0.1,adelay=500,apad=whole_dur=2", tmp_path / f"a.{ending}")
    path.write_bytes(2 * path.read_bytes())
    facts = probe_sound(Location.of(path))
    track = Track(files=[Footage(uri=str(path), fingerprint="", **facts.of_the_file)])
    second = np.concatenate(list(read_sound(track, (2, 4), 8000)), axis=1)[0]
    assert (track.duration, (np.abs(second) > 0.05).argmax() / 8000) == pytest.approx((4, 0.5), abs=0.015)


def test_a_clock_that_wraps_round_is_one_recording(tmp_path, shown):
    view = view_of(joined(tmp_path, "ts", f"{H264} -output_ts_offset {2**33 / 90_000 - 2.4}"))
    assert (view.duration, view.files[0].segments) == (pytest.approx(2), ())
    assert [frame_number(picture) for picture in shown(view, [0, 1.96])] == [0, 49]


def test_a_still_picture_with_sound_under_it_is_no_join(tmp_path):
    times = [0, 0.1, 0.2, 0.3, 15, 15.1, 15.2, 15.3]
    still = write_video(tmp_path / "a.mkv", times=times, sound=np.zeros(16 * 16000), codec_options={"bf": "0"})
    assert view_of(ffmpeg(f"-i {still} -c copy", tmp_path / "a.ts")).duration > 15


def test_a_recording_that_broke_off_does_not_cost_the_next(tmp_path):
    path = joined(tmp_path, "ts", H264, H264)
    first = (tmp_path / "0.ts").read_bytes()
    path.write_bytes(first[: len(first) * 3 // 4 + 7] + (tmp_path / "1.ts").read_bytes())
    view = view_of(path)
    pictures = read_frames(view, view.duration - 2 + (np.arange(50) + 0.5) / 25, (32, 24))
    assert [frame_number(picture) for picture in pictures] == list(range(100, 150))
