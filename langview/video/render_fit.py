"""Fitting a decoded frame to the finished video's size and colours."""

import contextlib
from collections import Counter

import av
import av.filter
import numpy as np
from numpy.typing import NDArray

from langview.io import Location
from langview.records import Footage
from langview.video.colours import BT601, BT709, is_high_definition, matrix_of
from langview.video.container import Unreadable, open_media
from langview.video.filters import Step, chain, kind_of
from langview.video.geometry import Box
from langview.video.playhead import Playhead
from langview.video.render_edit import Canvas, Edit


def matrix_for(edit: Edit) -> int:
    """Give BT.709, but leave standard definition in BT.601 where the view that is shown most has that."""
    if is_high_definition(edit.canvas.width, edit.canvas.height):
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

    def __init__(self, canvas: Canvas, box: Box | None = None, turns: tuple[str, ...] = ()):
        self._canvas = canvas
        self._box = box or (0, 0, canvas.width, canvas.height)
        self._turns = turns
        self._kind: tuple[object, ...] = ()
        self._graph = av.filter.Graph()

    def fit_rgb(self, picture: NDArray[np.uint8]) -> av.VideoFrame:
        return self.fit(av.VideoFrame.from_numpy_buffer(picture, "rgb24"))

    def fit(self, frame: av.VideoFrame) -> av.VideoFrame:
        kind = kind_of(frame)
        if kind != self._kind:
            self._kind, self._graph = kind, self._build(frame)
        self._graph.vpush(frame)
        return self._graph.vpull()

    def _build(self, frame: av.VideoFrame) -> av.filter.Graph:
        left, top, width, height = self._box
        stored = f"{height}:{width}" if "transpose" in self._turns else f"{width}:{height}"
        # To change the matrix, the scaler goes through RGB, and its fast way there darkens by several levels.
        is_direct = frame.format.is_rgb or frame.colorspace == self._canvas.matrix
        flags = "bicubic" if is_direct else "bicubic+accurate_rnd+full_chroma_int"
        steps: list[Step] = [
            ("scale", f"{stored}:flags={flags}:out_color_matrix={self._canvas.matrix}:out_range=tv"),
            ("format", "yuv420p"),
            *((turn, None) for turn in self._turns),
        ]
        if (width, height) != (self._canvas.width, self._canvas.height):
            steps.append(("pad", f"{self._canvas.width}:{self._canvas.height}:{left}:{top}"))
        return chain(frame, [*steps, ("setsar", "1")])
