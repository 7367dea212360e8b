"""Ways to make a view worse beyond doubt. Their strengths were set before any scorer was tried on them."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Picture = NDArray[np.uint8]


def blur(picture: Picture, time: float, random: np.random.Generator) -> Picture:
    """Far out of focus: a Gaussian of 2% of the longer side."""
    return np.asarray(Image.fromarray(picture).filter(ImageFilter.GaussianBlur(0.02 * max(picture.shape))))


def darken(picture: Picture, time: float, random: np.random.Generator) -> Picture:
    """A tenth of the brightness, with a sensor's noise."""
    return _levels(0.1 * picture + 3 * random.standard_normal(picture.shape, np.float32))


def block(picture: Picture, time: float, random: np.random.Generator) -> Picture:
    """A grey card over the middle 70% of the width and of the height."""
    top, left = (round(0.15 * side) for side in picture.shape[:2])
    blocked = picture.copy()
    blocked[top:-top, left:-left] = 96
    return blocked


def shake(picture: Picture, time: float, random: np.random.Generator) -> Picture:
    """Each frame is thrown aside, by a deviation of 3% of each side."""
    return _shifted(picture, *random.normal(0, 0.03, 2))


def swing(picture: Picture, time: float, random: np.random.Generator) -> Picture:
    """A whip pan to and fro once a second, by a third of the width either way."""
    return _shifted(picture, 0, math.sin(2 * math.pi * time) / 3)


def flicker(picture: Picture, time: float, random: np.random.Generator) -> Picture:
    """Each frame is up to 30% brighter or darker."""
    return _levels(picture * np.float32(random.uniform(0.7, 1.3)))


def _shifted(picture: Picture, down: float, across: float) -> Picture:
    """The picture's mirror image fills what comes into view."""
    for axis, share in enumerate((down, across)):
        side = picture.shape[axis]
        places = (np.arange(side) + round(share * side)) % (2 * side)
        picture = picture.take(np.minimum(places, 2 * side - 1 - places), axis)
    return picture


def _levels(values: NDArray[np.floating]) -> Picture:
    return values.round().clip(0, 255).astype(np.uint8)


SPOILERS: dict[str, Callable[[Picture, float, np.random.Generator], Picture]] = {
    "blurred": blur,
    "darkened": darken,
    "blocked": block,
    "shaken": shake,
    "swung": swing,
    "flickering": flicker,
}
