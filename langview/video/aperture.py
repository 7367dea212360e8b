"""The clean aperture: the part of the stored picture that a container says to show.

FFmpeg reads it and leaves the cropping to the program, but PyAV does not hand it over.
"""

import itertools
import struct
from typing import TypeAlias

import av

from langview.video.container import Media
from langview.video.structure import SEGMENT, Read, boxes, elements, sample_descriptions

Crop: TypeAlias = tuple[int, int, int, int]
"""The pixels to take off the left, the top, the right and the bottom."""

NO_CROP: Crop = (0, 0, 0, 0)
_VIDEO_OF_EACH_TRACK = (SEGMENT, 0x1654AE6B, 0xAE, 0xE0)
_PIXEL_CROPS = (0x54CC, 0x54BB, 0x54DD, 0x54AA)
_SAMPLE_ENTRY_BYTES = 86


def read_crop(media: Media, stream: av.VideoStream, width: int, height: int) -> Crop:
    """Give the crop for frames of a size. One that does not fit in them is ignored, as FFmpeg ignores it."""
    kind, whole = media.container.format.name, range(media.size)
    crop = NO_CROP
    if "mov" in kind:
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
