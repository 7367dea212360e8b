"""The ways of choosing a view, by name. They read what is stored, and run no model."""

import fnmatch
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

import numpy as np

from langview.errors import InputError
from langview.evaluation.ranking import Array, Liking, Marks, only
from langview.evaluation.sources import Sources, Term, read_sources
from langview.keys import digest
from langview.metrics.words import words
from langview.records import Take
from langview.scores import standardised_means
from langview.workspace import Value, Workspace
from langview.workspace.results import aligned

NAIVE = ("ego", "random", "random_exo")

MakeCurrent: TypeAlias = Callable[[str, Iterable[str]], None]
"""Brings what a method reads of the named takes up to date, or raises StaleError."""

_ABOVE_ANY_STANDARDISED_SCORE = 1e3


def ego_views(views: Sequence[str], pattern: str) -> Marks:
    return np.array([fnmatch.fnmatchcase(view.lower(), pattern.lower()) or view == pattern for view in views], bool)


def naive_likings(ego: Marks, clips: int) -> dict[str, Liking]:
    return dict(zip(NAIVE, (only(views, clips) for views in (ego, np.ones_like(ego), ~ego)), strict=True))


def baseline_likings(workspace: Workspace, take: Take, sources: Sources) -> dict[str, Liking]:
    @functools.cache
    def stored(key: str) -> list[dict[tuple[float, float, str], Value]]:
        return [workspace.outputs(key).read(view) for view in take.views]

    def numbers(term: Term) -> Array:
        rows = [[_number(answers.get((*clip.span, term.query))) for answers in stored(term.key)] for clip in take.clips]
        return term.weight * np.array(rows, np.float64).reshape(len(take.clips), len(take.views))

    return {name: Liking(np.sum(list(map(numbers, terms)), axis=0)) for name, terms in sources.baselines.items()}


def run_likings(workspace: Workspace, take: Take, name: str) -> dict[str, Liking]:
    """Give what a run has for this take: the choices of its selector, and those of its labels."""
    run, found = workspace.run(name), dict[str, Liking]()
    if selections := run.selections(take.name):
        found |= selector_likings(name, aligned(take, selections, selections.probabilities))
    if labels := run.labels(take.name):
        scores = standardised_means(labels.scores)
        on_top = np.where(labels.best, _ABOVE_ANY_STANDARDISED_SCORE, scores)
        found[f"labels:{name}"] = Liking(aligned(take, labels, on_top))
        found[f"labels:{name}:worst"] = Liking(aligned(take, labels, -on_top))
    return found


def selector_likings(run: str, probabilities: Array) -> dict[str, Liking]:
    return {
        f"selector:{run}": Liking(probabilities),
        f"selector:{run}:second": Liking(probabilities, rank=1),
        f"selector:{run}:worst": Liking(-probabilities),
    }


def method_names(workspace: Workspace) -> list[str]:
    """Name the methods that can choose in this workspace now, besides `view:NAME`."""
    names = [*NAIVE, *read_sources(workspace).baselines]
    for run in map(workspace.run, workspace.run_names()):
        names += [f"selector:{run.name}{end}" for end in ("", ":second", ":worst") if run.selection_files.names()]
        names += [f"labels:{run.name}{end}" for end in ("", ":worst") if run.label_files.names()]
    return names


def chosen_views(workspace: Workspace, take: Take, method: str, seed: int = 0) -> list[str | None]:
    """Name the view that a method takes in each clip, or None where it has none. Ties are drawn by the seed."""
    views = [view.name for view in take.views]
    liking = _liking(workspace, take, f"{method}:main" if method in ("selector", "labels") else method)
    if liking is None or not take.clips:
        return [None] * len(take.clips)
    middles = [(clip.start + clip.end) / 2 for clip in take.clips]
    recording = np.array([[view.covers(time) for view in take.views] for time in middles])
    random = np.random.default_rng(int(digest(seed, take.name, method), 16))
    return [views[random.choice(np.flatnonzero(row))] if row.any() else None for row in liking.chosen(recording)]


def _liking(workspace: Workspace, take: Take, method: str) -> Liking | None:
    kind, _, rest = method.partition(":")
    if method in NAIVE:
        return naive_likings(np.array([view.ego for view in take.views], bool), len(take.clips))[method]
    if kind == "view":
        return only(np.array([view.name == rest for view in take.views], bool), len(take.clips))
    if terms := read_sources(workspace).baselines.get(method):
        return baseline_likings(workspace, take, Sources(baselines={method: terms}))[method]
    run = rest.partition(":")[0]
    if run in workspace.run_names() and (liking := run_likings(workspace, take, run).get(method)):
        return liking
    if method not in (names := method_names(workspace)):
        raise InputError(
            f"{workspace.root}: there is no method {method!r}. Choose from {', '.join(names)} and view:NAME. "
            "`langview evaluate` adds the other baselines."
        )
    return None


def _number(answer: Value | None) -> float:
    return len(words(answer)) if isinstance(answer, str) else answer if isinstance(answer, float) else np.nan
