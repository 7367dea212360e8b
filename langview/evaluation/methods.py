"""The methods of choosing a view, by name. They read what is stored, and run no model.

Views lie along the last axis. A tie counts as the mean of its views, so no figure depends on a draw or on their order.
"""

import fnmatch
import functools
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from langview.errors import InputError
from langview.keys import digest
from langview.metrics.words import words
from langview.records import Record, Take
from langview.scores import nan_mean
from langview.workspace import Value, Workspace
from langview.workspace.files import damaged, json_bytes, read_json
from langview.workspace.results import aligned

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
NAIVE = ("ego", "random", "random_exo")
DATASET_BEST = "best_exo"
DATASET_BEST_NOTE = "the dataset's best exo view of each take. Its annotators broke ties arbitrarily"
MakeCurrent: TypeAlias = Callable[[str, Iterable[str]], None]
"""Brings what a method reads of the named takes up to date, or raises StaleError."""

_TAKES_LOOKED_AT = 20
_ROUNDING = 1e-12
_ABOVE_ANY_STANDARDISED_SCORE = 1e3


@dataclass(frozen=True)
class Ranking:
    scores: Array
    """Clips x views, or metrics x clips x views. Higher is better, and NaN is never taken."""
    rank: int = 0
    """0 takes the best view, and 1 the second."""

    def chosen(self, offered: Mask) -> Mask:
        """Mark the view that is taken of those on offer, or all that tie for its place. It may be none."""
        scores = np.where(offered, self.scores, np.nan)
        if self.rank >= scores.shape[-1]:
            return np.zeros(scores.shape, bool)
        at_rank = -np.sort(-scores, axis=-1)[..., self.rank, None]
        return np.asarray(np.abs(scores - at_rank) <= _ROUNDING * np.abs(at_rank))


def uniform_over(views: Mask, clips: int) -> Ranking:
    """Like the marked views equally, and take no other."""
    return Ranking(np.tile(np.where(views, 0.0, np.nan), (clips, 1)))


def best_fixed(values: Array) -> Ranking:
    """Like each view by its mean over the take's other clips. A view that has none comes last."""
    known = ~np.isnan(values)
    filled = np.where(known, values, 0.0)
    sums, counts = filled.sum(axis=-2, keepdims=True) - filled, known.sum(axis=-2, keepdims=True) - known
    return Ranking(np.where(counts > 0, sums / np.maximum(counts, 1), filled.min(initial=0.0) - 1))


def outcome(ranking: Ranking, values: Array, offered: Mask) -> Array:
    """Give the value of the view that is chosen of those that are on offer and have one. NaN where none is."""
    return nan_mean(np.where(ranking.chosen(offered & ~np.isnan(values)), values, np.nan), axis=-1)


class Term(Record):
    """One stored answer about each clip of each view, and its weight in a baseline's score."""

    key: str
    query: str
    weight: float = 1.0


class BaselineSources(Record):
    format: int = 1
    baselines: dict[str, list[Term]]
    """An answer that is text counts by its number of words."""


def save_sources(workspace: Workspace, sources: BaselineSources) -> None:
    (workspace.root / "evaluation" / "sources.json").write_bytes(json_bytes(sources.model_dump(mode="json")))


def read_sources(workspace: Workspace) -> BaselineSources:
    file = workspace.root / "evaluation" / "sources.json"
    try:
        return BaselineSources.model_validate(read_json(file) or {"baselines": {}})
    except ValidationError as error:
        raise damaged(file) from error


def ego_views(views: Sequence[str], pattern: str) -> Mask:
    return np.array([fnmatch.fnmatchcase(view.lower(), pattern.lower()) or view == pattern for view in views], bool)


def naive_rankings(ego: Mask, clips: int) -> dict[str, Ranking]:
    return dict(zip(NAIVE, (uniform_over(views, clips) for views in (ego, np.ones_like(ego), ~ego)), strict=True))


def dataset_rankings(take: Take) -> dict[str, Ranking]:
    """Give the dataset's own choice for the whole take, if that is one of its views. Without it, any exo view does."""
    if take.best_exo not in [view.name for view in take.views]:
        return {}
    scores = [1.0 if view.name == take.best_exo else np.nan if view.ego else 0.0 for view in take.views]
    return {DATASET_BEST: Ranking(np.tile(scores, (len(take.clips), 1)))}


