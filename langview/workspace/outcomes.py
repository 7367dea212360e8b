"""A run's last word on each clip: its correction, or else its label, or else its selector's choice."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.parallel import thread_map
from langview.records import Clip, Take
from langview.workspace.corrections import corrected_labels, deciding_scores, labelled_takes
from langview.workspace.results import aligned
from langview.workspace.runs import Run
from langview.workspace.workspace import Workspace


@dataclass(frozen=True)
class TakeOutcome:
    take: Take
    clips: list[Clip]
    """Those that have a best view."""
    best: NDArray[np.bool_]
    scores: NDArray[np.float64]
    """These two are clips x the take's views. A score is NaN where there is none."""
    confidence: NDArray[np.float64]
    sources: list[str]
    """For each clip: `correction`, `model` or `selector`."""


def outcomes(workspace: Workspace, run: Run) -> Iterator[TakeOutcome]:
    """Yield the takes that have any outcome, by name."""
    names = sorted({*labelled_takes(workspace, run), *run.selection_files.names()})
    found = thread_map(lambda name: take_outcome(workspace, run, workspace.take(name)), names, workspace.threads)
    return (outcome for outcome in found if outcome.clips)


def take_outcome(workspace: Workspace, run: Run, take: Take) -> TakeOutcome:
    scores = np.full((len(take.clips), len(take.views)), np.nan)
    if selections := run.selections(take.name):
        scores = aligned(take, selections, selections.probabilities)
    confidence = np.fmax.reduce(scores, axis=1)
    best = (np.arange(len(take.views)) == np.nan_to_num(scores, nan=-1).argmax(axis=1)[:, None]) & ~np.isnan(scores)
    sources = np.full(len(take.clips), "selector", object)
    if found := corrected_labels(workspace, run, take):
        labels = found.labels
        marks = aligned(take, labels, labels.best, False)
        has_label = np.asarray(marks.any(axis=1))
        row_of = {span: row for row, span in enumerate(labels.spans)}
        rows = [row_of[clip.span] for clip, has in zip(take.clips, has_label, strict=True) if has]
        best[has_label], confidence[has_label] = marks[has_label], labels.confidence[rows]
        scores[has_label] = aligned(take, labels, deciding_scores(labels))[has_label]
        sources[has_label] = np.where(found.is_corrected[rows], "correction", "model")
    kept = best.any(axis=1)
    clips = [clip for clip, keep in zip(take.clips, kept, strict=True) if keep]
    return TakeOutcome(take, clips, best[kept], scores[kept], confidence[kept], sources[kept].tolist())
