"""The scores that a cut follows, from each of their sources."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.config import Settings
from langview.datasets.readers.scores import read_score_file, respelt
from langview.datasets.readers.values import normalise_name
from langview.errors import InputError
from langview.io import Location
from langview.records import Span, Take
from langview.workspace import TakeLabels, TakeSelections

if TYPE_CHECKING:
    from langview.models.selector.inference import Selector


@dataclass(frozen=True)
class Scores:
    spans: Sequence[Span]
    values: NDArray[np.float64]
    """Spans x captioners x the take's views, NaN where there is none. A selector counts as one captioner."""


def from_labels(take: Take, labels: TakeLabels) -> Scores:
    return Scores(labels.spans, _by_view(take, labels.views, labels.scores))


def from_selections(take: Take, selections: TakeSelections) -> Scores:
    return Scores(selections.spans, _by_view(take, selections.views, selections.probabilities[:, None, :]))


def from_selector(take: Take, selector: "Selector", settings: Settings, cache: Location) -> Scores:
    """Score sliding windows over a take. What the encoder computes is kept in `cache`."""
    spans = sliding_windows(take.duration, settings.cut.window_seconds)
    values = selector.probabilities(take, spans, cache, settings.media.decoder)
    if np.isnan(values).all():
        raise InputError(f"take {take.name!r}: no view has a picture for the selector to score.")
    return Scores(spans, values[:, None, :])


def sliding_windows(duration: float, seconds: float) -> list[Span]:
    """Cover a take with windows that overlap by half. The last may be shorter."""
    stride = seconds / 2
    count = max(1, math.ceil(duration / stride - 1e-6) - 1)
    return [(index * stride, min(index * stride + seconds, duration)) for index in range(count)]


def _by_view(take: Take, names: list[str], scores: NDArray[np.float64]) -> NDArray[np.float64]:
    values = np.full((*scores.shape[:2], len(take.views)), np.nan)
    for index, view in enumerate(take.views):
        if view.name in names:
            values[:, :, index] = scores[:, :, names.index(view.name)]
    return values


def from_file(take: Take, file: Location, encoding: str | None = None) -> Scores:
    """Read a take's rows from a file that may hold other takes' too."""
    table = read_score_file(file, value="score", default_take=take.name, encoding=encoding)
    # With no workspace to list the takes, two spellings may as well be two takes.
    alike = [name for name in table["take"].unique().to_pylist() if normalise_name(name) == normalise_name(take.name)]
    if len(alike) > 1:
        raise InputError(f"{file}: the take {alike[0]!r} is also spelt {alike[1]!r}. Spell them alike, or rename one.")
    return from_table(take, respelt(table, "take", [take.name]), file)


def from_table(take: Take, table: pa.Table, file: Location) -> Scores:
    views = {view.name: index for index, view in enumerate(take.views)}
    table = respelt(_rows_of(take, table, file), "view", views)
    starts, ends, names, captioners, scores = (
        table[column].to_pylist() for column in ("start", "end", "view", "captioner", "score")
    )
    if unknown := set(names) - set(views):
        raise InputError(f"{file}: take {take.name!r} has no view {min(unknown)!r}. It has {', '.join(views)}.")
    spans = {span: index for index, span in enumerate(sorted(set(zip(starts, ends, strict=True))))}
    columns = {captioner: index for index, captioner in enumerate(dict.fromkeys(captioners))}
    values = np.full((len(spans), len(columns), len(views)), np.nan)
    for start, end, view, captioner, score in zip(starts, ends, names, captioners, scores, strict=True):
        if score is None or math.isnan(score):
            continue
        cell = spans[start, end], columns[captioner], views[view]
        if not math.isnan(values[cell]) and values[cell] != score:
            raise InputError(
                f"{file}: take {take.name}, view {view}, {start:g} to {end:g} s has two different scores. "
                "If they come from two captioners, add a `captioner` column."
            )
        values[cell] = score
    inside = np.array([start <= take.duration and end >= 0 for start, end in spans], bool)
    if not np.isfinite(values[inside]).any():
        raise InputError(f"{file}: no score falls within the {take.duration:g} s of take {take.name!r}.")
    return Scores(list(spans), values)


def _rows_of(take: Take, table: pa.Table, file: Location) -> pa.Table:
    import pyarrow.compute as pc

    rows = table.filter(pc.equal(table["take"], take.name))
    if len(table) and not len(rows):
        raise InputError(f"{file}: no row is for take {take.name!r}. The first is for {table['take'][0].as_py()!r}.")
    return rows
