"""A run's results for each take, and the figures at the top of the report, which add them up."""

import itertools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from langview.labeling.consensus import top_views
from langview.records import Span, Take
from langview.workspace import Run
from langview.workspace.results import aligned

CONFIDENCE_BINS = 10


@dataclass(frozen=True)
class TakeResults:
    """Arrays in the order of the take's clips and views. What the run lacks is NaN, None or False."""

    take: Take
    captioners: list[str]
    scores: NDArray[np.float64]
    """Clips x captioners x views."""
    captions: NDArray[np.object_]
    best: NDArray[np.bool_]
    """The label in use, which is the correction where there is one. The scores are always the model's."""
    confidence: NDArray[np.float64]
    probabilities: NDArray[np.float64]
    combined: NDArray[np.float64]
    """Clips x views, where the label comes from a weighted mean of scorers."""
    own_best: NDArray[np.bool_]
    corrected: NDArray[np.bool_]

    @classmethod
    def read(cls, take: Take, run: Run, labelled: Run, chosen: dict[Span, tuple[str, ...]]) -> "TakeResults":
        """`chosen` has the take's corrections."""
        labels, selections = labelled.labels(take.name), run.selections(take.name)
        captioners = labels.captioners if labels else []
        clips, views = len(take.clips), len(take.views)
        results = cls(
            take,
            captioners,
            scores=np.full((clips, len(captioners), views), math.nan),
            captions=np.full((clips, len(captioners), views), None, object),
            best=np.zeros((clips, views), bool),
            confidence=np.full(clips, math.nan),
            probabilities=np.full((clips, views), math.nan),
            combined=np.full((clips, views), math.nan),
            own_best=np.zeros((clips, views), bool),
            corrected=np.zeros(clips, bool),
        )
        if labels:
            results.scores[:] = aligned(take, labels, labels.scores)
            if labels.captions is not None:
                results.captions[:] = aligned(take, labels, labels.captions, None)
            if labels.weighted is not None:
                results.combined[:] = aligned(take, labels, labels.weighted)
            results.best[:] = results.own_best[:] = aligned(take, labels, labels.best, False)
            by_span = dict(zip(labels.spans, labels.confidence, strict=True))
            results.confidence[:] = [by_span.get(clip.span, math.nan) for clip in take.clips]
        if selections:
            results.probabilities[:] = aligned(take, selections, selections.probabilities)
        for row, clip in enumerate(take.clips if chosen else ()):
            if clip.span in chosen:
                results.best[row] = [view.name in chosen[clip.span] for view in take.views]
                results.corrected[row], results.confidence[row] = True, math.nan
        return results

    def only(self, places: NDArray[np.int64]) -> "TakeResults":
        """Keep some clips. `places` counts among those that have a label or a selection."""
        showable = np.flatnonzero(self.labelled | self.selected)
        rows = showable[places[places < len(showable)]]  # another job may have changed the run since it was counted
        views = tuple(view.model_copy(update={"poses": ()}) for view in self.take.views)
        take = Take(name=self.take.name, views=views, clips=tuple(self.take.clips[row] for row in rows))
        arrays = {name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return TakeResults(take, self.captioners, **arrays)

    @property
    def labelled(self) -> NDArray[np.bool_]:
        return np.asarray(self.best.any(axis=1))

    @property
    def selected(self) -> NDArray[np.bool_]:
        return np.asarray(~np.isnan(self.probabilities).all(axis=1))

    @property
    def chosen(self) -> NDArray[np.bool_]:
        """Clips x views: the selector's choice."""
        chosen = np.zeros_like(self.best)
        rows = np.flatnonzero(self.selected)
        if len(rows):
            chosen[rows, np.nanargmax(self.probabilities[rows], axis=1)] = True
        return chosen

    @property
    def tops(self) -> NDArray[np.bool_]:
        """Clips x captioners x views: each captioner's best views. It has none where it scores all alike."""
        tops = top_views(self.scores)
        return np.asarray(tops & (tops != ~np.isnan(self.scores)).any(axis=2, keepdims=True))


@dataclass
class ViewShare:
    """Of the clips in takes that have this view. A clip with tied views is shared between them."""

    labelled: int = 0
    best: float = 0.0
    selected: int = 0
    chosen: int = 0


@dataclass
class Agreement:
    clips: int = 0
    agreed: int = 0
    by_chance: float = 0.0

    def add(self, ours: NDArray[np.bool_], theirs: NDArray[np.bool_], offered: NDArray[np.bool_]) -> None:
        """Count the clips in which two sets of best views meet. All are clips x views.

        A clip is left out where either set holds none of the offered views, or all: it then says nothing.
        """
        views, first, second = offered.sum(axis=1), (ours & offered).sum(axis=1), (theirs & offered).sum(axis=1)
        telling = (np.minimum(first, second) > 0) & (np.maximum(first, second) < views)
        self.clips += int(telling.sum())
        self.agreed += int((ours & theirs & offered)[telling].any(axis=1).sum())
        self.by_chance += float(chance_to_meet(views[telling], first[telling], second[telling]).sum())


def chance_to_meet(
    views: NDArray[np.int64], first: NDArray[np.int64], second: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Give the chance that `second` views, drawn at random, include one of `first` given ones."""
    missing = np.ones(len(views))
    for drawn in range(second.max(initial=0)):
        missing *= np.where(drawn < second, (views - first - drawn).clip(min=0) / (views - drawn).clip(min=1), 1)
    return 1 - missing


@dataclass
class Summary:
    takes: int = 0
    clips: int = 0
    labelled: int = 0
    selected: int = 0
    ties: int = 0
    corrected: int = 0
    is_weighted: bool = False
    """Whether any label is a weighted mean of scorers."""
    views: defaultdict[str, ViewShare] = field(default_factory=lambda: defaultdict(ViewShare))
    splits: defaultdict[str, Agreement] = field(default_factory=lambda: defaultdict(Agreement))
    """The selector against the labels."""
    captioners: defaultdict[tuple[str, str], Agreement] = field(default_factory=lambda: defaultdict(Agreement))
    winners: Counter[int] = field(default_factory=Counter)
    """How many labels have so many views."""
    all_tie: int = 0
    confidence: NDArray[np.int64] = field(default_factory=lambda: np.zeros(CONFIDENCE_BINS, np.int64))
    showable: dict[str, int] = field(default_factory=dict)
    """By take, how many clips have a label or a selection."""

    def add(self, results: TakeResults) -> None:
        take, chosen, winners = results.take, results.chosen, results.best.sum(axis=1)
        labelled, selected = int(results.labelled.sum()), int(results.selected.sum())
        self.takes += 1
        self.clips += len(take.clips)
        self.labelled += labelled
        self.selected += selected
        self.corrected += int(results.corrected.sum())
        self.is_weighted |= not np.isnan(results.combined).all()
        self.ties += int((winners > 1).sum())
        self.showable[take.name] = int((results.labelled | results.selected).sum())

        wins = (results.best / np.maximum(winners, 1)[:, None]).sum(axis=0)
        for view, best, times in zip(take.views, wins, chosen.sum(axis=0), strict=True):
            share = self.views[view.name]
            share.labelled += labelled
            share.best += float(best)
            share.selected += selected
            share.chosen += int(times)

        splits = np.array([clip.split for clip in take.clips])
        for split in set(splits[results.labelled & results.selected].tolist()):
            rows = splits == split
            self.splits[split].add(results.best[rows], chosen[rows], ~np.isnan(results.probabilities[rows]))
        self._add_labels(results)

    def _add_labels(self, results: TakeResults) -> None:
        winners, scored = results.best.sum(axis=1), ~np.isnan(results.scores)
        self.winners.update(winners[winners > 0].tolist())
        self.all_tie += int(((winners > 1) & (winners == scored.any(axis=1).sum(axis=1))).sum())
        known = results.confidence[results.labelled & np.isfinite(results.confidence)]
        bins = (known * CONFIDENCE_BINS).astype(int).clip(0, CONFIDENCE_BINS - 1)
        self.confidence += np.bincount(bins, minlength=CONFIDENCE_BINS)
        by_name = sorted((name, at) for at, name in enumerate(results.captioners))
        for (one, first), (other, second) in itertools.combinations(by_name, 2):
            both = scored[:, first] & scored[:, second]  # after a cascade, a captioner has seen only some views
            tops = top_views(np.where(both[:, None], results.scores[:, [first, second]], np.nan))
            self.captioners[one, other].add(tops[:, 0], tops[:, 1], both)

    def views_by_use(self) -> list[str]:
        """Name the views, those that most clips have first."""
        return sorted(self.views, key=lambda name: (-self.views[name].labelled, -self.views[name].selected, name))
