"""How a stored picture becomes the one that a player shows, and where that lies in a frame of another shape.

FFmpeg reads the clean aperture, the part that a container says to show, but PyAV does not hand it over.
"""

import itertools
import math
import struct
from dataclasses import dataclass
from fractions import Fraction
from typing import TypeAlias

import av

from langview.records import is_same_shape
from langview.video.container import SEGMENT, Media, Read, boxes, elements, sample_descriptions

Size: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[int, int, int, int]
"""Left, top, width and height."""

Crop: TypeAlias = tuple[int, int, int, int]
"""The pixels to take off the left, the top, the right and the bottom."""

NO_CROP: Crop = (0, 0, 0, 0)
_VIDEO_OF_EACH_TRACK = (SEGMENT, 0x1654AE6B, 0xAE, 0xE0)
_PIXEL_CROPS = (0x54CC, 0x54BB, 0x54DD, 0x54AA)
_SAMPLE_ENTRY_BYTES = 86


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


def read_crop(media: Media, stream: av.VideoStream, width: int, height: int) -> Crop:
    """Give the crop for frames of a size. One that does not fit in them is ignored, as FFmpeg ignores it."""
    kind, whole = media.container.format.name, range(media.size)
    crop = NO_CROP
    if media.is_quicktime:
        crop = _quicktime(media.read_bytes, whole, stream.id, width, height)
    elif "matroska" in kind:
        crop = _matroska(media.read_bytes, whole, media.container.streams.video.index(stream))
    left, top, right, bottom = crop
    return crop if min(crop) >= 0 and left + right < width and top + bottom < height else NO_CROP


def _quicktime(read: Read, whole: range, track_id: int, width: int, height: int) -> Crop:
    for number, entries in sample_descriptions(read, whole):
        if number == track_id:
            first = entries.start
            extensions = range(first + _SAMPLE_ENTRY_BYTES, first + int.from_bytes(read(first, first + 4)))
            for box in boxes(read, extensions, b"clap"):
                return _around_the_middle(read(box.start, box.start + 32), width, height)
    return NO_CROP


def _around_the_middle(clap: bytes, width: int, height: int) -> Crop:
    """The box has four fractions: a width and a height, and how far their middle lies from the picture's."""
    numbers = struct.unpack(">8i", clap.ljust(32, b"\0"))
    if not all(numbers[1:4:2]):
        return NO_CROP
    wide, high, across, down = (above / (below or 1) for above, below in zip(numbers[::2], numbers[1::2], strict=True))
    left, top = int((width - wide) / 2 + across), int((height - high) / 2 + down)
    return left, top, width - left - round(wide), height - top - round(high)


def _matroska(read: Read, whole: range, nth: int) -> Crop:
    video = next(itertools.islice(elements(read, whole, *_VIDEO_OF_EACH_TRACK), nth, None), range(0))
    places = (next(elements(read, video, name), range(0))[:8] for name in _PIXEL_CROPS)
    left, top, right, bottom = (int.from_bytes(read(place.start, place.stop)) for place in places)
    return left, top, right, bottom
