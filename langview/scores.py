"""Bringing a take's scores to one scale. They are clips x sources x views, with NaN where there is none.

A source is one scorer with one model.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Scores: TypeAlias = NDArray[np.float64]

PRIOR_CLIPS = 4.0
"""A source's typical unit counts as so many clips beside those of the take."""


def weighted_mean(scores: Scores, weights: Sequence[float], typical: Sequence[float | None]) -> Scores:
    """Combine one take's scores into clips x views, each source centred on the clip and in its `take_units`.

    A view that lacks one source's score gets that source's lowest of the clip, so missing data never lifts it.
    A view with no score at all stays NaN.

    Args:
        scores: Clips x sources x views.
        weights: Of each source. Only their ratios count.
        typical: Each source's usual distance of a score from its clip's mean, or None where that is unknown.
    """
    standard = in_units(centred(scores), take_units(scores, typical)[:, None])
    lowest = np.nan_to_num(np.fmin.reduce(standard, axis=2, keepdims=True))
    shares = np.asarray(weights, np.float64) / sum(weights)
    mean = (np.where(np.isnan(standard), lowest, standard) * shares[:, None]).sum(axis=1)
    return np.where(np.isnan(scores).all(axis=1), np.nan, mean)


def take_units(scores: Scores, typical: Sequence[float | None]) -> Scores:
    """Give each source's deviation within the take's clips, shrunk towards its typical one.

    By its own deviation alone, a take of one clip would set two nearly equal views as far apart as any two.
    """
    usual = np.array([unit or 0.0 for unit in typical])
    # A lone view says nothing of a deviation. Without a typical one it counts as 0, as in the paper's recipe.
    compared = (~np.isnan(scores)).sum(axis=2) > (usual > 0)
    squares = np.where(compared, nan_mean(centred(scores) ** 2, axis=2), 0.0).sum(axis=0)
    prior = PRIOR_CLIPS * (usual > 0)
    return np.asarray(np.sqrt(in_units(squares + prior * usual**2, compared.sum(axis=0) + prior)))


def standardised_means(scores: Scores) -> Scores:
    """Give clips x views: the mean over sources, once each one's scores of a clip have mean 0 and deviation 1."""
    about = centred(scores)
    return nan_mean(in_units(about, np.sqrt(nan_mean(about**2, axis=2))[..., None]), axis=1)


def centred(scores: Scores) -> Scores:
    # Shifting by the top first makes equal scores exactly 0, where their mean might be off by a rounding.
    shifted = scores - np.fmax.reduce(scores, axis=2, keepdims=True)
    return np.asarray(shifted - nan_mean(shifted, axis=2)[..., None])


def nan_mean(values: Scores, axis: int | tuple[int, ...]) -> Scores:
    """Like `np.nanmean`, but silent where there is nothing to average."""
    counts = (~np.isnan(values)).sum(axis=axis)
    return np.where(counts > 0, np.nansum(values, axis=axis) / np.maximum(counts, 1), np.nan)


def in_units(values: Scores, unit: Scores) -> Scores:
    """Divide, but by no unit of 0."""
    return values / np.where(unit > 0, unit, 1.0)
