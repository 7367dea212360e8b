"""How well scores rank the views that somebody judged good above those judged poor.

Scores and marks are clips x views. A view with no score (NaN) can never be chosen, so it ranks last.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.metrics.significance import Array, intervals

Marks = NDArray[np.bool_]

_RESAMPLES = 2_000
_Z = 1.96


@dataclass(frozen=True)
class Accuracy:
    """The figures are NaN where there is no clip. Intervals are at 95%."""

    pair_accuracy: float
    poor_first: float
    clips: int
    takes: int
    pair_accuracy_interval: tuple[float, float]
    poor_first_interval: tuple[float, float]


def pair_accuracy(scores: Array, good: Marks, poor: Marks) -> Array:
    """Give each clip's share of (good, poor) pairs in which the good view scores higher, a tie counting a half.

    It is NaN for a clip with no such pair, or with no score.
    """
    ranks = _ranks(scores)
    ours, theirs = ranks[:, :, None], ranks[:, None, :]
    pairs = good[:, :, None] & poor[:, None, :]
    wins = (((ours > theirs) + (ours == theirs) / 2) * pairs).sum(axis=(1, 2))
    return np.where(_counts(scores, good, poor), wins / np.maximum(pairs.sum(axis=(1, 2)), 1), np.nan)


def poor_first(scores: Array, good: Marks, poor: Marks) -> Array:
    """Give 1 for each clip whose top view is poor, and where several tie on top, the share of them that are."""
    ranks = _ranks(scores)
    top = ranks == ranks.max(axis=1, keepdims=True)
    return np.where(_counts(scores, good, poor), (top & poor).sum(axis=1) / top.sum(axis=1), np.nan)


def accuracy(takes: Sequence[tuple[Array, Marks, Marks]]) -> Accuracy:
    """Measure a method on each take's scores, good views and poor views."""
    pairs = [pair_accuracy(*take) for take in takes]
    pair, pair_interval = mean_over_clips(pairs)
    first, first_interval = mean_over_clips([poor_first(*take) for take in takes])
    counts = [int((~np.isnan(values)).sum()) for values in pairs]
    return Accuracy(pair, first, sum(counts), sum(map(bool, counts)), pair_interval, first_interval)


def mean_over_clips(takes: Sequence[Array]) -> tuple[float, tuple[float, float]]:
    """Average each take's shares over all clips that have one, and give an interval by resampling whole takes.

    Resampling sees no doubt where a few takes happen to agree, and none in a single take. So the interval is never
    narrower than Wilson's for as many independent clips.
    """
    found = [values for values in (take[~np.isnan(take)] for take in takes) if len(values)]
    if not found:
        return math.nan, (math.nan, math.nan)
    sums, counts = (np.array([[float(total(values))] for values in found]) for total in (np.sum, np.size))
    mean = float(sums.sum() / counts.sum())
    ((low, high),) = intervals(sums, counts, _RESAMPLES, seed=0)
    least_low, least_high = wilson(mean, float(counts.sum()))
    return mean, (float(np.fmin(low, least_low)), float(np.fmax(high, least_high)))


def wilson(share: float, count: float) -> tuple[float, float]:
    centre, scale = share + _Z**2 / (2 * count), 1 + _Z**2 / count
    reach = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    return max(0.0, (centre - reach) / scale), min(1.0, (centre + reach) / scale)


def _ranks(scores: Array) -> Array:
    # Standardised scores that should tie may differ by a rounding.
    return np.where(np.isnan(scores), -np.inf, np.round(scores, 9))


def _counts(scores: Array, good: Marks, poor: Marks) -> Marks:
    return np.asarray(good.any(axis=1) & poor.any(axis=1) & ~np.isnan(scores).all(axis=1))
