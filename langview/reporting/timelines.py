"""A take's labels and selections along its time, as SVG paths in a colour for each view."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.records import Clip
from langview.reporting.summary import TakeResults

COLOURS = 10
"""The style sheet has the classes c0 to c9."""
COLUMNS = 1000
LANE_HEIGHT = 12
_MOST_TICKS = 7
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


@dataclass(frozen=True)
class Timeline:
    take: str
    seconds: float
    splits: list[str]
    colours: dict[str, int]
    lanes: dict[str, dict[str, str]]
    """For the labels, the corrections among them and the selector, a path by view."""
    shown: Sequence[Clip]
    """The clips that the page has, to link to."""

    @property
    def ticks(self) -> range:
        """Give round seconds for the time axis."""
        least = self.seconds / _MOST_TICKS
        step = next((step for step in _TICK_SECONDS if step >= least), 3600 * math.ceil(least / 3600))
        return range(0, int(self.seconds) + 1, step)


def take_colours(views: Sequence[str], common: Mapping[str, int]) -> dict[str, int]:
    """Give a common view the colour that it has everywhere, and any other one that is free in this take."""
    taken = {common[view] for view in views if view in common}
    free = itertools.cycle([colour for colour in range(COLOURS) if colour not in taken] or range(COLOURS))
    return {view: common[view] if view in common else next(free) for view in views}


def timeline(results: TakeResults, common: Mapping[str, int], shown: Sequence[Clip] = ()) -> Timeline:
    take, names = results.take, [view.name for view in results.take.views]
    spans = np.array([clip.span for clip in take.clips]).reshape(-1, 2)
    seconds = max(take.duration, spans.max(initial=0), 1e-3)
    lanes = {
        lane: {names[view]: path for view, path in lane_paths(spans / seconds, marks).items()}
        for lane, marks in (
            ("labels", results.best),
            ("corrected", results.best & results.corrected[:, None]),
            ("selector", results.chosen),
        )
        if marks.any()
    }
    splits = list(dict.fromkeys(clip.split for clip in take.clips))
    return Timeline(take.name, seconds, list(splits), take_colours(names, common), lanes, shown)


def lane_paths(spans: NDArray[np.float64], marks: NDArray[np.bool_]) -> dict[int, str]:
    """Draw clips x views over spans from 0 to 1. Tied views share the height.

    Each column shows one clip, so a path's length is bounded however many clips there are.
    """
    columns: list[tuple[int, ...]] = [()] * COLUMNS
    edges = (spans * COLUMNS).round().astype(int).clip(0, COLUMNS)
    for (first, stop), row in zip(edges.tolist(), marks.tolist(), strict=True):
        if views := tuple(view for view, is_marked in enumerate(row) if is_marked):
            first = min(first, COLUMNS - 1)
            stop = max(stop, first + 1)
            columns[first:stop] = [views] * (stop - first)
    paths: dict[int, str] = {}
    left = 0
    for views, stretch in itertools.groupby(columns):
        width = len(list(stretch))
        for place, view in enumerate(views):
            height = LANE_HEIGHT / len(views)
            paths[view] = paths.get(view, "") + f"M{left} {place * height:.3g}h{width}v{height:.3g}H{left}z"
        left += width
    return paths
