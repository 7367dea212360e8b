"""What every decoder gives, and the one that reads any file."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import av
import numpy as np
from numpy.typing import NDArray

from langview.media.container import Unreadable, open_media
from langview.media.pictures import Painter
from langview.media.playhead import Playhead
from langview.storage import Location


@dataclass(frozen=True)
class MissingFrame:
    """Stands where a view has no picture. No frame is ever invented."""

    reason: str


Picture: TypeAlias = NDArray[np.uint8] | MissingFrame
Decoder: TypeAlias = Callable[[Location, Sequence[float], tuple[int, int]], Iterator[Picture]]
"""Gives one picture of a width and height for each ascending time, in seconds from the file's first frame."""


def decode_with_pyav(location: Location, times: Sequence[float], shape: tuple[int, int]) -> Iterator[Picture]:
    done = 0
    try:
        with open_media(location) as media:
            playhead = Playhead(media)
            painter = Painter(shape, playhead.turns)
            shown: av.VideoFrame | str = ""
            picture: Picture = MissingFrame("")
            for time in times:
                frame = playhead.frame_at(time)
                if isinstance(frame, str):
                    picture = MissingFrame(f"{location.name}: {frame}.")
                elif frame is not shown:
                    picture = painter.paint(frame)
                shown = frame
                yield picture
                done += 1
    except (Unreadable, av.FFmpegError) as error:
        yield from [MissingFrame(f"{location.name}: {error}.")] * (len(times) - done)
