"""The `motion` engine: how much moves within a view, once the camera's own motion, flicker and noise are taken out.

Lengths are in widths of the picture, and brightness in levels of 255.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from langview.config.captioners import CaptionerSettings
from langview.inference.stage import Answer, ReplicaResources, Request
from langview.models.captioners.engines import Engine
from langview.runtime.hardware import Hardware

Pictures: TypeAlias = NDArray[np.float32]

_STILL = 0.05
"""Less change than this is none. It keeps the logarithm finite, and still views tied."""
_PEAKS = 4
_SLACK_PIXELS = 0.25
_NOISE_DEVIATIONS = 2.0
_STEADY_SHAKE, _STEADY_SPEED, _STEADY_FLICKER = 0.015, 0.5, 0.02
"""A worn camera at work stays under these. Each doubling beyond one costs `_PENALTY`."""
_STEADY_CHANGE = 12.0
"""Likewise. With more, the picture changes as a whole: the wearer walks, or turns too fast for frames to be aligned."""
_PENALTY = 2.0


class MotionEngine(Engine):
    @classmethod
    def resources(cls, captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources:
        return ReplicaResources(in_decoder=True)

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        return [dict.fromkeys(each.queries, measure(each.frames, each.seconds).score) for each in requests]


@dataclass(frozen=True)
class Motion:
    change: float = 0.0
    """The mean difference between frames a third of the clip apart, once they are aligned and equally lit."""
    shake: float = 0.0
    """How far the camera usually goes back on itself from one frame to the next."""
    speed: float = 0.0
    """How far it usually moves in a second."""
    flicker: float = 0.0
    """How far the logarithm of the brightness usually goes back on itself."""

    @property
    def score(self) -> float:
        excesses = self.shake / _STEADY_SHAKE, self.speed / _STEADY_SPEED, self.flicker / _STEADY_FLICKER
        return math.log(self.change + _STILL) - _PENALTY * math.log2(max(1.0, self.change / _STEADY_CHANGE, *excesses))


def measure(frames: NDArray[np.uint8], seconds: float) -> Motion:
    """Measure a clip of that length from its evenly spaced frames: frames x height x width x RGB."""
    grey = frames.astype(np.float32) @ np.array([0.299, 0.587, 0.114], np.float32)
    grey = grey[np.r_[True, np.diff(grey, axis=0).any(axis=(1, 2))]]  # a slow camera repeats its frames
    if len(grey) < 2:
        return Motion()
    shifts = _shifts(grey)
    path = np.cumsum(np.r_[np.zeros((1, 2)), shifts], axis=0)
    lag = max(1, len(grey) // 3)
    changes = [
        _change(grey[first], grey[first + lag], path[first + lag] - path[first])
        for first in range(0, len(grey) - lag, max(1, lag // 2))
    ]
    steps = shifts / grey.shape[1:]
    return Motion(
        change=float(np.mean(changes)),
        shake=_going_back(steps),
        speed=float(np.median(np.linalg.norm(steps, axis=1))) * len(grey) / seconds if seconds else 0.0,
        flicker=_going_back(np.diff(np.log(grey.mean(axis=(1, 2)) + 1))[:, None]),
    )


def _going_back(steps: NDArray[np.floating]) -> float:
    """Give half of what two steps in a row are longer than their sum, which is 0 along any straight path.

    It is the upper quartile, so that one knock or one flash counts for nothing.
    """
    lengths = np.linalg.norm(steps, axis=1)
    detours = lengths[:-1] + lengths[1:] - np.linalg.norm(steps[:-1] + steps[1:], axis=1)
    return float(np.quantile(detours, 0.75)) / 2 if len(detours) else 0.0


def _shifts(grey: Pictures) -> NDArray[np.float64]:
    """Find by phase correlation how many whole rows and columns most of each picture lies from the one before."""
    shape = grey.shape[1:]
    window = np.outer(*(np.hanning(side) ** 0.5 for side in shape)).astype(np.float32)
    spectra = fft.rfft2((grey - grey.mean(axis=(1, 2), keepdims=True)) * window)
    cross = spectra[1:] * spectra[:-1].conj()
    size = np.abs(cross)
    # Frequencies that hold only noise are not raised to the level of the rest.
    likeness = fft.irfft2(cross / (size + np.median(size, axis=(1, 2), keepdims=True) + 1e-6), shape)
    is_peak = likeness == ndimage.maximum_filter(likeness, (1, 3, 3), mode="wrap")
    highest = np.argpartition(-(likeness * is_peak).reshape(len(cross), -1), _PEAKS, axis=1)[:, :_PEAKS]
    half = np.array(shape) // 2
    peaks = (np.stack(np.unravel_index(highest, shape), axis=2) + half) % shape - half
    # The highest may be that of one sharp thing which moves before a soft background.
    shifts = [
        min([[0, 0], *candidates], key=functools.partial(_misfit, first, second))
        for first, second, candidates in zip(grey, grey[1:], peaks.tolist(), strict=False)
    ]
    return np.array(shifts, np.float64)


def _misfit(first: Pictures, second: Pictures, shift: Sequence[int]) -> float:
    """Give how much the usual pixel differs once the second picture is moved back, whatever its light."""
    first, moved = first[::2, ::2], np.roll(second, np.negative(shift), (0, 1))[::2, ::2]
    return float(np.median(np.abs(moved * (first.mean() / (moved.mean() + 1e-6)) - first)))


def _change(first: Pictures, second: Pictures, shift: NDArray[np.float64]) -> float:
    """Give the mean difference that no motion of the whole picture, change of light or noise explains."""
    noise = _noise(second - first) if not shift.any() else min(_noise(first), _noise(second))
    first, second = ndimage.gaussian_filter(first, 0.7), ndimage.gaussian_filter(second, 0.7)
    grid = np.indices(first.shape, np.float32)
    about = np.stack([np.ones_like(first), *(grid / np.reshape(first.shape, (2, 1, 1)) - 0.5)]).astype(np.float32)
    down, across = np.gradient(first)
    # What a small affine motion, a gain and an offset would each do to the picture.
    effects = np.concatenate([-down * about, -across * about, [first, about[0]]]).reshape(8, -1)
    warp = np.zeros((2, 3))
    warp[:, 0] = shift
    weights = np.ones(first.size, np.float32)
    for _ in range(4):
        moved = ndimage.map_coordinates(second, grid + np.tensordot(warp, about, 1), order=1, cval=np.nan).ravel()
        seen = np.isfinite(moved)
        if seen.mean() < 0.25:
            return 0.0
        difference = np.where(seen, moved - first.ravel(), 0)
        weighted = effects * (weights * seen)
        fit = np.linalg.lstsq(weighted @ effects.T, weighted @ difference, rcond=1e-7)[0]
        left = np.abs(difference - fit @ effects)
        weights = 1 / (1 + (left / (2 * np.median(left[seen]) + 0.5)) ** 2)  # what moves must not pull the fit
        warp += fit[:6].reshape(2, 3)
    slack = _SLACK_PIXELS * np.hypot(down, across).ravel() + _NOISE_DEVIATIONS * 0.4 * noise
    return float((left - slack).clip(min=0)[seen].mean())


def _noise(picture: Pictures) -> float:
    """Estimate the deviation of white noise from the finest diagonal detail, which scenes have little of."""
    detail = np.diff(np.diff(picture, axis=0), axis=1) / 2
    return float(np.median(np.abs(detail))) / 0.6745
