"""Sparing the encoder the windows in which a fixed camera shows nothing new."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from langview.inference.stage import Answer, Model, Request

_BLOCK = 4
_NOISE_LEVELS = 8
"""Of 255: how far compression moves the mean of a block in a picture that stands still."""


class Unrepeating:
    """Asks a model about the first of each group of requests whose frames look the same in every small block."""

    def __init__(self, load: Callable[[], Model]) -> None:
        self._model = load()

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        firsts = first_alike([request.frames for request in requests])
        distinct = sorted(set(firsts))
        answers = dict(zip(distinct, self._model.answer([requests[at] for at in distinct]), strict=True))
        return [answers[first] for first in firsts]


def first_alike(clips: Sequence[NDArray[np.uint8]]) -> list[int]:
    """Give each clip the first that looks like it. Only such firsts are compared with, so no slow drift is missed."""
    known: dict[int, NDArray[np.int16]] = {}
    firsts = []
    for at, frames in enumerate(clips):
        blocks = _block_sums(frames)
        alike = (first for first in known if np.abs(known[first] - blocks).max() <= _NOISE_LEVELS * _BLOCK**2)
        firsts.append(next(alike, at))
        known.setdefault(firsts[-1], blocks)
    return firsts


def _block_sums(frames: NDArray[np.uint8]) -> NDArray[np.int16]:
    sums: NDArray[np.int16] = frames.astype(np.int16)
    for axis in (1, 2):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], _BLOCK), axis, np.int16)
    return sums
