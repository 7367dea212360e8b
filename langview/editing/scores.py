"""The scores that a cut follows, from each of their sources."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.datasets.score_files import read_score_file
from langview.errors import InputError
from langview.keys import digest
from langview.records import Span, Take
from langview.storage import Location
from langview.workspace import TakeLabels


@dataclass(frozen=True)
class Scores:
    spans: Sequence[Span]
    values: NDArray[np.float64]
    """Spans x captioners x the take's views, NaN where there is none. A selector counts as one captioner."""


class Selector(Protocol):
    @property
    def key(self) -> str: ...

    def probabilities(self, take: Take, spans: Sequence[Span]) -> NDArray[np.float64]: ...


def from_labels(take: Take, labels: TakeLabels) -> Scores:
    values = np.full((len(labels.spans), len(labels.captioners), len(take.views)), np.nan)
    for index, view in enumerate(take.views):
        if view.name in labels.views:
            values[:, :, index] = labels.scores[:, :, labels.views.index(view.name)]
    return Scores(labels.spans, values)


def from_selector(take: Take, selector: Selector, window_seconds: float, cache: Location) -> Scores:
    """Score sliding windows, or read what an earlier call left in `cache`."""
    spans = sliding_windows(take.duration, window_seconds)
    kept = cache / f"{digest(selector.key, [(view.key, view.ego) for view in take.views], spans)}.npy"
    try:
        values = np.load(io.BytesIO(kept.read_bytes()), allow_pickle=False)
    except (FileNotFoundError, ValueError, EOFError):
        values = selector.probabilities(take, spans)
        recorded = [[view.span[0] <= start and end <= view.span[1] for view in take.views] for start, end in spans]
        if not np.isnan(values[np.array(recorded)]).any():  # a failure is tried again next time
            data = io.BytesIO()
            np.save(data, values)
            kept.write_bytes(data.getvalue())
    return Scores(spans, values[:, None, :])


def sliding_windows(duration: float, seconds: float) -> list[Span]:
    """Cover a take with windows that overlap by half. The last may be shorter."""
    stride = seconds / 2
    count = max(1, math.ceil(duration / stride - 1e-6) - 1)
    return [(index * stride, min(index * stride + seconds, duration)) for index in range(count)]


def from_file(take: Take, file: Location) -> Scores:
    """Read a take's rows from a file that may hold other takes' too."""
    table = _rows_of(take, read_score_file(file, value="score", default_take=take.name), file)
    views = {view.name: index for index, view in enumerate(take.views)}
    starts, ends, names, captioners, scores = (
        table[column].to_pylist() for column in ("start", "end", "view", "captioner", "score")
    )
    if unknown := set(names) - set(views):
        raise InputError(f"{file}: take {take.name!r} has no view {min(unknown)!r}. It has {', '.join(views)}.")
    spans = {span: index for index, span in enumerate(sorted(set(zip(starts, ends, strict=True))))}
    columns = {captioner: index for index, captioner in enumerate(dict.fromkeys(captioners))}
    values = np.full((len(spans), len(columns), len(views)), np.nan)
    for start, end, view, captioner, score in zip(starts, ends, names, captioners, scores, strict=True):
        values[spans[start, end], columns[captioner], views[view]] = np.nan if score is None else score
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
