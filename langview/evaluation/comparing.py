"""Measuring the runs, each fixed camera and chance against judgements, from what is stored."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from langview.datasets.readers.values import natural_order
from langview.errors import InputError, StaleError
from langview.evaluation.agreement import Tally, choices, scores_of
from langview.evaluation.judged import CORRECTIONS, SAMPLE, JudgedTake
from langview.evaluation.methods import DATASET_BEST
from langview.labeling.current import make_method_current
from langview.metrics.ranking import Accuracy, Marks, accuracy
from langview.metrics.significance import Array
from langview.models.selector.sources import selector_in_use
from langview.parallel import thread_map
from langview.records import Take
from langview.workspace import Run, TakeLabels, TakeSelections, Workspace
from langview.workspace.artifacts import command
from langview.workspace.results import aligned

_MOTION, _CHANCE = "motion", "chance"


@dataclass(frozen=True)
class RunMethod:
    """A run's labels, or its selector's choices."""

    run: Run
    is_selector: bool

    @property
    def name(self) -> str:
        return f"{'selector' if self.is_selector else 'labels'}:{self.run.name}"

    def stored(self, take: str) -> TakeLabels | TakeSelections | None:
        return self.run.selections(take) if self.is_selector else self.run.labels(take)


def run_methods(
    workspace: Workspace, takes: Collection[str], only: Sequence[str]
) -> tuple[list[RunMethod], dict[str, str]]:
    """Give the methods that have current results, and why each other one has none. `only` names runs or methods."""
    runs = [workspace.run(name) for name in workspace.run_names()]
    stored = [RunMethod(run, False) for run in runs if run.label_files.names()]
    stored += [RunMethod(run, True) for run in runs if run.selection_files.names() or selector_in_use(run)]
    if unknown := set(only) - {name for method in stored for name in (method.name, method.run.name)}:
        known = ", ".join(method.name for method in stored) or "none yet"
        raise InputError(f"{workspace.root}: no run or method {min(unknown)!r} has results. There is {known}.")
    methods, skipped = [], {}
    for method in stored:
        if only and method.name not in only and method.run.name not in only:
            continue
        if method.is_selector and not method.run.selection_files.names():
            skipped[method.name] = f"It has chosen nothing yet. Run {command('select', workspace, method.run)}."
            continue
        try:
            make_method_current(workspace, method.name, takes)
            methods.append(method)
        except StaleError as error:
            skipped[method.name] = str(error)
    return methods, skipped


def differences(
    workspace: Workspace, takes: Sequence[str], methods: Sequence[RunMethod], tally: Tally
) -> Iterator[pa.Table]:
    """Fill the tally, and yield the pieces of the table of clips in which methods differ."""

    def read(name: str) -> tuple[Take, dict[str, Marks]]:
        take = workspace.take(name)
        return take, {method.name: choices(take, found) for method in methods if (found := method.stored(name))}

    yield tally.schema.empty_table()
    for take, best in thread_map(read, takes if len(methods) > 1 else (), workspace.threads):
        yield tally.add(take, best)


class Scoreboard:
    """Holds each method's scores of the judged takes."""

    def __init__(self, workspace: Workspace, judged: Sequence[JudgedTake], methods: Sequence[RunMethod], own: bool):
        """`own` says that the judgements are the workspace's, which `train` reads as corrections."""
        found = thread_map(lambda each: _scores(each.take, methods), judged, workspace.threads)
        self._scores = {each.take.name: scores for each, scores in zip(judged, found, strict=True)}
        self._taught = {method.name for method in methods if own and _learnt_corrections(method)}
        views = {view.name for each in judged for view in each.take.views}
        fixed = [f"view:{view}" for view in sorted(views, key=natural_order)]
        self._names = [*(method.name for method in methods), _MOTION, DATASET_BEST, _CHANCE, *fixed]

    def measure(self, judged: Sequence[JudgedTake]) -> dict[str, Accuracy]:
        """Give the figures of each method that has a score for any of these judgements."""
        by_method = defaultdict(list)
        for each in judged:
            for name, scores in self._scores[each.take.name].items():
                by_method[name].append((_unseen(each) if name in self._taught else each).against(scores))
        figures = {name: accuracy(by_method[name]) for name in self._names if name in by_method}
        return {name: found for name, found in figures.items() if found.clips}

    def by_source(self, judged: Sequence[JudgedTake]) -> dict[str, dict[str, Accuracy]]:
        groups = defaultdict(list)
        for each in judged:
            for source in set(each.sources.tolist()):
                groups[source].append(each.only(each.sources == source))
        return {source: self.measure(groups[source]) for source in sorted(groups, key=natural_order)}


def _learnt_corrections(method: RunMethod) -> bool:
    used = selector_in_use(method.run) if method.is_selector else None
    return bool(used and used.own_card and used.own_card.corrected_clips)


def _unseen(judged: JudgedTake) -> JudgedTake:
    """A selector is not tested on the very answers that it was trained on."""
    return judged.only((judged.splits != "train") | ~np.isin(judged.sources, (SAMPLE, CORRECTIONS)))


def _scores(take: Take, methods: Sequence[RunMethod]) -> Mapping[str, Array]:
    middles = [(clip.start + clip.end) / 2 for clip in take.clips]
    level = np.where(np.stack([view.recorded(middles) for view in take.views], axis=1), 0.0, np.nan)
    found = {_CHANCE: level}
    for view, mark in zip(take.views, np.eye(len(take.views)), strict=True):
        found[f"view:{view.name}"] = level + mark
        if view.name == take.best_exo:
            found[DATASET_BEST] = level + mark
    for method in methods:
        if stored := method.stored(take.name):
            found[method.name] = scores_of(take, stored)
        if isinstance(stored, TakeLabels) and _MOTION in stored.scorers:
            motion, known = aligned(take, stored, stored.scores[:, stored.scorers.index(_MOTION)]), found.get(_MOTION)
            found[_MOTION] = (
                motion if known is None else np.where(np.isnan(known).all(axis=1, keepdims=True), motion, known)
            )
    return found
