"""Fitting a decoded frame to the finished video's size and colours."""

import contextlib
from collections import Counter

import av
import av.filter
import numpy as np
from numpy.typing import NDArray

from langview.media.container import Unreadable, open_media
from langview.media.playhead import Playhead
from langview.media.render_edit import BT601, BT709, Canvas, Edit
from langview.records import Footage
from langview.storage import Location

_UNSPECIFIED, _BT601_AS_PAL_NAMES_IT = 2, 5
_TALLEST_STANDARD_DEFINITION = 576


def matrix_of(frame: av.VideoFrame) -> int:
    """Players take untagged HD for BT.709, where FFmpeg's scaler would take it for BT.601."""
    if frame.colorspace == _UNSPECIFIED and not frame.format.is_rgb:
        return BT709 if min(frame.width, frame.height) > _TALLEST_STANDARD_DEFINITION else BT601
    return BT601 if frame.colorspace == _BT601_AS_PAL_NAMES_IT else int(frame.colorspace)


def matrix_for(edit: Edit) -> int:
    """Give BT.709, but leave standard definition in BT.601 where the view that is shown most has that."""
    if min(edit.canvas.width, edit.canvas.height) > _TALLEST_STANDARD_DEFINITION:
        return BT709
    shown: Counter[Footage] = Counter()
    for shot in edit.shots:
        shown[shot.view.files[0]] += shot.stop - shot.first
    ((file, _),) = shown.most_common(1)
    if not file.frame_names:
        with contextlib.suppress(Unreadable), open_media(Location.of(file.uri)) as media:
            return BT601 if matrix_of(Playhead(media, threads=1).first_frame) == BT601 else BT709
    return BT709


class Fitter:
    """Turns, scales and letterboxes frames. Its filters are built once for each kind of frame."""

    def __init__(self, canvas: Canvas, box: tuple[int, int, int, int] | None = None, turns: tuple[str, ...] = ()):
        self._canvas = canvas
        self._box = box or (0, 0, canvas.width, canvas.height)
        self._turns = turns
        self._kind: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def fit_rgb(self, picture: NDArray[np.uint8]) -> av.VideoFrame:
        return self.fit(av.VideoFrame.from_numpy_buffer(picture, "rgb24"))

    def fit(self, frame: av.VideoFrame) -> av.VideoFrame:
        frame.colorspace = matrix_of(frame)
        kind = (frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range)
        if kind != self._kind:
            self._kind, self._graph = kind, self._build(frame)
        self._graph.vpush(frame)
        return self._graph.vpull()

    def _build(self, frame: av.VideoFrame) -> av.filter.Graph:
        left, top, width, height = self._box
        stored = f"{height}:{width}" if "transpose" in self._turns else f"{width}:{height}"
        source = f"video_size={frame.width}x{frame.height}:pix_fmt={frame.format.name}:time_base=1/1000"
        steps: list[tuple[str, str | None]] = [
            ("buffer", f"{source}:colorspace={int(frame.colorspace)}:range={int(frame.color_range)}"),
            ("scale", f"{stored}:flags=bicubic:out_color_matrix={self._canvas.matrix}:out_range=tv"),
            ("format", "yuv420p"),
            *((turn, None) for turn in self._turns),
        ]
        if (width, height) != (self._canvas.width, self._canvas.height):
            steps.append(("pad", f"{self._canvas.width}:{self._canvas.height}:{left}:{top}"))
        graph = av.filter.Graph()
        graph.threads = 1
        graph.link_nodes(*(graph.add(*step) for step in [*steps, ("setsar", "1"), ("buffersink", None)])).configure()
        return graph
