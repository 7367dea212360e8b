"""Which frames of a clip a model sees, and in what shape."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from langview.records import Span, View

Fit = Literal["squash", "letterbox", "keep"]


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
