"""Labels from a file of scores or captions, and how they join those that a run has."""

import dataclasses
import shlex
from collections.abc import Collection
from typing import Literal

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from langview.config import Settings
from langview.datasets.readers.scores import read_score_file, respelt, rows_by_take
from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.labeling.labels import LabelRecipe, LabelsArtifact, labels_destination, refresh_statistics, take_labels
from langview.labeling.scorers import Cider
from langview.parallel import thread_map
from langview.records import Problem, Take
from langview.runtime.progress import log
from langview.workspace import Picked, Run, TakeLabels, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.clip_ids import SpanIndex
from langview.workspace.settings import RunSettings
from langview.workspace.take_files import packing


class GivenFile:
    """Scores or captions that come from a file instead of a captioner."""

    def __init__(
        self,
        location: Location,
        value: Literal["score", "caption"],
        takes: Collection[str],
        encoding: str | None = None,
    ) -> None:
        self.location = location
        self.option = f"--{value}s {shlex.quote(location.uri)}"
        self.holds_captions = value == "caption"
        self._value = value
        self._table = read_score_file(location, value=value, takes=takes, encoding=encoding)
        self.captioners: list[str] = pc.unique(self._table["captioner"]).to_pylist()
        """In the order of their first rows, which decides where no two agree."""
        self._rows = rows_by_take(self._table)

    @property
    def takes(self) -> set[str]:
        return set(self._rows)

    def arrays(
        self, take: Take, views_set_aside: set[str | None]
    ) -> tuple[NDArray[np.float64], NDArray[np.object_], list[Problem]]:
        """Lay a take's rows out as clips x captioners x views: its scores, its captions, and what fits no clip."""
        views = {view.name: index for index, view in enumerate(take.views)}
        shape = len(take.clips), len(self.captioners), len(views)
        scores, captions = np.full(shape, np.nan), np.full(shape, None, object)
        spans = SpanIndex([clip.span for clip in take.clips])
        clips: dict[tuple[float, float], int | None] = {}
        seen: dict[tuple[int, int, int], object] = {}
        known = [*views, *filter(None, views_set_aside)]
        for row in respelt(self._table.take(self._rows[take.name]), "view", known).to_pylist():
            span, view = (row["start"], row["end"]), row["view"]
            if view not in views and view not in views_set_aside:
                raise InputError(f"{self.location}: take {take.name} has no view {view!r}, only {', '.join(views)}.")
            if span not in clips:
                clips[span] = spans.nearest(span)
            clip, value = clips[span], row[self._value]
            if clip is None or view not in views or value is None or value != value:
                continue
            cell = clip, self.captioners.index(row["captioner"]), views[view]
            if seen.setdefault(cell, value) != value:
                raise InputError(
                    f"{self.location}: take {take.name}, view {view}, {span[0]:g} to {span[1]:g} s has two different "
                    f"{self._value}s. If they come from two captioners, add a `captioner` column."
                )
            scores[cell] = np.nan if row["score"] is None else row["score"]
            captions[cell] = row["caption"]
        strays = [span for span, clip in clips.items() if clip is None]
        return scores, captions, [self._no_such_clips(take, strays)] if strays else []

    def _no_such_clips(self, take: Take, spans: list[tuple[float, float]]) -> Problem:
        reason = f"{self.location}: {len(spans)} span(s) match no clip, the first {spans[0][0]:g} to {spans[0][1]:g} s"
        return Problem(take=take.name, stage="label", reason=reason)


