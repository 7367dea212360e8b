"""Change points: cutting a sequence of features where it stops looking alike, exactly, by dynamic programming."""

import itertools

import numpy as np

from langview.models.steps.segments import Floats

_NOISE_MARGIN = 2.0
_IDLE_SHARE = 0.1
_LONGEST_PAUSE = 0.25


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
