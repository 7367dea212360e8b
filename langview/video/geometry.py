"""How a stored picture becomes the one that a player shows, and where that lies in a frame of another shape."""

import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import av

from langview.records import is_same_shape
from langview.video.aperture import Crop, read_crop
from langview.video.container import Media

Size: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[int, int, int, int]
"""Left, top, width and height."""


@dataclass(frozen=True)
class Geometry:
    stored: Size
    crop: Crop
    pixel_aspect: Fraction
    turns: tuple[str, ...]
    """The FFmpeg filters that set the picture upright."""

    @classmethod
    def of(cls, media: Media, stream: av.VideoStream, frame: av.VideoFrame) -> "Geometry":
        crop = read_crop(media, stream, frame.width, frame.height)
        return cls((frame.width, frame.height), crop, stream.sample_aspect_ratio or Fraction(1), _turns(frame))

    @property
    def aperture(self) -> Box:
        left, top, right, bottom = self.crop
        return left, top, self.stored[0] - left - right, self.stored[1] - top - bottom

    @property
    def shown(self) -> Size:
        """The upright width and height, in square pixels."""
        _, _, width, height = self.aperture
        width = max(1, round(width * self.pixel_aspect))
        return (height, width) if "transpose" in self.turns else (width, height)


def _turns(frame: av.VideoFrame) -> tuple[str, ...]:
    """The matrix is read whole: its angle hides a mirror."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return ()
    a, b, _, c, d, *_ = struct.unpack("=9i", bytes(matrix))
    # A stored point (x, y) is shown at (ax + cy, bx + dy).
    if abs(b) > abs(a):
        return ("transpose", *["hflip"] * (c < 0), *["vflip"] * (b < 0))
    return (*["hflip"] * (a < 0), *["vflip"] * (d < 0))


def fitted(picture: Size, width: int, height: int) -> Box:
    """Give the place of a whole picture in the middle of a frame.

    All four numbers are even: colour is stored per two pixels, so an odd edge would bleed into the bars.
    """
    scale = min(width / picture[0], height / picture[1])
    wide, high = (max(2, 2 * round(side * scale / 2)) for side in picture)
    return (width - wide) // 4 * 2, (height - high) // 4 * 2, wide, high


def within_view(picture: Size, view: Size, shape: Size) -> Box:
    """Give a picture's place in a frame of `shape` that stands for the whole view, and may squash it."""
    if is_same_shape(picture, view):
        return 0, 0, *shape
    wider = picture[0] * view[1] / (picture[1] * view[0])
    wide, high = math.ceil(shape[0] * min(wider, 1)), math.ceil(shape[1] / max(wider, 1))
    return (shape[0] - wide) // 2, (shape[1] - high) // 2, wide, high
