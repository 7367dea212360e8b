import importlib.util
import io
import math

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from langview.errors import StorageError
from langview.io import Location
from langview.video import decord_decoder
from langview.video.decoder import MissingFrame
from langview.video.footage import Unreadable
from langview.video.frames import read_frames
from langview.video.probe import probe_video
from tests.support.videos import frame_number, numbered_frame, view_of, write_video

needs_decord = pytest.mark.skipif(importlib.util.find_spec("decord") is None, reason="decord has no wheel here")
INDEX_FIRST = {"movflags": "faststart"}


@pytest.fixture(params=["pyav", pytest.param("decord", marks=needs_decord)])
def numbers(request):
    def read(view, times):
        pictures = read_frames(view, times, (32, 24), request.param)
        return [None if isinstance(picture, MissingFrame) else frame_number(picture) for picture in pictures]

    return read


@pytest.fixture(scope="module")
def half_a_minute(tmp_path_factory):
    return view_of(write_video(tmp_path_factory.mktemp("video") / "long.mp4", 30, fps=30000 / 1001))


def unchecked(view):
    """Let a change to the file reach the decoder, as one does that is made while it is being read."""
    return view.model_copy(update={"files": tuple(file.model_copy(update={"fingerprint": ""}) for file in view.files)})


def packets_of(path):
    with av.open(path) as container:
        return [(packet.pos, packet.size) for packet in container.demux(video=0) if packet.size]


@pytest.mark.parametrize(
    ("ending", "codec"),
    [
        *(("mp4", "libx264"), ("mp4", "mpeg4"), ("mp4", "libsvtav1"), ("mov", "mjpeg"), ("mkv", "libx264")),
        *(("ts", "libx264"), ("avi", "libx264"), ("avi", "mpeg4"), ("h264", "libx264"), ("flv", "libx264")),
    ],
)
def test_each_time_gives_the_frame_on_show(tmp_path, numbers, ending, codec):
    view = view_of(write_video(tmp_path / f"a.{ending}", 12, fps=25, codec=codec, size=(64, 64)))
    assert view.duration == pytest.approx(12)
    times = [-0.1, 0, 0.039, 0.04, 0.04, 1, 1.5, 11.02, 11.99, 12, 12.1]
    assert numbers(view, times) == [None, 0, 0, 1, 1, 25, 37, 275, 299, 299, None]


@given(st.lists(st.integers(0, 898), max_size=12).map(sorted), st.floats(0, 0.9))
def test_seeking_and_skipping_never_change_which_frame_comes(half_a_minute, wanted, within):
    times = [(number + within) * 1001 / 30000 for number in wanted]
    assert [frame_number(picture) for picture in read_frames(half_a_minute, times, (32, 24))] == wanted


def test_times_rounded_to_the_millisecond_give_every_frame_once(tmp_path, numbers):
    view = view_of(write_video(tmp_path / "a.mkv", 2, fps=30))
    assert numbers(view, [number / 30 for number in range(60)]) == list(range(60))


@needs_decord
def test_decord_itself_reads_a_plain_file(half_a_minute, monkeypatch):
    monkeypatch.setattr(decord_decoder, "decode_with_pyav", None)
    pictures = read_frames(half_a_minute, [0, 0, 10.01, 29.99], (32, 24), "decord")
    assert [(frame_number(picture), picture.shape) for picture in pictures] == [
        (n, (24, 32, 3)) for n in (0, 0, 300, 898)
    ]


@needs_decord
def test_pyav_takes_over_when_decord_hangs(half_a_minute, monkeypatch, tmp_path):
    (tmp_path / "hangs.py").write_text("import time; time.sleep(600)")
    monkeypatch.setattr(decord_decoder, "_PROGRAM", tmp_path / "hangs.py")
    monkeypatch.setattr(decord_decoder, "_PATIENCE_SECONDS", 0.1)
    assert [frame_number(picture) for picture in read_frames(half_a_minute, [0, 10.01], (32, 24), "decord")] == [0, 300]


@pytest.mark.parametrize("ending", ["mp4", "mkv"])
def test_a_variable_rate_holds_each_frame_until_the_next(tmp_path, numbers, ending):
    starts = np.cumsum([0, *[0.02] * 20, 3.0, *[0.1] * 20, 0.5, 0.02, 0.02])
    view = view_of(write_video(tmp_path / f"a.{ending}", times=starts))
    times = [0.03, 0.41, 3.39, 3.41, 4.45, 5.8, 5.91, view.duration]
    assert numbers(view, times) == [1, 20, 20, 21, 31, 41, 42, 44]


@pytest.mark.parametrize("ending", ["mp4", "mkv", "ts"])
def test_a_late_start_is_counted_from_the_first_frame(tmp_path, numbers, ending):
    view = view_of(write_video(tmp_path / f"a.{ending}", times=7 + np.arange(40) / 10))
    assert view.duration == pytest.approx(4, abs=0.11)
    assert numbers(view, [0, 0.15, 3.85]) == [0, 1, 38]


