"""From several captioners' scores to one label per clip.

Scores are clips x captioners x views, with NaN where a view could not be scored.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from langview.scores import Scores, centred, in_units, nan_mean, standardised_means, take_units

Marks = NDArray[np.bool_]

ROUNDING = 1e-9
"""Means that differ by less than this are tied."""


def top_views(scores: Scores, tolerance: float = 0.0) -> Marks:
    """Mark the views that tie for the best score along the last axis. NaN is never marked."""
    return np.asarray(scores >= np.fmax.reduce(scores, axis=-1, keepdims=True) - tolerance)


def vote(scores: Scores) -> Marks:
    """Take the views that most captioners put on top, or the first captioner's where no two agree."""
    tops = top_views(scores)
    votes = tops.sum(axis=1)
    most = votes.max(axis=1, keepdims=True)
    first_that_ran = tops[np.arange(len(tops)), tops.any(axis=2).argmax(axis=1)]
    return np.asarray(np.where(most >= 2, votes == most, first_that_ran))


def borda(scores: Scores) -> Marks:
    """Take the views that beat the most others, a tie counting a half."""
    ours, theirs = scores[..., :, None], scores[..., None, :]
    points = (ours > theirs).sum(axis=-1) + ((ours == theirs).sum(axis=-1) - 1) / 2
    return top_views(nan_mean(np.where(np.isnan(scores), np.nan, points), axis=1), ROUNDING)


def mean_standardised(scores: Scores) -> Marks:
    """Take the views with the best mean, once each captioner's scores of a clip have mean 0 and deviation 1."""
    return top_views(standardised_means(scores), ROUNDING)


RULES: dict[str, Callable[[Scores], Marks]] = {"vote": vote, "borda": borda, "mean": mean_standardised}


def confidence(scores: Scores, best: Marks, typical: Sequence[float | None] = ()) -> NDArray[np.float64]:
    """Rate one take's labels from 0 to 1: the share of captioners that agree, times their `lead`.

    The lead's unit is the usual distance of a score from its clip's mean, so it means the same for every scorer.
    """
    unit = take_units(scores, typical or [None] * scores.shape[1])
    merged = nan_mean(in_units(centred(scores), unit[None, :, None]), axis=1)
    tops = top_views(scores)
    agreement = (tops & best[:, None]).any(axis=2).sum(axis=1) / np.maximum(tops.any(axis=2).sum(axis=1), 1)
    return lead(merged, best, agreement)


def lead(combined: Scores, best: Marks, share: Scores | float = 1.0) -> NDArray[np.float64]:
    """Give `share` times m / (1 + m), where the margin m lies between a label's worst view and the best other."""
    worst_in = np.fmin.reduce(np.where(best, combined, np.nan), axis=1)
    best_out = np.fmax.reduce(np.where(best, np.nan, combined), axis=1)
    margin = np.nan_to_num(worst_in - best_out).clip(min=0)
    return np.asarray(share * margin / (1 + margin))
