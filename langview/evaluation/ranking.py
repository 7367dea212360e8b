"""From a method's liking for each view to the view that it takes, and to what that view scores.

Views lie along the last axis. A tie counts as the mean of its views, so no figure depends on a draw or on their order.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.scores import nan_mean

Array = NDArray[np.float64]
Marks = NDArray[np.bool_]

_ROUNDING = 1e-12


@dataclass(frozen=True)
class Liking:
    scores: Array
    """Clips x views, or metrics x clips x views. Higher is better, and NaN is never taken."""
    rank: int = 0
    """0 takes the best view, and 1 the second."""

    def chosen(self, offered: Marks) -> Marks:
        """Mark the view that is taken of those on offer, or all that tie for its place. It may be none."""
        scores = np.where(offered, self.scores, np.nan)
        if self.rank >= scores.shape[-1]:
            return np.zeros(scores.shape, bool)
        at_rank = -np.sort(-scores, axis=-1)[..., self.rank, None]
        return np.asarray(np.abs(scores - at_rank) <= _ROUNDING * np.abs(at_rank))


def only(views: Marks, clips: int) -> Liking:
    """Like the marked views equally, and take no other."""
    return Liking(np.tile(np.where(views, 0.0, np.nan), (clips, 1)))


def best_fixed(values: Array) -> Liking:
    """Like each view by its mean over the take's other clips. A view that has none comes last."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0.0)
    sums, counts = filled.sum(axis=-2, keepdims=True) - filled, known.sum(axis=-2, keepdims=True) - known
    return Liking(np.where(counts > 0, sums / np.maximum(counts, 1), filled.min(initial=0.0) - 1))


def outcome(liking: Liking, values: Array, offered: Marks) -> Array:
    """Give the value of the view that is chosen of those that are on offer and have one. NaN where none is."""
    return nan_mean(np.where(liking.chosen(offered & ~np.isnan(values)), values, np.nan), axis=-1)
