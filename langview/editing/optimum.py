"""The best sequence of views, by dynamic programming."""

import numpy as np
from numpy.typing import NDArray

NO_VIEW = -1


def best_views(
    edges: NDArray[np.int64], gains: NDArray[np.float64], cut_costs: NDArray[np.float64], min_length: int
) -> NDArray[np.int64]:
    """Choose a view for each cell between two `edges`, for the highest total gain less the cost of the cuts.

    `gains` is cells x views, NaN where a view has no picture; a cell in which none has gets `NO_VIEW`.
    `cut_costs` has one cost, 0 or more, per edge. As few shots as the pictures allow are shorter than
    `min_length`. The result is exact, and the time is linear in cells times views.
    """
    chosen = np.full(len(gains), NO_VIEW, np.int64)
    for first, stop in stretches(np.asarray(~np.isnan(gains).all(axis=1))):
        chosen[first:stop] = _best_unbroken(
            edges[first : stop + 1], gains[first:stop], cut_costs[first : stop + 1], min_length
        )
    return chosen


def stretches(marked: NDArray[np.bool_]) -> list[tuple[int, int]]:
    """Give the first index and the stop of each stretch of True."""
    changes = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return list(zip(changes[::2], changes[1::2], strict=True))


def _best_unbroken(
    edges: NDArray[np.int64], gains: NDArray[np.float64], cut_costs: NDArray[np.float64], min_length: int
) -> NDArray[np.int64]:
    cells, views = gains.shape
    totals = np.vstack([np.zeros(views), np.nancumsum(gains, axis=0)])
    # More than any two plans can differ by, so a short shot appears only where nothing else is possible.
    short_penalty = 2 * np.nanmax(np.abs(gains), axis=1).sum() + cut_costs.sum() + 1
    latest_starts = np.minimum(np.searchsorted(edges, edges - min_length, side="right") - 1, np.arange(cells + 1) - 1)

    before = np.zeros(cells + 1)  # the best value of all that precedes a shot that starts at this edge
    last_shot = np.zeros((cells + 1, 2), np.int64)  # the start and view of the last shot of that best plan
    full, short = _BestStart(views), _BestStart(views)
    picture_since = np.zeros(views, np.int64)
    admitted = 0
    for end, dark in enumerate(np.isnan(gains), start=1):
        short.offer(end - 1, before[end - 1] - totals[end - 1] - short_penalty)
        if dark.any():
            picture_since[dark] = end
            full.value[dark] = short.value[dark] = -np.inf
        while admitted <= latest_starts[end]:
            full.offer(admitted, np.where(picture_since <= admitted, before[admitted] - totals[admitted], -np.inf))
            admitted += 1
        values = np.maximum(full.value, short.value) + totals[end]
        view = values.argmax()
        last_shot[end] = (full if full.value[view] >= short.value[view] else short).edge[view], view
        before[end] = values[view] - cut_costs[end]

    chosen = np.empty(cells, np.int64)
    end = cells
    while end:
        start, view = last_shot[end]
        chosen[start:end] = view
        end = start
    return chosen


class _BestStart:
    """For each view, the best edge so far at which a shot of it could have begun."""

    def __init__(self, views: int) -> None:
        self.value = np.full(views, -np.inf)
        self.edge = np.zeros(views, np.int64)

    def offer(self, edge: int, values: NDArray[np.float64]) -> None:
        self.edge[values > self.value] = edge
        np.maximum(self.value, values, out=self.value)
