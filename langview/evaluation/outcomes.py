"""What each method scores on each clip of one take, under a protocol."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from langview.evaluation.choices import naive_likings
from langview.evaluation.ranking import Array, Liking, Marks, best_fixed, outcome
from langview.scores import nan_mean

IN_HINDSIGHT = {
    "best_fixed": "the take's best view on its other clips",
    "oracle": "each clip's best view, by each metric",
    "worst": "each clip's worst view, by each metric",
}


@dataclass(frozen=True)
class JudgedTake:
    name: str
    ego: Marks
    """By view."""
    values: Array
    """Metrics x clips x views. NaN where a view could not be judged."""
    likings: dict[str, Liking]
    """Besides the naive methods, and those that need hindsight."""
    people: dict[str, Array] = field(default_factory=dict)
    """By kind of agreement, clips x views: how far people agree with each view. NaN where they do not say."""
    among: Callable[[Marks], dict[str, Liking]] | None = None
    """Gives the likings that change where only the marked views are there."""


@dataclass(frozen=True)
class TakeOutcomes:
    name: str
    clips: Marks
    """Those in which some view was on offer."""
    methods: dict[str, Array]
    """Columns x clips. NaN where the method has no choice."""


def outcomes_of(take: JudgedTake, protocol: str) -> TakeOutcomes:
    """The columns are the metrics, and then the kinds of agreement with people."""
    clips, views = take.values.shape[1:]
    judged = ~np.isnan(take.values[0])
    likings = naive_likings(take.ego, clips) | take.likings
    likings |= {"best_fixed": best_fixed(take.values), "oracle": Liking(take.values), "worst": Liking(-take.values)}
    each: dict[str, list[Array]] = {name: [] for name in likings}
    for present in _rigs(take.ego) if protocol == "single_exo" else [np.ones(views, bool)]:
        # A pair that has lost one of its views offers no choice.
        offered = present & judged[:, present].all(axis=1, keepdims=True) if protocol == "single_exo" else present
        for name, liking in (likings | (take.among(present) if take.among else {})).items():
            each[name].append(outcome(liking, take.values, offered))
    methods = {}
    for name, liking in likings.items():
        stacked = np.stack(each[name] or [np.full(take.values.shape[:2], np.nan)], axis=-1)
        by_first_metric = Liking(liking.scores[0]) if liking.scores.ndim == 3 else liking
        agreement = [outcome(by_first_metric, values, judged) for values in take.people.values()]
        methods[name] = np.vstack([nan_mean(stacked, axis=-1), *agreement])
    return TakeOutcomes(take.name, ~np.isnan(methods["random"][0]), methods)


def _rigs(ego: Marks) -> list[Marks]:
    """Mark each pair of an ego view and an exo view."""
    one = np.eye(len(ego), dtype=bool)
    return [one[first] | one[second] for first in np.flatnonzero(ego) for second in np.flatnonzero(~ego)]