class FileLabels:
    """The labels of the picked takes that a file names. The file is checked as a whole before any label changes."""

    def __init__(self, workspace: Workspace, picked: Picked, settings: Settings, file: GivenFile) -> None:
        self._workspace, self._picked, self._settings, self._file = workspace, picked, settings, file
        named, self._cider = file.takes, Cider(workspace, settings.label)
        self.takes = [name for name in picked if name in named]
        if unknown := named - set(workspace.take_names()):
            log.warning(
                "%s names %d take(s) that the workspace lacks, such as %r.", file.location, len(unknown), min(unknown)
            )
        usable = 0
        for _, scores, texts, _ in thread_map(self._lay_out, self.takes, workspace.threads):
            usable += int((np.not_equal(texts, np.array(None)) if file.holds_captions else np.isfinite(scores)).sum())
        if not usable:
            raise InputError(f"{file.location}: no row matches a take and a clip of {workspace.root}.")

    def apply(self, request: RunRequest, chosen: RunSettings, refresh: bool) -> Run:
        """Store the labels, and say which run has them."""
        if refresh:
            refresh_statistics(self._workspace)
        run = labels_destination(request, lambda: self._would_lose_labels(request.run, request.is_trial))
        with chosen.remembered_by(run), packing(len(self.takes)):
            self._save(run, request.overwrite)
        return run

    def _would_lose_labels(self, run: Run, is_trial: bool) -> bool:
        """Say whether a label would go that the file has no row for, or a trial would change one."""
        last = LabelRecipe.last_used(self._workspace, run)
        for name in self.takes:
            artifact = LabelsArtifact(run, self._workspace.take(name), last)
            if (old := artifact.stored) is None:
                continue
            take, new, _ = self._label(name)
            is_stale = artifact.is_stale()
            if is_trial and not is_stale and (not old.given or _disagree(old, new)):
                return True
            left_out = set(old.spans).intersection(clip.span for clip in take.clips).difference(new.spans)
            is_asked_for = self._file.option in old.given.splitlines() and not is_trial
            if left_out and (not old.given or (is_stale and not is_asked_for)):
                return True
        return False

    def _save(self, run: Run, overwrite: bool) -> None:
        """Add to the current labels that files gave, unless `overwrite` is set. Others are replaced, take by take."""
        rules, file = self._settings.label, self._file
        # The labels of other takes are judged by the stored settings.
        if run.settings("label") is None or set(run.label_files.names()) <= set(self.takes):
            recipe = digest(file.location.fingerprint(), file.holds_captions and rules.cider, rules.rule())
            run.save_settings("label", self._settings.dump("label") | {"file": file.location.uri, "recipe": recipe})
        last = LabelRecipe.last_used(self._workspace, run)
        for name in self.takes:
            take, labels, problems = self._label(name)
            artifact = LabelsArtifact(run, take, last)
            old, whole, given = artifact.stored, self._picked[name] is None, [file.option]
            adds = old and old.given and not overwrite and not artifact.is_stale()
            if old and adds and not set(old.spans) <= set(labels.spans):
                labels, whole = _joined(take, old, labels), whole or bool(old.stamp)
                given = [option for option in old.given.splitlines() if option != file.option] + given
            run.problems.replace("label", name, problems)
            artifact.save(labels, whole=whole, given="\n".join(given))

    def _lay_out(self, name: str) -> tuple[Take, np.ndarray, np.ndarray, list[Problem]]:
        take, problems = self._workspace.take(name), self._workspace.problems.read("import", name)
        return take, *self._file.arrays(take, {problem.view for problem in problems})

    def _label(self, name: str) -> tuple[Take, TakeLabels, list[Problem]]:
        take, scores, texts, problems = self._lay_out(name)
        if self._file.holds_captions:
            scores = self._cider.score_captions(take, texts.transpose(1, 2, 0)).transpose(2, 0, 1)
        if (limit := self._picked[name]) is not None:
            scores[limit:] = np.nan
        scored = scores, texts if np.not_equal(texts, np.array(None)).any() else None
        return take, take_labels(take, self._file.captioners, scored, self._settings.label.rule()), problems


def note_the_file(workspace: Workspace, run: Run) -> None:
    """Older labels do not say that a file gave them. Only the run's settings do, and those may be about to change."""
    if not (uri := (run.settings("label") or {}).get("file")):
        return
    last = LabelRecipe.last_used(workspace, run)

    def note(name: str) -> None:
        artifact = LabelsArtifact(run, workspace.take(name), last)
        if (labels := artifact.stored) and not labels.inputs and not artifact.is_stale():
            given = f"--{'scores' if labels.captions is None else 'captions'} {shlex.quote(uri)}"
            artifact.save(labels, whole=artifact.is_whole(), given=given)

    list(thread_map(note, run.label_files.names(), workspace.threads))


def _disagree(old: TakeLabels, new: TakeLabels) -> bool:
    row_of = {span: row for row, span in enumerate(old.spans)}
    return any(
        not np.array_equal(old.scores[row_of[span]], scores, equal_nan=True) or (old.best[row_of[span]] != best).any()
        for span, scores, best in zip(new.spans, new.scores, new.best, strict=True)
        if span in row_of
    )


def _joined(take: Take, old: TakeLabels, new: TakeLabels) -> TakeLabels:
    """Give the new labels, and the old ones of the other clips. Both are of the take as it is."""
    captioners, labelled = list(dict.fromkeys(old.captioners + new.captioners)), {*old.spans, *new.spans}
    spans = [clip.span for clip in take.clips if clip.span in labelled]
    row_of, shape = {span: row for row, span in enumerate(spans)}, (len(spans), len(captioners), len(new.views))
    scores, captions = np.full(shape, np.nan), np.full(shape, None, object)
    best, confidence = np.zeros(shape[::2], bool), np.zeros(len(spans))
    combined = np.full(shape[::2], np.nan)
    for part in (old, new):
        rows = [row_of[span] for span in part.spans]
        cells = np.ix_(rows, [captioners.index(name) for name in part.captioners])
        scores[rows], captions[rows] = np.nan, None
        scores[cells], captions[cells] = part.scores, part.captions
        best[rows], confidence[rows], combined[rows] = part.best, part.confidence, part.combined
    return dataclasses.replace(
        new,
        spans=spans,
        captioners=captioners,
        scores=scores,
        captions=None if old.captions is None and new.captions is None else captions,
        best=best,
        confidence=confidence,
        weighted=None if old.weighted is None and new.weighted is None else combined,
    )
