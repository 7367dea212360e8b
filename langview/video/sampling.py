"""Which frames of a clip a model sees and in what shape, and decoding those of many clips in one pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from langview.records import Fit, Span, View

if TYPE_CHECKING:
    from langview.video.decoder import Decoder, MissingFrame


@dataclass(frozen=True)
class FrameSpec:
    count: int
    size: int
    fit: Fit = "squash"
    """`squash` and `letterbox` give a square of `size`. `keep` gives the view's shape with that longer side."""

    def times(self, span: Span) -> list[float]:
        """Give the middles of `count` equal parts of a clip. A clip of no length repeats one time."""
        start, end = span
        return [start + (end - start) * (index + 0.5) / self.count for index in range(self.count)]

    def sees(self, view: View, span: Span) -> bool:
        """Say whether the view was recording from the clip's first sampled time to its last."""
        times = self.times(span)
        return view.covers(times[0], times[-1])

    def picture_shape(self, view: View) -> tuple[int, int]:
        """Give the width and height to decode at, before any bars are added."""
        if self.fit == "squash":
            return self.size, self.size
        scale = self.size / max(view.width, view.height)
        return max(2, 2 * round(view.width * scale / 2)), max(2, 2 * round(view.height * scale / 2))

    def fitted(self, picture: NDArray[np.uint8], view: View) -> NDArray[np.uint8]:
        """Bring a decoded picture of any size to the shape that the model sees."""
        width, height = self.picture_shape(view)
        if self.fit == "letterbox":
            width, height = min(width, self.size), min(height, self.size)
        if picture.shape[:2] != (height, width):
            from PIL import Image

            picture = np.asarray(Image.fromarray(picture).resize((width, height), Image.Resampling.BICUBIC))
        if self.fit != "letterbox":
            return picture
        square = np.zeros((self.size, self.size, 3), np.uint8)
        top, left = (self.size - height) // 2, (self.size - width) // 2
        square[top : top + height, left : left + width] = picture
        return square


def clip_frames(
    view: View, spans: Sequence[Span], specs: Sequence[FrameSpec], decoder: "str | Decoder" = "auto"
) -> "list[list[NDArray[np.uint8] | MissingFrame]]":
    """Give, for each spec and each span, an array of frames x height x width x RGB.

    A clip that lacks any of its frames is missing as a whole. A spec's arrays lie in order in one block of memory.
    """
    # PyAV would add a tenth to the time of `status`, which needs only FrameSpec.
    from langview.video.decoder import MissingFrame
    from langview.video.frames import read_frames

    uses: dict[float, list[tuple[int, int, int]]] = {}
    for which, spec in enumerate(specs):
        for clip, span in enumerate(spans):
            for position, time in enumerate(spec.times(span)):
                uses.setdefault(time, []).append((which, clip, position))
    shapes = [spec.picture_shape(view) for spec in specs]
    largest = max(width for width, _ in shapes), max(height for _, height in shapes)

    clips: dict[tuple[int, int], NDArray[np.uint8] | MissingFrame] = {}
    blocks: dict[int, NDArray[np.uint8]] = {}
    times = sorted(uses)
    for time, picture in zip(times, read_frames(view, times, largest, decoder), strict=True):
        fitted: dict[int, NDArray[np.uint8]] = {}
        for which, clip, position in uses[time]:
            frames = clips.get((which, clip))
            if isinstance(frames, MissingFrame):
                continue
            if isinstance(picture, MissingFrame):
                clips[which, clip] = picture
                continue
            if which not in fitted:
                fitted[which] = specs[which].fitted(picture, view)
            if which not in blocks:
                blocks[which] = np.empty((len(spans), specs[which].count, *fitted[which].shape), np.uint8)
            if frames is None:
                frames = clips[which, clip] = blocks[which][clip]
            frames[position] = fitted[which]
    return [[clips[which, clip] for clip in range(len(spans))] for which in range(len(specs))]
