"""The table for a file of scores. It needs no workspace and no model."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from langview.config.evaluate import EvaluateSettings
from langview.datasets.readers.scores import read_score_file, rows_by_take
from langview.errors import InputError
from langview.evaluation.methods import Array, ego_views, uniform_over
from langview.evaluation.record import IN_HINDSIGHT, Evaluation
from langview.evaluation.tabulating import ScoredTake, outcomes_of, tabulate
from langview.io import Location
from langview.metrics.words import words
from langview.runtime.progress import log
from langview.scores import nan_mean
from langview.workspace.workspace import matches

_USUAL_EGO_NAMES = ("ego*", "aria*", "fpv*")


def evaluate_file(
    file: Location, takes: str | None, limit: int | None, settings: EvaluateSettings, encoding: str | None = None
) -> Evaluation:
    table = read_score_file(file, value="score", encoding=encoding)
    outcomes, views, egos = [], set[str](), set[str]()
    for name, rows in _by_take(table):
        if not matches(name, takes):
            continue
        names, values = _laid_out(file, name, rows)
        values = values[:limit]
        if not len(values):
            continue
        limit = None if limit is None else limit - len(values)
        patterns = [settings.ego] if settings.ego else _USUAL_EGO_NAMES
        ego = np.any([ego_views(names, pattern) for pattern in patterns], axis=0)
        fixed = {f"view:{view}": uniform_over(np.array(names) == view, len(values)) for view in names}
        outcomes.append(outcomes_of(ScoredTake(name, ego, values[None], fixed), settings.protocol))
        views.update(fixed)
        egos.update(np.array(names)[ego].tolist())
    if not outcomes:
        raise InputError(f"{file}: no row{f' of a take that matches {takes!r}' if takes else ''} has a score.")
    if not egos and (settings.ego or settings.protocol == "single_exo"):
        raise InputError(f"{file}: no view is named {' or '.join(patterns)}. Name the ego view in `evaluate.ego`.")

    methods = [*(["ego", "random", "random_exo"] if egos else ["random"]), *sorted(views), *IN_HINDSIGHT]
    result = tabulate(outcomes, {"score": "Score"}, methods, "best_fixed", settings)
    descriptions = IN_HINDSIGHT | {"oracle": "each clip's best view", "worst": "each clip's worst view"}
    captioners = len(table["captioner"].unique())
    notes = [f"A view's score is the mean over the file's {captioners} captioners."] * (captioners > 1)
    if egos:
        descriptions = {"ego": f"the view named {', '.join(sorted(egos)[:5])}"} | descriptions
    else:
        log.info("No view is named as an ego view. `--set evaluate.ego=NAME` adds the rows ego and random_exo.")
    warnings = [*_spelt_two_ways(file, table, "take"), *_spelt_two_ways(file, table, "view"), *result.warnings]
    for warning in warnings:
        log.warning("%s", warning)
    return result.model_copy(
        update={"percent": False, "descriptions": descriptions, "notes": notes, "warnings": warnings}
    )


def _spelt_two_ways(file: Location, table: pa.Table, column: str) -> list[str]:
    spellings: dict[tuple[str, ...], str] = {}
    for name in table[column].unique().to_pylist():
        if (other := spellings.setdefault(tuple(words(name)) or (name,), name)) != name:
            return [f"{file}: {other!r} and {name!r} count as two {column}s. If they are one, spell them alike."]
    return []


def _by_take(table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    table = table.drop_columns("caption").combine_chunks()
    for name, rows in sorted(rows_by_take(table).items()):
        yield name, table.take(rows)


def _laid_out(file: Location, take: str, rows: pa.Table) -> tuple[list[str], Array]:
    """Give a take's views, and its scores as clips x views. A clip with no score at all is left out."""
    spans, clip = np.unique(rows["start"].to_numpy() + 1j * rows["end"].to_numpy(), return_inverse=True)
    views, captioners = (rows[name].combine_chunks().dictionary_encode() for name in ("view", "captioner"))
    scores = rows["score"].to_numpy()
    known = ~np.isnan(scores)
    cell = tuple(at[known] for at in (clip, views.indices.to_numpy(), captioners.indices.to_numpy()))
    scores = scores[known]
    values = np.full((len(spans), len(views.dictionary), len(captioners.dictionary)), np.nan)
    values[cell] = scores
    names = views.dictionary.to_pylist()
    for row in np.flatnonzero(values[cell] != scores)[:1]:
        span = spans[cell[0][row]]
        raise InputError(
            f"{file}: take {take}, view {names[cell[1][row]]}, {span.real:g} to {span.imag:g} s has two different "
            "scores. If they come from two captioners, add a `captioner` column."
        )
    merged = nan_mean(values, axis=-1)
    return names, merged[~np.isnan(merged).all(axis=1)]
