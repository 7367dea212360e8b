"""FFmpeg's video filters: deinterlacing with `bwdif`, cropping, and conversion to the RGB that a player shows."""

from collections.abc import Iterable
from typing import Any, TypeAlias

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from numpy.typing import NDArray

from langview.video.colours import YCGCO, is_hdr, tone_map
from langview.video.container import Media
from langview.video.geometry import Geometry

Filter: TypeAlias = tuple[str, str | None]
"""A filter's name and its arguments."""

_PARITIES = {2: "tff", 3: "bff", 4: "tff", 5: "bff"}
"""By FFmpeg's numbers for the order of fields."""

_FROM_YCGCO = "all=bt709:itrc=bt709:iprimaries=bt709:fast=1"


def kind_of(frame: av.VideoFrame) -> tuple[object, ...]:
    """Give what a chain is built for. A stream may change any of it midway."""
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, frame.color_trc


def chain(frame: av.VideoFrame, filters: Iterable[Filter]) -> av.filter.Graph:
    """Link filters, on one thread, for frames of this one's kind."""
    source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
    source += f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(*(graph.add(*node) for node in [("buffer", source), *filters, ("buffersink", None)])).configure()
    return graph


class FilterGraph:
    """Filters that give one frame for each. They are linked anew only when they or the kind of frame change."""

    def __init__(self) -> None:
        self._built_for: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def apply(self, frame: av.VideoFrame, filters: list[Filter]) -> av.VideoFrame:
        if not filters:
            return frame
        if (wanted := (kind_of(frame), filters)) != self._built_for:
            self._built_for, self._graph = wanted, chain(frame, filters)
        self._graph.vpush(frame)
        return self._graph.vpull()


class Deinterlacer:
    """Gives each frame's first field, filled in from the frames on both sides. Others pass unchanged."""

    def __init__(self, media: Media, stream: av.VideoStream, first: av.VideoFrame) -> None:
        # ProRes, Motion JPEG and others may leave it to the container to say that they are interlaced.
        container_says = not first.interlaced_frame and (
            media.is_quicktime or "matroska" in media.container.format.name
        )
        self._parity = _PARITIES.get(stream.codec_context.field_order) if container_says else None
        self._graph = av.filter.Graph()
        self._latest: av.VideoFrame | None = None

    def is_needed(self, frame: av.VideoFrame) -> bool:
        return frame.interlaced_frame or self._parity is not None

    def parity(self, frame: av.VideoFrame) -> str | None:
        """Give `tff` or `bff`, or None for a whole picture. PyAV hides which field a frame says is first."""
        if not frame.interlaced_frame:
            return self._parity
        graph = chain(frame, [("select", "eq(interlace_type,TOPFIRST)")])
        graph.vpush(frame)
        try:
            graph.vpull()
        except av.BlockingIOError:
            return "bff"
        return "tff"

    def apply(self, before: av.VideoFrame | None, frame: av.VideoFrame, after: av.VideoFrame | None) -> av.VideoFrame:
        if not self.is_needed(frame):
            return frame
        before, after = (other if other and kind_of(other) == kind_of(frame) else None for other in (before, after))
        if self._latest is not frame:  # the filter holds the two frames that it was last given
            self._graph = chain(frame, [("bwdif", f"mode=send_frame:deint=all:parity={self._parity or 'auto'}")])
            if before:
                self._graph.vpush(before)
            self._graph.vpush(frame)
            if before:
                self._graph.vpull()
        self._graph.vpush(after)
        self._latest = after
        return self._graph.vpull()


def crop_filters(frame: av.VideoFrame, geometry: Geometry) -> list[Filter]:
    """Crop to the clean aperture, and convert YCgCo, which FFmpeg's scaler does not know."""
    filters: list[Filter] = [("colorspace", _FROM_YCGCO)] if frame.colorspace == YCGCO else []
    if any(geometry.crop):
        filters.append(("crop", "x={}:y={}:w={}:h={}:exact=1".format(*geometry.aperture)))
    return filters


class RgbConverter:
    """Scales, tone-maps and turns the frames of one file."""

    def __init__(self, shape: tuple[int, int], turns: tuple[str, ...]) -> None:
        self._shape = shape[::-1] if "transpose" in turns else shape
        self._turns = turns
        self._graph = FilterGraph()

    def convert(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        picture: NDArray[Any] = np.ascontiguousarray(self._graph.apply(frame, self._filters(frame)).to_ndarray())
        if is_hdr(frame):
            return tone_map(
                picture, frame.color_trc == ColorTrc.ARIB_STD_B67, frame.color_primaries != ColorPrimaries.BT709
            )
        return picture

    def _filters(self, frame: av.VideoFrame) -> list[Filter]:
        width, height = self._shape
        filters: list[Filter] = [("scale", f"{width}:{height}")]
        shrinks = width * height < frame.width * frame.height
        if shrinks and frame.format.name == "yuv420p" and not (is_hdr(frame) or width % 2 or height % 2):
            # Scaling and converting each have fast code of their own, which FFmpeg does not use to do both at once.
            filters += [("format", "yuv420p"), ("scale", "")]
        filters.append(("format", "rgb48le" if is_hdr(frame) else "rgb24"))
        return [*filters, *((turn, None) for turn in self._turns)]
