"""From the scores of clips to shots. Lengths and times are whole frames of the finished video."""

import itertools
import math

import numpy as np
from numpy.typing import NDArray

from langview.editing.optimum import NO_VIEW, best_views
from langview.scores import centred, in_units, nan_mean

_GRID_SECONDS = 0.25
_LEAST_CUT_COST = 1e-6  # of two equal plans, the one with fewer cuts wins
# What a cut costs at each kind of place, as a multiple of its cost at the start of a clip.
_AT_A_CLIPS_END, _BETWEEN_CLIPS, _INSIDE_A_CLIP = 1.05, 1.1, 1.5


def standardised(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn clips x captioners x views, on any scales, into clips x views in standard deviations.

    Each clip's mean is taken out first, since only differences between its views matter. A view
    with no score ranks below those that have one, and a clip with no scores at all stays NaN.
    """
    about = centred(np.where(np.isfinite(scores), scores, np.nan))
    merged = nan_mean(in_units(about, np.sqrt(nan_mean(about**2, (0, 2)))[:, None]), 1)
    return np.where(np.isnan(merged), np.fmin.reduce(merged, axis=1, keepdims=True) - 1, merged)


def plan_shots(
    spans: NDArray[np.float64],
    scores: NDArray[np.float64],
    allowed: NDArray[np.bool_],
    fps: float,
    min_shot_seconds: float,
    cut_cost: float,
    max_shot_seconds: float | None = None,
) -> list[tuple[int, int, int]]:
    """Give each shot's first frame, stop frame and view.

    `spans` is clips x 2 in seconds, `scores` clips x views and standardised, and `allowed` frames x views.
    A second of a clip gains its view's score, or the mean where clips overlap. Time between clips gains
    nothing, so shots run on through it. Frames in which no view is allowed belong to no shot.
    """
    frames = len(allowed)
    least = math.ceil(min(frames, min_shot_seconds * fps - 1e-6))
    most = max(least, 1, math.floor(min(frames, (max_shot_seconds or math.inf) * fps + 1e-6)))
    scored = ~np.isnan(scores).any(axis=1) & (spans[:, 0] * fps <= frames) & (spans[:, 1] >= 0)
    starts, ends = np.rint(np.clip(spans[scored] * fps, 0, frames)).astype(np.int64).T
    starts = np.minimum(starts, frames - 1)
    ends = np.maximum(ends, starts + 1)

    def plan_among(edges: NDArray[np.int64]) -> list[tuple[int, int, int]]:
        firsts, stops = np.searchsorted(edges, starts), np.searchsorted(edges, ends)
        sums, counts = np.zeros((len(edges), allowed.shape[1])), np.zeros(len(edges))
        for first, stop, row in zip(firsts, stops, scores[scored], strict=True):
            sums[first:stop] += row
            counts[first:stop] += 1
        gains = sums[:-1] * (np.diff(edges) / fps / np.maximum(counts[:-1], 1))[:, None]
        gains[~allowed[edges[:-1]]] = np.nan

        factors = np.where(counts > 0, _INSIDE_A_CLIP, _BETWEEN_CLIPS)
        factors[stops] = _AT_A_CLIPS_END
        factors[firsts] = 1
        chosen = best_views(edges, gains, factors * max(cut_cost, _LEAST_CUT_COST), least, most)

        cuts = [0, *(np.flatnonzero(np.diff(chosen)) + 1), len(chosen)]
        return [
            (int(edges[first]), int(edges[stop]), int(chosen[first]))
            for first, stop in itertools.pairwise(cuts)
            if chosen[first] != NO_VIEW
        ]

    grid = max(1, round(_GRID_SECONDS * fps))
    shots = plan_among(_places_to_cut(starts, ends, allowed, (least, most), grid))
    # Between limits this close, the grid may hold no plan that keeps both although there is one.
    if most < min(frames, 2 * (least + grid)) and any(not least <= stop - first <= most for first, stop, _ in shots):
        return plan_among(np.arange(frames + 1))
    return shots


def _places_to_cut(
    starts: NDArray[np.int64], ends: NDArray[np.int64], allowed: NDArray[np.bool_], limits: tuple[int, int], grid: int
) -> NDArray[np.int64]:
    """Give the frames at which anything changes, those a shortest or a longest shot away, and a regular grid."""
    frames = len(allowed)
    pictures = np.flatnonzero(np.diff(allowed, axis=0).any(axis=1)) + 1
    changes = np.concatenate([[0, frames], starts, ends, pictures])
    around = [changes + sign * length for length in limits for sign in (-1, 1)]
    return np.unique(np.clip(np.concatenate([changes, *around, np.arange(0, frames, grid)]), 0, frames))
