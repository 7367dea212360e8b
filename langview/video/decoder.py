"""What every decoder gives, and the two that read any file and any folder of numbered pictures."""

import contextlib
import functools
import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from langview.io import Location
from langview.parallel import thread_map
from langview.records import Footage, Numbering
from langview.video.container import open_media
from langview.video.filters import RgbConverter
from langview.video.footage import Unreadable, as_unreadable, numbered_frames
from langview.video.frame_folder import LISTED, PICTURE_FORMATS, by_index
from langview.video.geometry import Geometry, Size, within_view
from langview.video.reader import SLACK_SECONDS, VideoReader

T = TypeVar("T")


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
    with contextlib.closing(ContinuingDecoder()) as decoder:
        yield from decoder(request)


class ContinuingDecoder:
    """PyAV with the last file kept open, so that a request for later times of that file goes on from there."""

    def __init__(self) -> None:
        self._open = contextlib.ExitStack()
        self._left_off: tuple[tuple[Location, range | None], float, VideoReader] | None = None
        self._to_rgb = functools.lru_cache(maxsize=1)(_to_rgb)

    def __call__(self, request: Request) -> Iterator[Picture]:
        def converter_for(geometry: Geometry) -> Callable[[av.VideoFrame], NDArray[np.uint8]]:
            return self._to_rgb(geometry, request.view, request.shape)

        return self.frames(request.location, request.part, request.times, converter_for)

    def frames(
        self,
        location: Location,
        part: range | None,
        times: Sequence[float],
        converter_for: Callable[[Geometry], Callable[[av.VideoFrame], T]],
    ) -> Iterator[T | MissingFrame]:
        """Yield the frame at each ascending time, converted once however many times fall on it."""
        done = 0
        try:
            reader = self._reader(location, part, times[0] if times else 0.0)
            convert, geometry = converter_for(reader.geometry), reader.geometry
            shown: av.VideoFrame | str = ""
            picture: T | MissingFrame = MissingFrame("")
            for time in times:
                frame = reader.frame_at(time)
                if reader.geometry is not geometry:
                    convert, geometry = converter_for(reader.geometry), reader.geometry
                if isinstance(frame, str):
                    picture = MissingFrame(f"{location.name}: {frame}.")
                elif frame is not shown:
                    picture = convert(frame)
                shown = frame
                yield picture
                done += 1
            self._left_off = (location, part), max(times, default=0.0), reader
        except (Unreadable, av.FFmpegError) as error:
            yield from [MissingFrame(f"{location.name}: {error}.")] * (len(times) - done)

    def close(self) -> None:
        self._left_off = None
        self._to_rgb.cache_clear()
        self._open.close()

    def _reader(self, location: Location, part: range | None, first: float) -> VideoReader:
        """A reader that fails is never left to go on from."""
        left_off, self._left_off = self._left_off, None
        if left_off and left_off[0] == (location, part) and left_off[1] <= first:
            return left_off[2]
        self.close()
        return VideoReader(self._open.enter_context(open_media(location, part)))


def _to_rgb(geometry: Geometry, view: Size, shape: Size) -> Callable[[av.VideoFrame], NDArray[np.uint8]]:
    left, top, width, height = within_view(geometry.shown, view, shape)
    converter = RgbConverter((width, height), geometry.turns)
    if (width, height) == shape:
        return converter.convert
    bars = (top, shape[1] - top - height), (left, shape[0] - left - width), (0, 0)
    return lambda frame: np.pad(converter.convert(frame), bars)


def read_picture(location: Location, shape: tuple[int, int] | None = None) -> Image.Image:
    """Read one picture as RGB, at a width and height if one is given. Raises Unreadable."""
    with as_unreadable(location):
        return decode_picture(location.read_bytes(), shape)


def decode_picture(data: bytes, shape: tuple[int, int] | None = None) -> Image.Image:
    """Raises Unreadable."""
    try:
        with Image.open(io.BytesIO(data), formats=PICTURE_FORMATS) as image:
            image.draft("RGB", shape)  # a JPEG decodes several times faster at a fraction of its size
            upright = ImageOps.exif_transpose(image)
            if upright.mode.startswith("I"):  # 16 bits of grey, which `convert` would clip to white
                upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
            return upright.convert("RGB").resize(shape or upright.size, Image.Resampling.BICUBIC)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise Unreadable("the frame is damaged") from error


def decode_folder(footage: Footage, fps: float, times: Sequence[float], shape: tuple[int, int]) -> Iterator[Picture]:
    folder, numbering = Location.of(footage.uri), footage.numbering or Numbering()

    def name(index: int) -> str:
        if footage.frame_names and footage.frame_names != LISTED and numbering.step:
            return footage.frame_names % (numbering.first + index * numbering.step)
        return _listed_frames(folder, numbering, footage.fingerprint).get(index, f"frame {index}")

    def read(time: float) -> Picture:
        file = ""
        try:
            file = name(math.floor((time + SLACK_SECONDS) * fps))
            return np.array(read_picture(folder / file, shape))
        except Unreadable as error:
            return MissingFrame(f"{folder.name}/{file}: {error}.")

    return thread_map(read, times, 1 if folder.is_local else 8)


@functools.lru_cache(maxsize=64)
def _listed_frames(folder: Location, numbering: Numbering, _fingerprint: str) -> dict[int, str]:
    return by_index(numbered_frames(folder), numbering)
