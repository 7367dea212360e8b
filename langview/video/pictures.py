"""From a decoded frame to the RGB picture that a player would show."""

from typing import Any

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

from langview.video.colours import YCGCO, is_hdr
from langview.video.filters import Step, chain, kind_of
from langview.video.geometry import Geometry
from langview.video.tone_mapping import tone_map

_FROM_YCGCO = "all=bt709:itrc=bt709:iprimaries=bt709:fast=1"


class Cleaner:
    """Crops frames to their clean aperture, and converts YCgCo, which FFmpeg's scaler does not know."""

    def __init__(self) -> None:
        self._kind: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def apply(self, frame: av.VideoFrame, geometry: Geometry) -> av.VideoFrame:
        steps: list[Step] = [("colorspace", _FROM_YCGCO)] if frame.colorspace == YCGCO else []
        if any(geometry.crop):
            steps.append(("crop", "x={}:y={}:w={}:h={}:exact=1".format(*geometry.aperture)))
        if not steps:
            return frame
        if (kind := (kind_of(frame), steps)) != self._kind:
            self._kind, self._graph = kind, chain(frame, steps)
        self._graph.vpush(frame)
        return self._graph.vpull()


class Painter:
    """Scales, tone-maps and turns the frames of one file. Its filters are built once for each kind of frame."""

    def __init__(self, shape: tuple[int, int], turned: tuple[str, ...]) -> None:
        self._shape = shape[::-1] if "transpose" in turned else shape
        self._turned = turned
        self._kind: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def paint(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        kind = kind_of(frame)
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
        width, height = self._shape
        steps: list[Step] = [("scale", f"{width}:{height}")]
        shrinks = width * height < frame.width * frame.height
        if shrinks and frame.format.name == "yuv420p" and not (is_hdr(frame) or width % 2 or height % 2):
            # Scaling and converting each have fast code of their own, which FFmpeg does not use to do both at once.
            steps += [("format", "yuv420p"), ("scale", "")]
        steps.append(("format", "rgb48le" if is_hdr(frame) else "rgb24"))
        return chain(frame, [*steps, *((turn, None) for turn in self._turned)])