def test_offset_and_drift_move_the_clock_across_files(tmp_path, numbers):
    files = write_video(tmp_path / "a.mp4", 2), write_video(tmp_path / "b.mp4", 2, first=20)
    assert numbers(view_of(*files, offset=-1), [0.5, 1, 2.95, 3, 4.95, 5.5]) == [None, 0, 19, 20, 39, None]
    assert numbers(view_of(*files, offset=1, drift=0.1), [0.05, 2.05]) == [10, 32]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_pictures_are_turned_as_the_file_says(tmp_path, numbers, rotation, mirrored):
    view = view_of(write_video(tmp_path / "a.mp4", 0.3, first=0b10011, rotation=rotation, mirrored=mirrored))
    upright = np.rot90(numbered_frame(0b10011), rotation // 90)[:, :: -1 if mirrored else 1]
    assert (view.height, view.width) == upright.shape[:2]
    assert numbers(view, [0]) == [frame_number(upright)]


@pytest.mark.parametrize("extra", [0, 5], ids=["between packets", "inside a packet"])
@pytest.mark.parametrize("ending", ["mp4", "mkv"])
def test_a_file_that_is_cut_short_gives_what_it_has_and_no_more(tmp_path, numbers, ending, extra):
    path = write_video(tmp_path / f"a.{ending}", 10, options=INDEX_FIRST if ending == "mp4" else {})
    before = unchecked(view_of(path))
    path.write_bytes(path.read_bytes()[: packets_of(path)[50][0] + extra])
    facts = probe_video(Location.of(path))
    assert facts.promised == pytest.approx(10)
    assert 4.5 <= facts.duration <= 5
    for view in (view_of(path), before):
        read = numbers(view, np.arange(100) / 10 + 0.05)
        assert read[:45] == list(range(45))
        assert all(number in (index, None) for index, number in enumerate(read))
        assert read[55:] == [None] * 45


@pytest.mark.parametrize("ending", ["ts", "avi", "flv"])
def test_a_file_with_no_index_is_found_cut_short_wherever_the_cut_falls(tmp_path, ending):
    path = write_video(tmp_path / f"a.{ending}", 10)
    whole = path.read_bytes()
    for start, _ in packets_of(path)[48:56]:
        path.write_bytes(whole[: start + 3])
        assert probe_video(Location.of(path)).promised is not None
        pictures = read_frames(view_of(path), np.arange(100) / 10 + 0.05, (32, 24))
        read = [frame_number(picture) for picture in pictures if not isinstance(picture, MissingFrame)]
        assert read == list(range(max(len(read), 44)))


def test_a_hole_in_a_matroska_file_is_not_filled_with_the_frame_before(tmp_path, numbers):
    path = write_video(tmp_path / "a.mkv", 10, options={"cluster_time_limit": "1000"})
    start = packets_of(path)[38][0] - 2
    data = bytearray(path.read_bytes())
    data[start : start + 40] = bytes(40)
    path.write_bytes(data)
    read = numbers(view_of(path), np.arange(100) / 10 + 0.05)
    assert all(number in (index, None) for index, number in enumerate(read))
    assert (read[20], read[40], read[70]) == (20, None, 70)


def test_frames_that_lean_on_a_later_key_frame_are_found(tmp_path, numbers):
    open_gop = {"x265-params": "keyint=20:b-adapt=0:log-level=0:pools=none", "preset": "ultrafast"}
    view = view_of(write_video(tmp_path / "a.mp4", 7, codec="libx265", size=(64, 64), codec_options=open_gop))
    assert numbers(view, [1.9, 3.8, 5.95]) == [19, 38, 59]


@pytest.mark.parametrize("packet", [36, 37, 41])
def test_damage_in_the_middle_costs_only_the_frames_up_to_the_next_key_frame(tmp_path, numbers, packet):
    path = write_video(tmp_path / "a.mp4", 10)
    start, size = packets_of(path)[packet]
    data = bytearray(path.read_bytes())
    data[start : start + size] = b"\xff" * size
    path.write_bytes(data)
    read = numbers(view_of(path), np.arange(100) / 10)
    assert all(number in (index, None) for index, number in enumerate(read))
    assert None in read[36:48]
    assert read[:30] + read[60:] == [*range(30), *range(60, 100)]
    assert numbers(view_of(path), [4.7, 9]) == [None, 90]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (b"not a video" * 99, "is no video"), (None, "is not there")]
)
def test_a_file_gone_bad_gives_a_reason_for_each_time(tmp_path, numbers, content, cause):
    path = write_video(tmp_path / "a.mp4")
    view = unchecked(view_of(path))
    path.unlink() if content is None else path.write_bytes(content)
    assert numbers(view, [0, 1]) == [None, None]
    assert cause in next(read_frames(view, [0], (8, 8))).reason


def test_a_list_of_other_files_is_not_followed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video("private.mp4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(Unreadable):
        probe_video(Location.of("a.mp4"))


@pytest.mark.parametrize("good_reads", [0, 2])
def test_a_failing_store_is_an_error_and_never_a_missing_frame(tmp_path, monkeypatch, good_reads):
    view = view_of(write_video(tmp_path / "a.mov", 40, codec="mjpeg", size=(320, 240), options=INDEX_FIRST))
    left = [good_reads]

    class Failing(io.FileIO):
        def read(self, count):
            left[0] -= 1
            if left[0] < 0:
                raise StorageError("the store is down")
            return super().read(count)

    monkeypatch.setattr(Location, "open", lambda location: Failing(location.uri))
    with pytest.raises(StorageError, match="the store is down"):
        for picture in read_frames(view, np.arange(400) / 10, (32, 24)):
            assert not isinstance(picture, MissingFrame)


def test_times_may_not_go_back(half_a_minute):
    with pytest.raises(ValueError, match="go back"):
        list(read_frames(half_a_minute, [math.pi, 1], (8, 8)))
