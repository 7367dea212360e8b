"""A run's labels with people's corrections laid over them. The stored labels stay the model's own."""

import dataclasses
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langview.keys import digest
from langview.parallel import thread_map
from langview.records import Clip, Span, Take
from langview.scores import standardised_means
from langview.workspace.judgements import Judgement, newest, sort_out
from langview.workspace.results import TakeLabels, aligned
from langview.workspace.runs import Run
from langview.workspace.workspace import Workspace

_JUST_ABOVE = 1e-3


@dataclass(frozen=True)
class CorrectedLabels:
    labels: TakeLabels
    """In a corrected clip every source gives the chosen views 1 and the others 0, and the confidence is 1."""
    is_corrected: NDArray[np.bool_]
    """For each of `labels.spans`."""
    key: str
    """Changes whenever the take's corrections do. Empty where it has none, and `labels` is then as stored."""
    own: TakeLabels | None
    """What the model said."""


@dataclass(frozen=True)
class CorrectionStatus:
    in_use: int
    unused: dict[str, str]
    """By `clip_id`, why a correction is not in use. It is kept, and comes into use again if its clip comes back."""


@dataclass(frozen=True)
class TakeOutcome:
    """A run's last word on each clip: its correction, or else its label, or else its selector's choice."""

    take: Take
    clips: list[Clip]
    """Those that have a best view."""
    best: NDArray[np.bool_]
    scores: NDArray[np.float64]
    """These two are clips x the take's views. A score is NaN where there is none."""
    confidence: NDArray[np.float64]
    sources: list[str]
    """For each clip: `correction`, `model` or `selector`."""


def corrected_labels(workspace: Workspace, run: Run, take: Take) -> CorrectedLabels | None:
    """Give the labels to learn from, cut by and export, or None where a take has neither labels nor corrections."""
    own, chosen = run.labels(take.name), corrections(workspace, take)
    if chosen:
        return _laid_over(take, own or _no_labels(take), chosen, own)
    return None if own is None else CorrectedLabels(own, np.zeros(len(own.spans), bool), "", own)


def corrections(workspace: Workspace, take: Take) -> dict[Span, tuple[str, ...]]:
    """Give the best views of each corrected clip that the take still has."""
    fitting, _ = sort_out(take, workspace.judgements.read(take.name))
    last = newest(each for each in fitting if each.good)
    return {span: tuple(view.name for view in take.views if view.name in last[span].good) for span in sorted(last)}


def corrections_key(chosen: dict[Span, tuple[str, ...]]) -> str:
    return digest(list(chosen.items())) if chosen else ""


def labelled_takes(workspace: Workspace, run: Run) -> list[str]:
    """Name the takes for which `corrected_labels` may have something."""
    judged = set(workspace.judgements.takes())
    return sorted({*run.label_files.names(), *(judged and judged.intersection(workspace.take_names()))})


def all_corrections(workspace: Workspace) -> list[tuple[Judgement, str]]:
    """Give each clip's correction, with why it is not in use, or with no reason where it is."""
    names = workspace.judgements.takes()
    present = set(workspace.take_names() if names else ())
    found = []
    for name in names:
        judgements = [each for each in workspace.judgements.read(name) if each.good]
        fitting, unused = sort_out(workspace.take(name) if judgements and name in present else None, judgements)
        last = {each.span: (each, why) for each, why in [*unused, *((each, "") for each in fitting)]}
        found += [last[span] for span in sorted(last)]
    return found


def correction_status(workspace: Workspace) -> CorrectionStatus:
    found = all_corrections(workspace)
    unused = {each.clip_id: why for each, why in found if why}
    return CorrectionStatus(len(found) - len(unused), unused)


def best_views(labels: TakeLabels) -> dict[Span, tuple[str, ...]]:
    marks = zip(labels.spans, labels.best.tolist(), strict=True)
    return {span: tuple(itertools.compress(labels.views, best)) for span, best in marks}


def deciding_scores(labels: TakeLabels) -> NDArray[np.float64]:
    """Give the combined scores. Where a vote overruled them, its winners are raised until they are just on top."""
    combined = labels.combined
    worst_in = np.fmin.reduce(np.where(labels.best, combined, np.nan), axis=1, keepdims=True)
    best_out = np.fmax.reduce(np.where(labels.best, np.nan, combined), axis=1, keepdims=True)
    return np.where(labels.best & (worst_in <= best_out), combined + best_out - worst_in + _JUST_ABOVE, combined)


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


def _no_labels(take: Take) -> TakeLabels:
    views = [view.name for view in take.views]
    nothing = np.zeros((0, 1, len(views)))
    return TakeLabels(take.name, [], views, ["correction"], nothing, None, nothing[:, 0] > 0, np.zeros(0), "")


def _laid_over(
    take: Take, stored: TakeLabels, chosen: dict[Span, tuple[str, ...]], own: TakeLabels | None
) -> CorrectedLabels:
    confidence = dict(zip(stored.spans, stored.confidence, strict=True)) | dict.fromkeys(chosen, 1.0)
    kept = np.array([clip.span in confidence for clip in take.clips])
    spans = [clip.span for clip in take.clips if clip.span in confidence]
    is_corrected = np.array([span in chosen for span in spans])
    marks = np.array([[view.name in best for view in take.views] for best in chosen.values()])
    middles = [(start + end) / 2 for start, end in chosen]
    scores = np.where(marks | np.stack([view.recorded(middles) for view in take.views], axis=1), marks, np.nan)[:, None]

    def laid_out(array: NDArray[Any], fill: object, corrected: object) -> NDArray[Any]:
        rows: NDArray[Any] = aligned(take, stored, array, fill)[kept]
        rows[is_corrected] = corrected
        return rows

    labels = dataclasses.replace(
        stored,
        spans=spans,
        views=[view.name for view in take.views],
        scores=laid_out(stored.scores, np.nan, scores),
        captions=None if stored.captions is None else laid_out(stored.captions, None, None),
        best=laid_out(stored.best, False, marks),
        confidence=np.array([confidence[span] for span in spans]),
        weighted=None if stored.weighted is None else laid_out(stored.weighted, np.nan, standardised_means(scores)),
    )
    return CorrectedLabels(labels, is_corrected, corrections_key(chosen), own)
