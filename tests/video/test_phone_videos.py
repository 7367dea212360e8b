"""Real phone files, against an FFmpeg that is not PyAV's."""

import importlib.util
import re
import subprocess

import av
import numpy as np
import pytest

from langview.video.colours import tone_map
from langview.video.filters import RgbConverter
from langview.video.frames import read_frames
from tests.support.tools import need
from tests.support.videos import view_of

WIDTH, HEIGHT = 96, 128


def shown_by_ffmpeg(path):
    """Give each frame's time and picture, and the upright size. HDR comes as it is stored."""
    need("ffmpeg")
    filters = f"showinfo,scale={WIDTH}:{HEIGHT}:flags=bicubic,format=rgb24"
    command = ["ffmpeg", "-i", path, "-map", "0:v:0", "-vf", filters, "-vsync", "passthrough", "-f", "rawvideo", "-"]
    done = subprocess.run(command, capture_output=True, check=True)
    facts = re.findall(r"pts_time:(\S+).* s:(\d+)x(\d+)", done.stderr.decode())
    times = np.array([float(time) for time, _, _ in facts])
    pictures = np.frombuffer(done.stdout, np.uint8).reshape(-1, HEIGHT, WIDTH, 3)
    return times - times[0], pictures, tuple(map(int, facts[0][1:]))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "dolbyVision-hdr.MOV",
        "hdr10-av1.mp4",
        "pixel-motion-photo-2-hevc-tracks.mp4",
        "sample_android_slow_motion.mp4",
        "sample_rotate_and_reflect.mp4",
    ],
)
def test_a_phone_file_gives_the_frames_that_ffmpeg_shows(sample_data, monkeypatch, name):
    path = sample_data / "phone_videos" / name
    starts, expected, size = shown_by_ffmpeg(path)
    monkeypatch.setattr("langview.video.filters.is_hdr", lambda frame: False)
    view = view_of(path)
    assert (view.width, view.height) == size
    wanted = sorted({*range(0, len(starts), 5), 1, len(starts) - 1})
    for decoder in ["pyav", "decord"] if importlib.util.find_spec("decord") else ["pyav"]:
        for index, picture in zip(
            wanted, read_frames(view, starts[wanted] + 0.002, (WIDTH, HEIGHT), decoder), strict=True
        ):
            errors = np.abs(expected.astype(np.int16) - picture).mean(axis=(1, 2, 3))
            assert errors[index] < 2
            assert errors[index] <= errors.min() + 0.02, f"frame {errors.argmin()} came instead of {index}"


@pytest.mark.parametrize("shape", [(32, 16), (33, 17), (128, 128)])
@pytest.mark.parametrize(
    ("matrix", "levels", "red"),
    [(1, 1, (63, 102, 240)), (6, 1, (81, 90, 240)), (6, 2, (76, 85, 255)), (2, 0, (81, 90, 240))],
    ids=["BT.709", "BT.601", "full range", "untagged"],
)
def test_red_is_red_by_the_frames_own_matrix_and_range(shape, matrix, levels, red):
    frame = av.VideoFrame(64, 64, "yuv420p")
    frame.colorspace, frame.color_range = matrix, levels
    for plane, value in zip(frame.planes, red, strict=True):
        plane.update(bytes([value]) * plane.buffer_size)
    assert np.abs(RgbConverter(shape, ()).convert(frame).astype(int) - [255, 0, 0]).max() <= 3


@pytest.mark.slow
def test_hdr_is_about_as_ffmpeg_maps_it(sample_data):
    with av.open(sample_data / "phone_videos/dolbyVision-hdr.MOV") as container:
        frame = next(container.decode(video=0))
    graph = av.filter.Graph()
    mapping = "out_transfer=bt709:out_primaries=bt709:out_color_matrix=bt709:intent=perceptual"
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=frame.time_base)
    scale = graph.add("scale", f"{WIDTH}:{HEIGHT}:{mapping}")
    graph.link_nodes(source, scale, graph.add("format", "rgb24"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    ours = RgbConverter((WIDTH, HEIGHT), ()).convert(frame)
    assert np.abs(graph.vpull().to_ndarray().astype(int) - ours).mean() < 12


@pytest.mark.parametrize(("is_hlg", "white", "peak"), [(True, 0.75, 1.0), (False, 0.5807, 0.7518)])
def test_hlg_and_pq_show_the_same_light_alike(is_hlg, white, peak):
    # ITU-R BT.2408: 203 nits is 75% of HLG and 58% of PQ. 1,000 nits is all of HLG and 75% of PQ.
    greys = np.repeat(np.array([[0, white, peak]])[..., None] * 65535, 3, axis=2).astype(np.uint16)
    shown = tone_map(greys, is_hlg, is_wide_gamut=True)
    assert np.abs(shown[0].astype(int) - np.array([0, 181, 255])[:, None]).max() <= 1
