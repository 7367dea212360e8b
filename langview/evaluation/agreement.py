"""The runs' own scores of a take, and the clips in which two of them choose differently. No correction is applied."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from langview.labeling.consensus import top_views
from langview.metrics.ranking import Marks, mean_over_clips
from langview.metrics.significance import Array
from langview.records import Span, Take
from langview.workspace import TakeLabels, TakeSelections
from langview.workspace.clip_ids import clip_id
from langview.workspace.corrections import deciding_scores
from langview.workspace.results import aligned

_CLIP = {"clip_id": pa.string(), "take": pa.string(), "start": pa.float64(), "end": pa.float64()}


@dataclass(frozen=True)
class Agreement:
    one: str
    other: str
    share: float
    """Of the clips in which both choose, those in which they share a best view."""
    interval: tuple[float, float]
    clips: int
    differ: int


def scores_of(take: Take, stored: TakeLabels | TakeSelections) -> Array:
    """Give the take's clips x views, with NaN where there is no score."""
    return aligned(take, stored, deciding_scores(stored) if isinstance(stored, TakeLabels) else stored.probabilities)


def choices(take: Take, stored: TakeLabels | TakeSelections) -> Marks:
    """Mark the best views among the take's clips x views."""
    best = stored.best if isinstance(stored, TakeLabels) else top_views(stored.probabilities)
    return aligned(take, stored, best, False)


def differing(take: Take, one: TakeLabels | TakeSelections, other: TakeLabels | TakeSelections) -> list[Span]:
    """Give the clips in which both choose, and share no best view."""
    agree = _agree(choices(take, one), choices(take, other))
    return [take.clips[index].span for index in np.flatnonzero(agree == 0)]


class Tally:
    """Counts how often each two methods agree, a take at a time."""

    def __init__(self, methods: Sequence[str]) -> None:
        self._methods = methods
        self._agree: defaultdict[tuple[str, str], list[Array]] = defaultdict(list)
        self.schema = pa.schema(_CLIP | dict.fromkeys(["narrations", *methods], pa.list_(pa.string())))
        self.differ = 0
        """The clips in which any two do."""

    def add(self, take: Take, best: Mapping[str, Marks]) -> pa.Table:
        """Count a take, and give its clips in which any two methods differ, with the choice of each."""
        differs = np.zeros(len(take.clips), bool)
        for one, other in itertools.combinations([method for method in self._methods if method in best], 2):
            agree = _agree(best[one], best[other])
            self._agree[one, other].append(agree)
            differs |= agree == 0
        views = np.array([view.name for view in take.views], object)
        rows = [
            {"clip_id": clip_id(take.name, clip.span), "take": take.name, "start": clip.start, "end": clip.end}
            | {"narrations": clip.narrations}
            | {method: list(views[marks[index]]) for method, marks in best.items()}
            for index, clip in enumerate(take.clips)
            if differs[index]
        ]
        self.differ += len(rows)
        return pa.Table.from_pylist(rows, self.schema)

    def agreements(self) -> list[Agreement]:
        found = []
        for pair in itertools.combinations(self._methods, 2):
            agree = np.concatenate([np.zeros(0), *self._agree[pair]])
            if clips := int((~np.isnan(agree)).sum()):
                found.append(Agreement(*pair, *mean_over_clips(self._agree[pair]), clips, int((agree == 0).sum())))
        return found


def _agree(one: Marks, other: Marks) -> Array:
    return np.where(one.any(axis=1) & other.any(axis=1), (one & other).any(axis=1), np.nan)
