"""The scores that a cut follows, from each of their sources."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.config import Settings
from langview.datasets.readers.scores import read_score_file, respelt
from langview.datasets.readers.values import normalise_name
from langview.editing.shots import standardised
from langview.errors import InputError
from langview.io import Location
from langview.models.cues import UNITS
from langview.models.selector.sources import SelectorSource
from langview.records import Span, Take
from langview.scores import centred, nan_mean, weighted_mean
from langview.workspace import TakeLabels, TakeSelections

_USUAL_LOGIT = 1.5
"""How far the ready selector's logits usually lie from their mean: those of two cues that mostly agree."""


@dataclass(frozen=True)
class Scores:
    spans: Sequence[Span]
    values: NDArray[np.float64]
    """Spans x captioners x the take's views, NaN where there is none. A selector counts as one captioner."""
    corrections: Mapping[Span, Sequence[str]] = field(default_factory=dict)
    """The views that people chose for some clips. They win over any score."""


def from_labels(take: Take, labels: TakeLabels) -> Scores:
    """Where the ready selector's cues are among the scorers they count twice, since talk need not be about the work."""
    if labels.weighted is None:
        return Scores(labels.spans, _by_view(take, labels.views, labels.scores))
    scores, sources = labels.weighted, len(labels.scorers)
    if found := {at: UNITS[scorer] for at, scorer in enumerate(labels.scorers) if scorer in ("motion", "close_up")}:
        ready = weighted_mean(labels.scores[:, list(found)], [1.0] * len(found), list(found.values()))
        scores = (sources * scores + len(found) * np.where(np.isnan(ready), scores, ready)) / (sources + len(found))
    return Scores(labels.spans, _by_view(take, labels.views, scores[:, None, :]))


def from_selections(take: Take, selections: TakeSelections) -> Scores:
    return Scores(selections.spans, _by_view(take, selections.views, selections.probabilities[:, None, :]))


def from_selector(
    take: Take, source: SelectorSource, settings: Settings, cache: Location, narrated: Scores | None = None
) -> Scores:
    """Score sliding windows: all through a take, or in the gaps that the `narrated` scores leave.

    What the models compute is kept in `cache`.
    """
    from langview.models.selector.inference import Selector

    spans = windows_to_score(take, settings, narrated)
    shares = Selector.of(source).probabilities(take, spans, cache, settings.media.decoder)
    if narrated is not None:
        return with_gaps_filled(narrated, spans, shares)
    if np.isnan(shares).all():
        raise InputError(f"take {take.name!r}: no view has a picture for the selector to score.")
    return Scores(spans, shares[:, None, :])


def with_gaps_filled(narrated: Scores, windows: Sequence[Span], shares: NDArray[np.float64]) -> Scores:
    """Join a selector's windows to the narrations' scores, on their scale.

    The logits are only ever scaled down, so that views which are nearly alike in a gap stay so, and earn no cut.
    """
    logits = centred(np.log(shares.clip(min=np.finfo(float).tiny))[:, None, :]) / _USUAL_LOGIT
    logits /= np.fmax(1, np.sqrt(nan_mean(logits**2, (0, 1, 2))))
    values = np.concatenate([standardised(narrated.values)[:, None, :], logits])
    return Scores([*narrated.spans, *windows], values)


def windows_to_score(take: Take, settings: Settings, narrated: Scores | None) -> list[Span]:
    """A gap that is shorter than one window is left to the shots on either side."""
    seconds = settings.cut.window_seconds
    if narrated is None:
        return sliding_windows(take.duration, seconds)
    windows, done = [], 0.0
    for start, end in [*sorted(narrated.spans), (take.duration, take.duration)]:
        if start - done >= seconds:
            windows += [(done + first, done + last) for first, last in sliding_windows(start - done, seconds)]
        done = max(done, end)
    return windows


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
