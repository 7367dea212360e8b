"""The frames of the finished video, or of a review that shows all views in a grid, from the original files.

A cut's frames stay in YUV, which loses least and costs least.
"""

import contextlib
import functools
import itertools
import unicodedata
from collections import Counter
from collections.abc import Callable, Generator, Iterator

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from langview.errors import InputError
from langview.io import Location
from langview.records import Footage, View
from langview.video.colours import BT601, BT709, is_hdr, is_high_definition, matrix_of
from langview.video.container import open_media
from langview.video.decoder import ContinuingDecoder, MissingFrame, Picture
from langview.video.filters import Filter, FilterGraph, RgbConverter
from langview.video.footage import Unreadable
from langview.video.frames import decode_stills, in_stretches, read_frames
from langview.video.geometry import Box, Geometry, fitted
from langview.video.reader import VideoReader
from langview.video.render.edit import Canvas, Edit, grid_for, in_files

MARK = (255, 200, 0)
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_SMALLEST_TILE = 12


class NoPicture(InputError):
    """A frame that a shot needs could not be decoded."""

    def __init__(self, view: View, time: float, reason: str) -> None:
        super().__init__(f"view {view.name} has no picture at {time:.2f} s: {reason}")
        self.view = view


def cut_frames(edit: Edit) -> Generator[av.VideoFrame, None, None]:
    """Yield every frame of the video. Each view is read in one pass, for all its shots."""
    canvas = edit.canvas
    black = Scaler(canvas).fit_rgb(np.zeros((canvas.height, canvas.width, 3), np.uint8))
    readers: dict[str, Iterator[av.VideoFrame]] = {}
    last_shots = {shot.view.name: shot for shot in edit.shots}
    done = 0
    for shot in edit.shots:
        name = shot.view.name
        if name not in readers:
            readers[name] = _view_frames(edit, shot.view)
        yield from itertools.repeat(black, shot.first - done)
        yield from itertools.islice(readers[name], shot.stop - shot.first)
        done = shot.stop
        if shot is last_shots[name]:
            del readers[name]
    yield from itertools.repeat(black, canvas.frames - done)


def _view_frames(edit: Edit, view: View) -> Iterator[av.VideoFrame]:
    canvas = edit.canvas
    shots = [shot for shot in edit.shots if shot.view.name == view.name]
    times = np.concatenate([canvas.sampled_times(view, shot.first, shot.stop) for shot in shots])
    files, seconds = in_files(view, times)
    for index, file in enumerate(view.files):
        if not (inside := files == index).any():
            continue
        frames = _file_frames(view, file, seconds[inside], canvas)
        for time, frame in zip(times[inside], frames, strict=False):
            if isinstance(frame, MissingFrame):
                raise NoPicture(view, time, frame.reason)
            yield frame


def _file_frames(
    view: View, file: Footage, seconds: NDArray[np.float64], canvas: Canvas
) -> Iterator[av.VideoFrame | MissingFrame]:
    for part, within in in_stretches(file, seconds):
        if file.is_stills:
            box = fitted((view.width, view.height), canvas.width, canvas.height)
            scaler = Scaler(canvas, box)
            for picture in decode_stills(file, view.fps, within, box[2:]):
                yield picture if isinstance(picture, MissingFrame) else scaler.fit_rgb(picture)
        else:
            with contextlib.closing(ContinuingDecoder()) as decoder:
                yield from decoder.frames(Location.of(file.uri), part, within, functools.partial(_fitting, canvas))


def _fitting(canvas: Canvas, geometry: Geometry) -> Callable[[av.VideoFrame], av.VideoFrame]:
    box = fitted(geometry.shown, canvas.width, canvas.height)
    stored, converter, from_rgb = (
        Scaler(canvas, box, geometry.turns),
        RgbConverter(box[2:], geometry.turns),
        Scaler(canvas, box),
    )
    return lambda frame: from_rgb.fit_rgb(converter.convert(frame)) if is_hdr(frame) else stored.fit(frame)


def matrix_for(edit: Edit) -> int:
    """Give BT.709, but leave standard definition in BT.601 where the view that is shown most has that."""
    if is_high_definition(edit.canvas.width, edit.canvas.height):
        return BT709
    shown: Counter[Footage] = Counter()
    for shot in edit.shots:
        shown[shot.view.files[0]] += shot.stop - shot.first
    ((file, _),) = shown.most_common(1)
    if not file.is_stills:
        with contextlib.suppress(Unreadable), open_media(Location.of(file.uri)) as media:
            return BT601 if matrix_of(VideoReader(media, threads=1).first_frame) == BT601 else BT709
    return BT709


