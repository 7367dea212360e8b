"""All views of a clip side by side in one video. The page cuts each frame apart again, so no view can lag."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.config.outputs import ReviewSettings
from langview.records import Span, View
from langview.serving import videos
from langview.video.decoder import MissingFrame
from langview.video.render.edit import grid_for
from langview.video.sampling import FrameSpec

_MOST_FRAMES = 300
"""A longer clip plays whole, at a lower rate."""
_MOST_SQUARES = 4
_BLOCK = 16
"""Tiles start on the codec's blocks, so that one does not smear into the next."""


@dataclass
class Tile:
    left: int
    top: int
    width: int
    height: int
    frames: int = 0
    """How many of the video's frames the view has a picture for. In the others it is black."""
    lack: str | None = None
    """Why the first missing picture is missing."""


@dataclass(frozen=True)
class Mosaic:
    timing: videos.Timing
    tiles: list[Tile]
    video: bytes


def timing(views: Sequence[View], clip: Span, min_seconds: float) -> videos.Timing:
    """Show all of the clip that any view recorded. Lengthen a short one only with what all its views recorded."""
    around = [span for view in views for span in view.spans if span[0] <= clip[1] and clip[0] <= span[1]] or [clip]
    starts, ends = zip(*around, strict=True)
    clip = max(clip[0], min(starts)), min(clip[1], max(ends))
    covered = min(clip[0], max(starts)), max(clip[1], min(ends))
    start, end = videos.shown_span(clip, covered, min_seconds, math.inf)
    fastest = min(videos.MAX_RATE, round(max(view.fps for view in views)))
    rate = max(1, min(fastest, int(_MOST_FRAMES / max(end - start, 1))))
    return videos.Timing(start, rate, max(1, int((end - start) * rate + 1e-6)))


def lay_out(views: Sequence[View], size: int) -> tuple[list[Tile], tuple[int, int]]:
    """Give each view's place in the video, in its own shape, and the video's width and height."""

    def shapes(scale: float) -> list[tuple[int, int]]:
        sides = (round(scale * min(size, max(view.width, view.height))) for view in views)
        return [FrameSpec(1, side, "keep").picture_shape(view) for view, side in zip(views, sides, strict=True)]

    area = sum(width * height for width, height in shapes(1))
    columns, _ = grid_for(len(views))
    tiles, left, top, wide, high = [], 0, 0, 0, 0
    for index, (width, height) in enumerate(shapes(min(1, size * math.sqrt(_MOST_SQUARES / area)))):
        if index % columns == 0:
            left, top = 0, high
        tiles.append(Tile(left, top, width, height))
        left += _BLOCK * math.ceil(width / _BLOCK)
        wide, high = max(wide, left), max(high, top + _BLOCK * math.ceil(height / _BLOCK))
    return tiles, (wide, high)


def encode(
    views: Sequence[View], clip: Span, settings: ReviewSettings, container: str, decoder: str, pool: Executor
) -> Mosaic:
    """Decode the views side by side in `pool`. Shutting that down ends the work at the next frame."""
    when = timing(views, clip, settings.min_seconds)
    tiles, shape = lay_out(views, settings.size)
    readers = [
        videos.pictures(view, when, (tile.width, tile.height), decoder) for view, tile in zip(views, tiles, strict=True)
    ]

    def frames() -> Iterator[NDArray[np.uint8]]:
        for _ in range(when.frames):
            frame = np.zeros((shape[1], shape[0], 3), np.uint8)
            for tile, picture in zip(tiles, pool.map(next, readers), strict=True):
                if isinstance(picture, MissingFrame):
                    tile.lack = tile.lack or picture.reason
                else:
                    tile.frames += 1
                    frame[tile.top : tile.top + tile.height, tile.left : tile.left + tile.width] = picture
            yield frame

    return Mosaic(when, tiles, videos.encode_pictures(frames(), shape, when.rate, container, quick=True))
