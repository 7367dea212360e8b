"""Bringing captioners' scores to one scale. They are clips x captioners x views, with NaN where there is none."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Scores: TypeAlias = NDArray[np.float64]


def standardised_means(scores: Scores) -> Scores:
    """Give clips x views: the mean over captioners, once each one's scores of a clip have mean 0 and deviation 1."""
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