class Scaler:
    """Turns, scales and letterboxes frames."""

    def __init__(self, canvas: Canvas, box: Box | None = None, turns: tuple[str, ...] = ()):
        self._canvas = canvas
        self._box = box or (0, 0, canvas.width, canvas.height)
        self._turns = turns
        self._graph = FilterGraph()

    def fit_rgb(self, picture: NDArray[np.uint8]) -> av.VideoFrame:
        return self.fit(av.VideoFrame.from_numpy_buffer(picture, "rgb24"))

    def fit(self, frame: av.VideoFrame) -> av.VideoFrame:
        return self._graph.apply(frame, self._filters(frame))

    def _filters(self, frame: av.VideoFrame) -> list[Filter]:
        left, top, width, height = self._box
        stored = f"{height}:{width}" if "transpose" in self._turns else f"{width}:{height}"
        # To change the matrix, the scaler goes through RGB, and its fast way there darkens by several levels.
        is_direct = frame.format.is_rgb or frame.colorspace == self._canvas.matrix
        flags = "bicubic" if is_direct else "bicubic+accurate_rnd+full_chroma_int"
        filters: list[Filter] = [
            ("scale", f"{stored}:flags={flags}:out_color_matrix={self._canvas.matrix}:out_range=tv"),
            ("format", "yuv420p"),
            *((turn, None) for turn in self._turns),
        ]
        if (width, height) != (self._canvas.width, self._canvas.height):
            filters.append(("pad", f"{self._canvas.width}:{self._canvas.height}:{left}:{top}"))
        return [*filters, ("setsar", "1")]


def review_frames(edit: Edit) -> Generator[av.VideoFrame, None, None]:
    canvas, views = edit.canvas, edit.take.views
    columns, rows = grid_for(len(views))
    width, height = canvas.width // columns // 2 * 2, canvas.height // rows // 2 * 2
    if min(width, height) < _SMALLEST_TILE:
        raise InputError(f"{canvas.width}x{canvas.height} is too small for a review of {len(views)} views.")
    grid = np.zeros((canvas.height, canvas.width, 3), np.uint8)
    tiles = []
    for index, view in enumerate(views):
        top, left = index // columns * height, index % columns * width
        tiles.append(_Tile(view, grid[top : top + height, left : left + width], canvas))
    chosen = np.full(canvas.frames, -1)
    for shot in edit.shots:
        chosen[shot.first : shot.stop] = [view.name for view in views].index(shot.view.name)
    scaler = Scaler(canvas)
    for frame in range(canvas.frames):
        for index, tile in enumerate(tiles):
            tile.draw(canvas.seconds(frame), is_chosen=index == chosen[frame])
        yield scaler.fit_rgb(grid)


class _Tile:
    """One view's part of the grid: its picture, a border and its name."""

    def __init__(self, view: View, pixels: NDArray[np.uint8], canvas: Canvas) -> None:
        self._view, self._pixels = view, pixels
        self._is_marked = False
        height, width, _ = pixels.shape
        border = max(2, min(width, height) // 100 * 2)
        inner = pixels[border:-border, border:-border]
        left, top, wide, high = fitted((view.width, view.height), inner.shape[1], inner.shape[0])
        self._inner, self._picture = inner, inner[top : top + high, left : left + wide]
        times = canvas.sampled_times(view, 0, canvas.frames).tolist()
        self._pictures: Iterator[Picture] = read_frames(view, times, (wide, high))
        size = max(8, height // 16)
        self._names = {
            marked: _lettering(view.name, size, marked)[: inner.shape[0], : inner.shape[1]] for marked in (False, True)
        }

    def draw(self, time: float, is_chosen: bool) -> None:
        picture = next(self._pictures)
        if is_chosen and isinstance(picture, MissingFrame):
            raise NoPicture(self._view, time, picture.reason)
        if is_chosen != self._is_marked:
            self._is_marked = is_chosen
            self._pixels[:] = MARK if is_chosen else _BLACK
            self._inner[:] = 0
        self._picture[:] = 0 if isinstance(picture, MissingFrame) else picture
        name = self._names[is_chosen]
        self._inner[: name.shape[0], : name.shape[1]] = name


def _lettering(text: str, size: int, is_marked: bool) -> NDArray[np.uint8]:
    # Pillow's own font, the only one that is sure to be there, has few accented letters.
    text = "".join(sign for sign in unicodedata.normalize("NFKD", text) if not unicodedata.combining(sign))
    text = " ".join(text.split())
    font, margin = ImageFont.load_default(size), size // 4
    image = Image.new(
        "RGB", (round(font.getlength(text)) + 2 * margin, size + 2 * margin), MARK if is_marked else _BLACK
    )
    ImageDraw.Draw(image).text((margin, margin // 2), text, _BLACK if is_marked else _WHITE, font)
    return np.asarray(image)
