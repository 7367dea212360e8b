"""From the scores of clips to shots, by dynamic programming. Lengths and times are whole frames of the video."""

import itertools
import math
from array import array
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.scores import centred, in_units, nan_mean

_GRID_SECONDS = 0.25
_LEAST_CUT_COST = 1e-6  # of two equal plans, the one with fewer cuts wins
# What a cut costs at each kind of place, as a multiple of its cost at the start of a clip.
_AT_A_CLIPS_END, _BETWEEN_CLIPS, _INSIDE_A_CLIP = 1.05, 1.1, 1.5
NO_VIEW = -1
# Values are whole numbers of this unit. The penalties are so much larger than the gains that floats would lose those.
_UNIT = 2.0**-32
_DARK = -(2**62)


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


_NONE: tuple[float, int] = (-math.inf, 0)


def best_views(
    edges: NDArray[np.int64],
    gains: NDArray[np.float64],
    cut_costs: NDArray[np.float64],
    min_length: int,
    max_length: int | None = None,
) -> NDArray[np.int64]:
    """Choose a view for each cell between two `edges`, for the highest total gain less the cost of the cuts.

    `gains` is cells x views, NaN where a view may not be shown; a cell in which none may gets `NO_VIEW`.
    `cut_costs` has one cost, 0 or more, per edge. As few shots as possible are shorter than `min_length`,
    and next, shots run over `max_length` by as little as possible in all.
    The result is exact, and the time is linear in cells times views.
    """
    chosen = np.full(len(gains), NO_VIEW, np.int64)
    for first, stop in stretches(np.asarray(~np.isnan(gains).all(axis=1))):
        chosen[first:stop] = _best_unbroken(
            edges[first : stop + 1].tolist(), gains[first:stop], cut_costs[first : stop + 1], min_length, max_length
        )
    return chosen


def stretches(marked: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Give the first index and the stop of each stretch of True."""
    changes = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


@dataclass(frozen=True)
class _Limits:
    edges: list[int]
    min_length: int
    max_length: int
    short_penalty: int
    """For each shot that is too short."""
    long_penalty: int
    """For each frame that a shot is too long."""


def _best_unbroken(
    edges: list[int],
    gains: NDArray[np.float64],
    cut_costs: NDArray[np.float64],
    min_length: int,
    max_length: int | None,
) -> NDArray[np.int64]:
    cells, views = gains.shape
    length = edges[-1] - edges[0]
    # Each penalty is more than any two plans can differ by in all that ranks after it.
    long_penalty = round((2 * np.nanmax(np.abs(gains), axis=1).sum() + cut_costs.sum() + 1) / _UNIT)
    limits = _Limits(edges, min_length, max_length or length, long_penalty * (length + 1), long_penalty)
    cameras = [_OpenShots(limits) for _ in range(views)]
    units = np.where(np.isnan(gains), _DARK, np.rint(gains / _UNIT)).astype(np.int64)

    # By cell, the view and the start of the last shot of the best plan so far, and of the best with another view.
    endings = array("q")
    best: float = 0
    second: float = 0
    leader = NO_VIEW
    for cell, cost in enumerate([0, *np.rint(cut_costs[1:cells] / _UNIT).astype(np.int64).tolist()]):
        after_best, after_second, last_leader = best - cost, second - cost, leader
        best = second = -math.inf
        leader = leader_start = other = other_start = NO_VIEW
        for view, gain in enumerate(units[cell].tolist()):
            if gain == _DARK:
                cameras[view].interrupt()
                continue
            value, start = cameras[view].extend(cell, after_second if view == last_leader else after_best, gain)
            if value > best:
                second, other, other_start = best, leader, leader_start
                best, leader, leader_start = value, view, start
            elif value > second:
                second, other, other_start = value, view, start
        endings.extend((leader, leader_start, other, other_start))

    last_shots = np.reshape(endings, (cells, 2, 2))
    chosen = np.empty(cells, np.int64)
    end, view = cells, NO_VIEW
    while end:
        first_choice, second_choice = last_shots[end - 1]
        view, start = second_choice if first_choice[0] == view else first_choice
        chosen[start:end] = view
        end = start
    return chosen


class _OpenShots:
    """For one view, the edges at which its present shot could have begun, sorted by how long it would be by now.

    Each is a pair: the best value of all before that edge, less the view's gains up to it; and the edge.
    """

    def __init__(self, limits: _Limits) -> None:
        self._limits = limits
        self._has_maximum = limits.max_length < limits.edges[-1] - limits.edges[0]
        self._total = 0
        self._young: deque[tuple[float, int]] = deque()
        self._fitting: deque[tuple[float, int]] = deque()  # best first: one that is older and worse never wins
        self._short = self._long = _NONE

    def interrupt(self) -> None:
        self._young.clear()
        self._fitting.clear()
        self._short = self._long = _NONE

    def extend(self, cell: int, before: float, gain: int) -> tuple[float, int]:
        """Take in one more cell, and give the value and the start of the best shot that ends with it."""
        limits, young, fitting = self._limits, self._young, self._fitting
        edges = limits.edges
        end = edges[cell + 1]
        value = before - self._total
        self._total += gain
        if value > self._short[0]:
            self._short = value, cell
            young.append(self._short)
        elif self._has_maximum:  # only then can a better, earlier start cease to count
            young.append((value, cell))
        while young and end - edges[young[0][1]] >= limits.min_length:
            grown = young.popleft()
            while fitting and fitting[-1][0] < grown[0]:
                fitting.pop()
            fitting.append(grown)
        while fitting and end - edges[fitting[0][1]] > limits.max_length:
            value, start = fitting.popleft()
            self._long = max(self._long, (value + limits.long_penalty * (edges[start] + limits.max_length), start))

        value, start = fitting[0] if fitting else _NONE
        if self._long is not _NONE and (overlong := self._long[0] - limits.long_penalty * end) > value:
            value, start = overlong, self._long[1]
        if (short := self._short[0] - limits.short_penalty) > value:
            value, start = short, self._short[1]
        return value + self._total, start
