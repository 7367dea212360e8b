"""Sequences of features: pooling the views into one, resampling it, and cutting it at its change points."""

import itertools
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.metrics.segments import Floats, ratio
from langview.records import Span

Features: TypeAlias = NDArray[np.float32]

_SHARPNESS = 2.0
_NOISE_MARGIN = 2.0
_IDLE_SHARE = 0.1
_LONGEST_PAUSE = 0.25


def subtract_median(tokens: Sequence[NDArray[np.float16] | None], shape: tuple[int, ...]) -> Features:
    """Give windows x cells x channels: how one view differs from its usual look, and 0 where it has no picture.

    Without its median, a view has lost its background, so that a change of camera is not taken for a new step.
    """
    moved = np.zeros((len(tokens), int(np.prod(shape[:-1])), shape[-1]), np.float32)
    seen = [at for at, grid in enumerate(tokens) if grid is not None]
    if seen:
        grids = np.array([tokens[at] for at in seen], np.float32).reshape(-1, *moved.shape[1:])
        moved[seen] = grids - np.median(grids, axis=0)
    return moved


def shares_of(weights: Floats, present: NDArray[np.bool_]) -> Floats:
    """Make windows x views add up to 1 over the views that have a picture. With no weights, those share alike."""
    weights = np.where(present, np.nan_to_num(weights), 0)
    weights = np.where(weights.any(1, keepdims=True), weights, present)
    return ratio(weights, weights.sum(1, keepdims=True))


def weights_from_scores(spans: Sequence[Span], scores: Floats, windows: Floats) -> Floats:
    """Weigh the views of each window by the scores of the nearest span, whatever their scale."""
    scored = np.isfinite(scores).any(1)
    if not scored.any():
        return np.zeros((len(windows), scores.shape[1]))
    times, known = windows.mean(1), np.array(spans)[scored]
    outside = np.maximum(np.abs(times[:, None] - known.mean(1)) - np.diff(known).T / 2, 0)
    nearest = (outside + 1e-6 * np.abs(times[:, None] - known.mean(1))).argmin(1)
    rows = np.where(np.isfinite(scores), scores, np.nan)[scored][nearest]
    behind = ratio(rows - np.nanmax(rows, 1, keepdims=True), np.nanstd(rows, 1, keepdims=True))
    return np.where(np.isnan(rows), 0, np.exp(_SHARPNESS * behind))


def summarise_cells(pooled: Features) -> Features:
    """Drop where in the picture things are, which differs between rigs: keep each channel's mean and size."""
    return np.concatenate([pooled.mean(1), np.sqrt(np.square(pooled).mean(1))], axis=1)


def resample(features: NDArray[Any], edges: Floats) -> Features:
    """Average the features between each two edges, which rise from 0 (the start) to 1 (the end)."""
    at = edges * len(features)
    whole = np.minimum(at.astype(np.int64), len(features) - 1)
    sums = np.cumsum(features, axis=0, dtype=np.float64)
    integral = sums[whole] - (whole + 1 - at)[:, None] * features[whole]
    return np.asarray(np.diff(integral, axis=0) / np.diff(at)[:, None], np.float32)


def evenly(count: int) -> Floats:
    return np.linspace(0, 1, count + 1, dtype=np.float64)


def change_points(features: Floats, penalty: float, min_length: int = 1) -> list[int]:
    """Give the edges of the parts, from 0 to the number of vectors.

    They minimise the squared distance of each vector from its part's mean, plus a price for each part: the share
    `penalty` of the whole scatter, or more than a cut through mere noise would gain.
    """
    count = len(features)
    if count < 2 * min_length:
        return [0, count]
    centred = features - features.mean(0)
    gram = centred @ centred.T
    squares = np.diag(gram)
    noise = np.median(squares[1:] + squares[:-1] - 2 * np.diag(gram, 1)) / 2
    price = max(penalty * squares.sum(), _NOISE_MARGIN * noise, 1e-12)

    # A part's scatter is its squares, which add up alike however it is cut, less the square of its sum over its size.
    blocks = np.pad(gram.cumsum(0).cumsum(1), (1, 0))
    corners = np.diag(blocks)
    cost, previous = np.full(count + 1, np.inf), np.zeros(count + 1, np.int64)
    cost[0] = 0
    for stop in range(min_length, count + 1):
        starts = np.arange(stop - min_length + 1)
        explained = (corners[stop] - 2 * blocks[stop, starts] + corners[starts]) / (stop - starts)
        options = cost[starts] - explained + price
        previous[stop], cost[stop] = options.argmin(), options.min()
    edges = [count]
    while edges[-1]:
        edges.append(int(previous[edges[-1]]))
    return edges[::-1]


def without_pauses(features: Floats, edges: list[int]) -> list[tuple[int, int]]:
    """Trim from each part the vectors near 0, where every view has its usual look, and drop a part of only those.

    A long part stays whole, since the usual look may well be a step's own.
    """
    energy = np.square(features).sum(1)
    is_active, parts = energy >= _IDLE_SHARE * energy.mean(), []
    for first, stop in itertools.pairwise(edges):
        active = (first + np.flatnonzero(is_active[first:stop])).tolist()
        if stop - first - len(active) > _LONGEST_PAUSE * len(features):
            parts.append((first, stop))
        elif active:
            parts.append((active[0], active[-1] + 1))
    return parts