def baseline_rankings(workspace: Workspace, take: Take, sources: BaselineSources) -> dict[str, Ranking]:
    @functools.cache
    def stored(key: str) -> list[dict[tuple[float, float, str], Value]]:
        return [workspace.outputs(key).read(view) for view in take.views]

    def numbers(term: Term) -> Array:
        rows = [[_number(answers.get((*clip.span, term.query))) for answers in stored(term.key)] for clip in take.clips]
        return term.weight * np.array(rows, np.float64).reshape(len(take.clips), len(take.views))

    return {name: Ranking(np.sum(list(map(numbers, terms)), axis=0)) for name, terms in sources.baselines.items()}


def run_rankings(workspace: Workspace, take: Take, name: str) -> dict[str, Ranking]:
    """Give what a run has for this take: the choices of its selector, and those of its labels."""
    run, found = workspace.run(name), dict[str, Ranking]()
    if selections := run.selections(take.name):
        found |= selector_rankings(name, aligned(take, selections, selections.probabilities))
    if labels := run.labels(take.name):
        on_top = np.where(labels.best, _ABOVE_ANY_STANDARDISED_SCORE, labels.combined)
        found[f"labels:{name}"] = Ranking(aligned(take, labels, on_top))
        found[f"labels:{name}:worst"] = Ranking(aligned(take, labels, -on_top))
    return found


def selector_rankings(run: str, probabilities: Array) -> dict[str, Ranking]:
    return {
        f"selector:{run}": Ranking(probabilities),
        f"selector:{run}:second": Ranking(probabilities, rank=1),
        f"selector:{run}:worst": Ranking(-probabilities),
    }


def method_names(workspace: Workspace) -> list[str]:
    """Name the methods that can choose in this workspace now, besides `view:NAME`."""
    names = [*NAIVE, *read_sources(workspace).baselines]
    names += [DATASET_BEST] * any(map(dataset_rankings, itertools.islice(workspace.takes(), _TAKES_LOOKED_AT)))
    for run in map(workspace.run, workspace.run_names()):
        names += [f"selector:{run.name}{end}" for end in ("", ":second", ":worst") if run.selection_files.names()]
        names += [f"labels:{run.name}{end}" for end in ("", ":worst") if run.label_files.names()]
    return names


def chosen_views(workspace: Workspace, take: Take, method: str, seed: int = 0) -> list[str | None]:
    """Name the view that a method takes in each clip, or None where it has none. Ties are drawn by the seed."""
    views = [view.name for view in take.views]
    ranking = _ranking(workspace, take, f"{method}:main" if method in ("selector", "labels") else method)
    if ranking is None or not take.clips:
        return [None] * len(take.clips)
    middles = [(clip.start + clip.end) / 2 for clip in take.clips]
    recording = np.array([[view.covers(time) for view in take.views] for time in middles])
    random = np.random.default_rng(int(digest(seed, take.name, method), 16))
    return [views[random.choice(np.flatnonzero(row))] if row.any() else None for row in ranking.chosen(recording)]


def _ranking(workspace: Workspace, take: Take, method: str) -> Ranking | None:
    kind, _, rest = method.partition(":")
    if method in NAIVE:
        return naive_rankings(np.array([view.ego for view in take.views], bool), len(take.clips))[method]
    if method == DATASET_BEST and (found := dataset_rankings(take)):
        return found[method]
    if kind == "view":
        return uniform_over(np.array([view.name == rest for view in take.views], bool), len(take.clips))
    if terms := read_sources(workspace).baselines.get(method):
        return baseline_rankings(workspace, take, BaselineSources(baselines={method: terms}))[method]
    run = rest.partition(":")[0]
    if run in workspace.run_names() and (ranking := run_rankings(workspace, take, run).get(method)):
        return ranking
    if method not in (names := method_names(workspace)):
        raise InputError(
            f"{workspace.root}: there is no method {method!r}. Choose from {', '.join(names)} and view:NAME. "
            "`langview evaluate` adds the other baselines."
        )
    return None


def _number(answer: Value | None) -> float:
    return len(words(answer)) if isinstance(answer, str) else answer if isinstance(answer, float) else np.nan
