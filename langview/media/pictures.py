"""From a decoded frame to the RGB picture that a player would show."""

import struct
from typing import Any

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

from langview.media.tone_mapping import tone_map

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)


def is_hdr(frame: av.VideoFrame) -> bool:
    return frame.color_trc in _HDR


def turns(frame: av.VideoFrame) -> tuple[str, ...]:
    """Name the FFmpeg filters that set a frame upright. The matrix is read whole: its angle hides a mirror."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return ()
    a, b, _, c, d, *_ = struct.unpack("=9i", bytes(matrix))
    # A stored point (x, y) is shown at (ax + cy, bx + dy).
    if abs(b) > abs(a):
        return ("transpose", *["hflip"] * (c < 0), *["vflip"] * (b < 0))
    return (*["hflip"] * (a < 0), *["vflip"] * (d < 0))


class Painter:
    """Scales, tone-maps and turns the frames of one file. Its filters are built once for each kind of frame."""

    def __init__(self, shape: tuple[int, int], turned: tuple[str, ...]) -> None:
        self._shape = shape[::-1] if "transpose" in turned else shape
        self._turned = turned
        self._kind: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def paint(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        kind = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, is_hdr(frame))
        if kind != self._kind:
            self._kind, self._graph = kind, self._build(frame)
        self._graph.vpush(frame)
        picture: NDArray[Any] = np.ascontiguousarray(self._graph.vpull().to_ndarray())
        if is_hdr(frame):
            return tone_map(
                picture, frame.color_trc == ColorTrc.ARIB_STD_B67, frame.color_primaries != ColorPrimaries.BT709
            )
        return picture

    def _build(self, frame: av.VideoFrame) -> av.filter.Graph:
        graph = av.filter.Graph()
        graph.threads = 1
        source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
        source += f":colorspace={frame.colorspace}:range={frame.color_range}"
        width, height = self._shape
        steps = [("buffer", source), ("scale", f"{width}:{height}")]
        shrinks = width * height < frame.width * frame.height
        if shrinks and frame.format.name == "yuv420p" and not (is_hdr(frame) or width % 2 or height % 2):
            # Scaling and converting each have fast code of their own, which FFmpeg does not use to do both at once.
            steps += [("format", "yuv420p"), ("scale", "")]
        steps.append(("format", "rgb48le" if is_hdr(frame) else "rgb24"))
        nodes = [graph.add(name, arguments) for name, arguments in steps]
        nodes += [graph.add(name) for name in (*self._turned, "buffersink")]
        graph.link_nodes(*nodes).configure()
        return graph
