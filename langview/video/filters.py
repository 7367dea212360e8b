"""Chains of FFmpeg's video filters."""

from collections.abc import Iterable
from typing import TypeAlias

import av
import av.filter

Step: TypeAlias = tuple[str, str | None]
"""A filter's name and its arguments."""


def kind_of(frame: av.VideoFrame) -> tuple[object, ...]:
    """Give what a chain is built for. A stream may change any of it midway."""
    return frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range, frame.color_trc


def chain(frame: av.VideoFrame, steps: Iterable[Step]) -> av.filter.Graph:
    """Link filters, on one thread, for frames of this one's kind."""
    source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
    source += f":colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"
    graph = av.filter.Graph()
    graph.threads = 1
    graph.link_nodes(*(graph.add(*step) for step in [("buffer", source), *steps, ("buffersink", None)])).configure()
    return graph
