"""The figures at the top of the report, added up take by take."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from langview.reporting.clips import TakeResults


@dataclass
class ViewShare:
    """Of the clips in takes that have this view. A clip with tied views is shared between them."""

    labelled: int = 0
    best: float = 0.0
    selected: int = 0
    chosen: int = 0


@dataclass
class Agreement:
    """Over clips whose label rules out at least one of the views that the selector could choose."""

    clips: int = 0
    agreed: int = 0
    by_chance: float = 0.0


@dataclass
class Summary:
    takes: int = 0
    clips: int = 0
    labelled: int = 0
    selected: int = 0
    ties: int = 0
    views: defaultdict[str, ViewShare] = field(default_factory=lambda: defaultdict(ViewShare))
    splits: defaultdict[str, Agreement] = field(default_factory=lambda: defaultdict(Agreement))
    showable: dict[str, int] = field(default_factory=dict)
    """By take, how many clips have a label or a selection."""

    def add(self, results: TakeResults) -> None:
        take, chosen, winners = results.take, results.chosen, results.best.sum(axis=1)
        labelled, selected = int(results.labelled.sum()), int(results.selected.sum())
        self.takes += 1
        self.clips += len(take.clips)
        self.labelled += labelled
        self.selected += selected
        self.ties += int((winners > 1).sum())
        self.showable[take.name] = int((results.labelled | results.selected).sum())

        wins = (results.best / np.maximum(winners, 1)[:, None]).sum(axis=0)
        for view, best, times in zip(take.views, wins, chosen.sum(axis=0), strict=True):
            share = self.views[view.name]
            share.labelled += labelled
            share.best += float(best)
            share.selected += selected
            share.chosen += int(times)

        offered = ~np.isnan(results.probabilities)
        right, choices = (results.best & offered).sum(axis=1), offered.sum(axis=1)
        agreed = (results.best & chosen).sum(axis=1)
        for row in np.flatnonzero(results.labelled & (right < choices)):
            agreement = self.splits[take.clips[row].split]
            agreement.clips += 1
            agreement.agreed += int(agreed[row])
            agreement.by_chance += float(right[row] / choices[row])
