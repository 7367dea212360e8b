"""Pictures of the things on the table, and of the hand that lifts them. Each differs in colour and name."""

import functools
import math
from collections.abc import Callable

from PIL import Image, ImageDraw

Pen = ImageDraw.ImageDraw

SIDE = 256
_SKIN, _SKIN_LINE = "#e9b48f", "#a86f4c"


def _apple(pen: Pen) -> None:
    pen.line((128, 80, 138, 22), "#5b3a1a", 12)
    pen.ellipse((138, 18, 208, 54), "#3f9b2f")
    pen.ellipse((22, 58, 166, 248), "#d01818")
    pen.ellipse((90, 58, 234, 248), "#d01818")
    pen.ellipse((52, 92, 84, 146), "#f47a6e")


def _banana(pen: Pen) -> None:
    angles = [math.radians(degrees) for degrees in range(-15, 126, 5)]
    outer = [(85 + 155 * math.cos(angle), 85 + 155 * math.sin(angle)) for angle in angles]
    thickness = [12 + 52 * math.sin(math.pi * index / (len(angles) - 1)) ** 0.6 for index in range(len(angles) - 1)]
    inner = [
        (85 + (155 - thick) * math.cos(angle), 85 + (155 - thick) * math.sin(angle))
        for angle, thick in zip(angles, thickness, strict=False)
    ]
    pen.polygon(outer + inner[::-1], "#f8d92a", "#b8920f", 4)
    pen.line([((a[0] + b[0]) / 2, (a[1] + b[1]) / 2) for a, b in zip(outer, inner, strict=False)], "#dcb516", 4)
    pen.line((230, 52, 220, 12), "#5d4a17", 16)
    pen.ellipse((0, 200, 18, 218), "#4a3510")


def _mug(pen: Pen) -> None:
    pen.ellipse((140, 88, 250, 208), outline="#1747b5", width=22)
    pen.rounded_rectangle((24, 60, 186, 248), 30, "#1f5fe0")
    pen.rectangle((24, 58, 186, 110), "#1f5fe0")
    pen.ellipse((24, 34, 186, 84), "#e8eefc", "#1747b5", 5)
    pen.ellipse((38, 48, 172, 80), "#4b2a12")
    pen.rounded_rectangle((42, 104, 56, 216), 7, "#7fa8f5")


def _bottle(pen: Pen) -> None:
    pen.rectangle((110, 14, 146, 100), "#157a2c")
    pen.rounded_rectangle((78, 76, 178, 200), 46, "#157a2c")
    pen.rounded_rectangle((78, 130, 178, 254), 12, "#157a2c")
    pen.rectangle((106, 2, 150, 24), "#d8c25a")
    pen.rectangle((78, 150, 178, 204), "#e3f1d8")
    pen.rounded_rectangle((92, 100, 102, 144), 5, "#79cf8a")


def _carrot(pen: Pen) -> None:
    for tip in ((186, 4), (226, 10), (250, 36), (250, 78)):
        pen.line((176, 82, *tip), "#2f9e37", 15)
    pen.polygon(((126, 72), (186, 132), (18, 250), (6, 238)), "#f47b14")
    pen.ellipse((116, 58, 200, 142), "#f47b14")
    for x, y in ((112, 108), (88, 140), (60, 180)):
        pen.line((x, y, x + 20, y + 20), "#b9530a", 4)


def _grapes(pen: Pen) -> None:
    pen.line((128, 60, 138, 6), "#5b3a1a", 10)
    pen.ellipse((138, 8, 214, 50), "#3f9b2f")
    for row, count in enumerate((4, 4, 3, 2, 1)):
        for column in range(count):
            x, y = 128 + 48 * (column - (count - 1) / 2) + 8 * (row == 1), 70 + 39 * row
            pen.ellipse((x - 28, y - 28, x + 28, y + 28), "#7426a3", "#44125f", 3)
            pen.ellipse((x - 16, y - 17, x - 4, y - 5), "#c99be6")


def _donut(pen: Pen) -> None:
    pen.ellipse((10, 40, 246, 250), "#d59a52")
    pen.ellipse((20, 42, 236, 226), "#fa7fb8")
    for index in range(22):
        angle, reach = 2.4 * index, 62 + 9 * (index % 4)
        x, y = 128 + reach * math.cos(angle), 134 + 0.82 * reach * math.sin(angle)
        colour = ("#ffffff", "#ffe14a", "#49c7f2")[index % 3]
        pen.line((x, y, x + 13 * math.cos(index), y + 13 * math.sin(index)), colour, 6)
    pen.ellipse((86, 100, 170, 168), "#d59a52")
    pen.ellipse((96, 114, 160, 168), (0, 0, 0, 0))


def _scissors(pen: Pen) -> None:
    for side in (-1, 1):
        blade = ((128 - side * 66, 4), (128 + side * 16, 120), (128 + side * 38, 182), (128 - side * 14, 136))
        pen.polygon(blade, "#b9bec6", "#4c5158", 3)
        pen.ellipse((128 + side * 50 - 42, 166, 128 + side * 50 + 42, 252), outline="#141414", width=17)
    pen.ellipse((120, 118, 136, 134), "#141414")


THINGS: dict[str, Callable[[Pen], None]] = {
    "red apple": _apple,
    "yellow banana": _banana,
    "blue mug": _mug,
    "green bottle": _bottle,
    "orange carrot": _carrot,
    "purple grapes": _grapes,
    "pink donut": _donut,
    "black scissors": _scissors,
}


@functools.cache
def picture(name: str) -> Image.Image:
    image = Image.new("RGBA", (SIDE, SIDE))
    THINGS[name](ImageDraw.Draw(image))
    return image


@functools.cache
def hand() -> Image.Image:
    """An open hand on a forearm that comes from below, twice as tall as wide. The thing lies in its upper half."""
    image = Image.new("RGBA", (SIDE, 2 * SIDE))
    pen = ImageDraw.Draw(image)
    pen.polygon(((92, 290), (164, 290), (196, 430), (110, 450)), _SKIN, _SKIN_LINE, 3)
    pen.polygon(((98, 400), (196, 380), (226, 500), (116, 510)), "#f4f4f0", "#9a9a94", 3)
    for root, tip in (((80, 286), (22, 222)), ((100, 262), (72, 196)), ((126, 256), (118, 186)),
                      ((150, 260), (166, 192)), ((170, 274), (218, 214))):  # fmt: skip
        for colour, width in ((_SKIN_LINE, 32), (_SKIN, 26)):
            pen.line((*root, *tip), colour, width)
            pen.ellipse((tip[0] - width / 2, tip[1] - width / 2, tip[0] + width / 2, tip[1] + width / 2), colour)
    pen.ellipse((68, 236, 188, 330), _SKIN)
    return image
