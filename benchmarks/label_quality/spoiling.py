"""Ways to make a view worse beyond doubt. Their strengths were set before any scorer was tried on them."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

Picture = NDArray[np.uint8]


def blur(picture: Picture) -> Picture:
    """Far out of focus: a Gaussian of 2% of the longer side."""
    return np.asarray(Image.fromarray(picture).filter(ImageFilter.GaussianBlur(0.02 * max(picture.shape))))


def darken(picture: Picture) -> Picture:
    """A tenth of the brightness, with a sensor's noise."""
    noise = np.random.default_rng(0).normal(0, 3, picture.shape)
    return (0.1 * picture + noise).round().clip(0, 255).astype(np.uint8)


def block(picture: Picture) -> Picture:
    """A grey card over the middle 70% of the width and of the height."""
    top, left = (round(0.15 * side) for side in picture.shape[:2])
    blocked = picture.copy()
    blocked[top:-top, left:-left] = 96
    return blocked


SPOILERS: dict[str, Callable[[Picture], Picture]] = {"blurred": blur, "darkened": darken, "blocked": block}
