"""The videos that the pages play. Each is encoded anew, so any source plays, upright and on the take's clock.

They carry no sound, which would hold the narration, and none of the source's metadata.
"""

import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from langview.errors import InputError
from langview.io.location import naming_a_full_disk
from langview.records import Span, View
from langview.video.decoder import MissingFrame, Picture
from langview.video.frames import read_frames
from langview.video.render.edit import Canvas
from langview.video.sampling import FrameSpec

Container = Literal["mp4", "webm"]

MAX_RATE = 30
# H.264 plays nearly everywhere. Builds of Chromium and Firefox that leave it out play VP9.
CODECS = {
    "mp4": ("libx264", {"crf": "20", "preset": "veryfast"}),
    "webm": ("libvpx-vp9", {"crf": "28", "b": "0", "deadline": "realtime", "cpu-used": "8"}),
}


@dataclass(frozen=True)
class Timing:
    """What the views that play together share."""

    start: float
    rate: int
    frames: int


def shown_span(clip: Span, covered: Span, min_seconds: float, max_seconds: float) -> Span:
    """Give a span of a watchable length about the clip's middle, moved or cut to lie within `covered`."""
    length = min(max(clip[1] - clip[0], min_seconds), max_seconds, covered[1] - covered[0])
    start = min(max((clip[0] + clip[1] - length) / 2, covered[0]), covered[1] - length)
    return start, start + length


def timing(views: tuple[View, View], clip: Span, min_seconds: float, max_seconds: float) -> Timing:
    middle = sum(clip) / 2
    around = [next((span for span in view.spans if span[0] <= middle <= span[1]), view.span) for view in views]
    covered = max(span[0] for span in around), min(span[1] for span in around)
    start, end = shown_span(clip, covered, min_seconds, max_seconds)
    rate = max(1, min(MAX_RATE, round(max(view.fps for view in views))))
    return Timing(start, rate, max(1, int((end - start) * rate + 1e-6)))


def pictures(view: View, when: Timing, shape: tuple[int, int], decoder: str) -> Iterator[Picture]:
    """Yield what a view shows in each frame."""
    canvas = Canvas(*shape, Fraction(when.rate), when.frames)
    # The canvas counts from the take's start, and a view's files may differ in rate, so the view is moved instead.
    moved = view.model_copy(update={"offset": view.file_time(when.start)})
    return read_frames(view, (when.start + canvas.sampled_times(moved, 0, when.frames)).tolist(), shape, decoder)


def encode(view: View, when: Timing, size: int, container: str, decoder: str) -> bytes:
    """Encode one view, and raise InputError if it lacks a frame."""
    shape = FrameSpec(1, min(size, max(view.width, view.height)), "keep").picture_shape(view)

    def whole() -> Iterator[NDArray[np.uint8]]:
        for index, picture in enumerate(pictures(view, when, shape, decoder)):
            if isinstance(picture, MissingFrame):
                time = when.start + index / when.rate
                raise InputError(f"view {view.name} has no picture at {time:.2f} s: {picture.reason}")
            yield picture

    return encode_pictures(whole(), shape, when.rate, container)


def encode_pictures(
    frames: Iterable[NDArray[np.uint8]], shape: tuple[int, int], rate: int, container_name: str, *, quick: bool = False
) -> bytes:
    """`quick` gives a larger file in less time."""
    codec_name, options = CODECS[container_name]
    if quick and container_name == "mp4":
        options = {"crf": "24", "preset": "ultrafast", "g": str(rate)}
    converter = VideoReformatter()
    with tempfile.TemporaryDirectory() as scratch, naming_a_full_disk(scratch):
        path = Path(scratch) / f"video.{container_name}"  # moving the index to the front needs a file
        with av.open(
            str(path), "w", options={"movflags": "+faststart"} if container_name == "mp4" else {}
        ) as container:
            stream = container.add_stream(codec_name, rate, options=options)
            assert isinstance(stream, av.VideoStream)
            stream.width, stream.height, stream.pix_fmt = *shape, "yuv420p"
            codec = stream.codec_context
            codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
            codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
            for index, picture in enumerate(frames):
                frame = converter.reformat(
                    av.VideoFrame.from_ndarray(picture, "rgb24"),
                    format="yuv420p",
                    dst_colorspace=Colorspace.ITU709,
                    dst_color_range=ColorRange.MPEG,
                )
                frame.pts = index
                container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path.read_bytes()
