"""From what each method scores on each clip of a take, under a protocol, to the table."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np

from langview.config.evaluate import EvaluateSettings
from langview.errors import InputError
from langview.evaluation.methods import Array, Mask, Ranking, best_fixed, naive_rankings, outcome
from langview.evaluation.record import Difference, Evaluation, Interval
from langview.keys import digest
from langview.metrics import significance
from langview.records import Take
from langview.scores import nan_mean

AGREEMENT_COLUMNS = {"best_exo": "Best exo", "ego_hidden": "Avoids ego"}
T = TypeVar("T")

_FEW_TAKES = 10


def agreement(take: Take) -> dict[str, Array]:
    """Give each agreement column as clips x views: how far people agree with the view. NaN where they do not say."""
    ego = np.array([view.ego for view in take.views])
    best_exo, ego_hidden = np.full((2, len(take.clips), len(take.views)), np.nan)
    for row, clip in enumerate(take.clips):
        votes = np.array([clip.best_exo.count(view.name) for view in take.views])
        if votes[~ego].any():
            best_exo[row, ~ego] = votes[~ego] / votes[~ego].sum()
        if clip.ego_visible is False and ego.any():
            ego_hidden[row] = ~ego
    return {"best_exo": best_exo, "ego_hidden": ego_hidden}


@dataclass(frozen=True)
class ScoredTake:
    name: str
    ego: Mask
    """By view."""
    values: Array
    """Metrics x clips x views. NaN where a view could not be judged."""
    rankings: dict[str, Ranking]
    """Besides the naive methods, and those that need hindsight."""
    people: dict[str, Array] = field(default_factory=dict)
    """By kind of agreement, clips x views: how far people agree with each view. NaN where they do not say."""
    among: Callable[[Mask], dict[str, Ranking]] | None = None
    """Gives the rankings that change where only the marked views are there."""


@dataclass(frozen=True)
class TakeOutcomes:
    name: str
    clips: Mask
    """Those in which some view was on offer."""
    methods: dict[str, Array]
    """Columns x clips. NaN where the method has no choice."""


def outcomes_of(take: ScoredTake, protocol: str) -> TakeOutcomes:
    """The columns are the metrics, and then the kinds of agreement with people."""
    clips, views = take.values.shape[1:]
    judged = ~np.isnan(take.values[0])
    rankings = naive_rankings(take.ego, clips) | take.rankings
    rankings |= {"best_fixed": best_fixed(take.values), "oracle": Ranking(take.values), "worst": Ranking(-take.values)}
    each: dict[str, list[Array]] = {name: [] for name in rankings}
    for present in _rigs(take.ego) if protocol == "single_exo" else [np.ones(views, bool)]:
        # A pair that has lost one of its views offers no choice.
        offered = present & judged[:, present].all(axis=1, keepdims=True) if protocol == "single_exo" else present
        for name, ranking in (rankings | (take.among(present) if take.among else {})).items():
            each[name].append(outcome(ranking, take.values, offered))
    methods = {}
    for name, ranking in rankings.items():
        stacked = np.stack(each[name] or [np.full(take.values.shape[:2], np.nan)], axis=-1)
        by_first_metric = Ranking(ranking.scores[0]) if ranking.scores.ndim == 3 else ranking
        agreement = [outcome(by_first_metric, values, judged) for values in take.people.values()]
        methods[name] = np.vstack([nan_mean(stacked, axis=-1), *agreement])
    return TakeOutcomes(take.name, ~np.isnan(methods["random"][0]), methods)


def _rigs(ego: Mask) -> list[Mask]:
    """Mark each pair of an ego view and an exo view."""
    one = np.eye(len(ego), dtype=bool)
    return [one[first] | one[second] for first in np.flatnonzero(ego) for second in np.flatnonzero(~ego)]


def tabulate(
    takes: Sequence[TakeOutcomes],
    columns: dict[str, str],
    rows: Sequence[str],
    under_test: str,
    settings: EvaluateSettings,
) -> Evaluation:
    """Each figure is a mean over the clips in which its method chose, and each difference over those in which both did.

    A row or a cell with no such clip is left out.
    """
    takes = [take for take in takes if take.clips.any()]
    clips = np.array([take.clips.sum() for take in takes])
    if not takes:
        raise InputError("`evaluate.protocol` is single_exo, and no clip has both an ego view and another.")
    fold_of = assign_folds([take.name for take in takes], settings.folds)
    # Each fold weighs the same, however many clips it has.
    weights = 1 / np.bincount(fold_of, clips)[fold_of, None]

    def totals(against: str | None) -> tuple[Array, Array]:
        found = np.array([[_totals(take, row, against, len(columns)) for row in rows] for take in takes])
        return found[:, :, 0].reshape(len(takes), -1), found[:, :, 1].reshape(len(takes), -1)

    sums, counts = totals(None)
    known = np.asarray(counts.any(axis=0)).tolist()

    def by_cell(values: Sequence[T | None]) -> dict[str, dict[str, T]]:
        cells: dict[str, dict[str, T]] = {}
        for (row, column), value, kept in zip(((r, c) for r in rows for c in columns), values, known, strict=True):
            if kept and value is not None:
                cells.setdefault(row, {})[column] = value
        return cells

    def mean_cells(chosen: Array) -> dict[str, dict[str, float]]:
        return by_cell(list(map(finite, significance.means(sums * chosen, counts * chosen).tolist())))

    draws = settings.resamples, settings.seed
    gained, compared = totals(under_test)
    gains = gained * weights, compared * weights
    differences = [
        None if np.isnan(mean) else Difference(mean=mean, interval=interval(ends), p=finite(p))
        for mean, ends, p in zip(
            significance.means(*gains),
            significance.intervals(*gains, *draws),
            significance.p_values(*gains, *draws),
            strict=True,
        )
    ]
    covered = dict(zip(rows, counts.sum(axis=0)[:: len(columns)].astype(int).tolist(), strict=True))
    folds = [mean_cells((fold_of == fold)[:, None] * 1.0) for fold in range(settings.folds)]
    methods = mean_cells(weights)
    return Evaluation(
        metrics={key: title for key, title in columns.items() if any(key in cells for cells in methods.values())},
        methods=methods,
        intervals=by_cell(list(map(interval, significance.intervals(sums * weights, counts * weights, *draws)))),
        under_test=under_test,
        differences={row: cells for row, cells in by_cell(differences).items() if row != under_test},
        protocol=settings.protocol,
        clips=int(clips.sum()),
        takes=len(takes),
        folds=folds if len(folds) > 1 else [],
        warnings=_warnings(len(takes), int(clips.sum()), covered),
    )


def assign_folds(takes: Sequence[str], folds: int) -> np.ndarray:
    """Give each take a fold, by a hash of its name, so that the folds differ by one take at most."""
    if folds > len(takes):
        raise InputError(
            f"`evaluate.folds` is {folds}, and must be at most the number of takes, which is {len(takes)}."
        )
    return np.asarray(np.argsort(np.argsort([digest(name) for name in takes])) % folds)


def finite(number: float) -> float | None:
    return float(number) if np.isfinite(number) else None


def interval(ends: Array) -> Interval | None:
    return None if np.isnan(ends).any() else (float(ends[0]), float(ends[1]))


def _totals(take: TakeOutcomes, row: str, against: str | None, columns: int) -> tuple[Array, Array]:
    if row not in take.methods or (against and against not in take.methods):
        return np.zeros(columns), np.zeros(columns)
    values = take.methods[against] - take.methods[row] if against else take.methods[row]
    return np.nansum(values, axis=1), (~np.isnan(values)).sum(axis=1).astype(float)


def _warnings(takes: int, clips: int, covered: dict[str, int]) -> list[str]:
    found = []
    if short := [f"{row} ({count:,})" for row, count in covered.items() if 0 < count < clips]:
        found.append(
            f"Some rows cover fewer than the {clips:,} clips, so compare them by the paired differences: "
            f"{', '.join(short[:8])}{', and more' * (len(short) > 8)}."
        )
    if takes == 1:
        found.append("With one take there is nothing to resample, so there are no intervals and no tests.")
    elif takes < _FEW_TAKES:
        least = f", and no p can fall below {2 / 2**takes:.2g}" if takes < 6 else ""
        found.append(f"With only {takes} takes the intervals are rough{least}.")
    return found
