"""The frames of a review: all views in a grid, with the chosen one marked."""

import unicodedata
from collections.abc import Generator, Iterator

import av
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from langview.errors import InputError
from langview.records import View
from langview.video.decoder import MissingFrame, Picture
from langview.video.frames import read_frames
from langview.video.geometry import fitted
from langview.video.render_edit import Canvas, Edit, grid_for
from langview.video.render_fit import Fitter
from langview.video.render_views import NoPicture

MARK = (255, 200, 0)
_BLACK, _WHITE = (0, 0, 0), (255, 255, 255)
_SMALLEST_TILE = 12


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
    fitter = Fitter(canvas)
    for frame in range(canvas.frames):
        for index, tile in enumerate(tiles):
            tile.draw(canvas.seconds(frame), is_chosen=index == chosen[frame])
        yield fitter.fit_rgb(grid)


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
