"""A take's clips, joined with what a run made of them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.labeling.consensus import top_views
from langview.records import Take
from langview.workspace import Run
from langview.workspace.results import aligned


@dataclass(frozen=True)
class TakeResults:
    """Arrays in the order of the take's clips and views. What the run lacks is NaN, None or False."""

    take: Take
    captioners: list[str]
    scores: NDArray[np.float64]
    """Clips x captioners x views."""
    captions: NDArray[np.object_]
    best: NDArray[np.bool_]
    confidence: NDArray[np.float64]
    probabilities: NDArray[np.float64]

    @classmethod
    def read(cls, take: Take, run: Run, labelled: Run) -> "TakeResults":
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
        )
        if labels:
            results.scores[:] = aligned(take, labels, labels.scores)
            if labels.captions is not None:
                results.captions[:] = aligned(take, labels, labels.captions, None)
            results.best[:] = aligned(take, labels, labels.best, False)
            by_span = dict(zip(labels.spans, labels.confidence, strict=True))
            results.confidence[:] = [by_span.get(clip.span, math.nan) for clip in take.clips]
        if selections:
            results.probabilities[:] = aligned(take, selections, selections.probabilities)
        return results

    def only(self, places: NDArray[np.int64]) -> "TakeResults":
        """Keep some clips. `places` counts among those that have a label or a selection."""
        showable = np.flatnonzero(self.labelled | self.selected)
        rows = showable[places[places < len(showable)]]  # another job may have changed the run since it was counted
        views = tuple(view.model_copy(update={"poses": ()}) for view in self.take.views)
        take = Take(name=self.take.name, views=views, clips=tuple(self.take.clips[row] for row in rows))
        labels = self.scores[rows], self.captions[rows], self.best[rows], self.confidence[rows]
        return TakeResults(take, self.captioners, *labels, self.probabilities[rows])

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
