"""What every decoder gives, and the one that reads any file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import av
import numpy as np
from numpy.typing import NDArray

from langview.io import Location
from langview.video.container import Unreadable, open_media
from langview.video.geometry import Geometry, Size, within_view
from langview.video.pictures import Painter
from langview.video.playhead import Playhead


@dataclass(frozen=True)
class MissingFrame:
    """Stands where a view has no picture. No frame is ever invented."""

    reason: str


@dataclass(frozen=True)
class Request:
    """What to decode from one file."""

    location: Location
    times: Sequence[float]
    """Ascending, in seconds from the first frame."""
    shape: Size
    """The width and height of each picture."""
    view: Size
    """The upright size for which `shape` stands. A picture of other proportions gets bars."""
    part: range | None = None
    """The bytes to read as if they were the file, where its clock starts again."""


Picture: TypeAlias = NDArray[np.uint8] | MissingFrame
Decoder: TypeAlias = Callable[[Request], Iterator[Picture]]
"""Gives one picture for each time."""


def decode_with_pyav(request: Request) -> Iterator[Picture]:
    done, name = 0, request.location.name
    try:
        with open_media(request.location, request.part) as media:
            playhead = Playhead(media)
            paint, geometry = _painting(playhead.geometry, request), playhead.geometry
            shown: av.VideoFrame | str = ""
            picture: Picture = MissingFrame("")
            for time in request.times:
                frame = playhead.frame_at(time)
                if playhead.geometry is not geometry:
                    paint, geometry = _painting(playhead.geometry, request), playhead.geometry
                if isinstance(frame, str):
                    picture = MissingFrame(f"{name}: {frame}.")
                elif frame is not shown:
                    picture = paint(frame)
                shown = frame
                yield picture
                done += 1
    except (Unreadable, av.FFmpegError) as error:
        yield from [MissingFrame(f"{name}: {error}.")] * (len(request.times) - done)


def _painting(geometry: Geometry, request: Request) -> Callable[[av.VideoFrame], NDArray[np.uint8]]:
    left, top, width, height = within_view(geometry.shown, request.view, request.shape)
    painter = Painter((width, height), geometry.turns)
    if (width, height) == request.shape:
        return painter.paint
    bars = (top, request.shape[1] - top - height), (left, request.shape[0] - left - width), (0, 0)
    return lambda frame: np.pad(painter.paint(frame), bars)
