"""The orders in which clips are offered. A queue holds three numbers a clip, so it fits for any workspace."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.keys import digest
from langview.labeling.current import make_method_current
from langview.parallel import thread_map
from langview.records import Span
from langview.runtime.progress import progress
from langview.workspace import Workspace

Order: TypeAlias = Literal["doubtful", "differ", "sample", "take"]
Array: TypeAlias = NDArray[np.float64]


class Place(NamedTuple):
    take: str
    start: float
    end: float

    @property
    def span(self) -> Span:
        return self.start, self.end


@dataclass(frozen=True)
class Choices:
    """What a run's own labels, or its selector, make of a take. Corrections have no part in it."""

    spans: list[Span]
    views: list[str]
    scores: Array
    best: NDArray[np.bool_]
    confidence: Array

    def by_span(self) -> dict[Span, list[str]]:
        rows = zip(self.spans, self.best.tolist(), strict=True)
        return {span: [view for view, is_best in zip(self.views, row, strict=True) if is_best] for span, row in rows}


def methods(workspace: Workspace) -> list[str]:
    """Name what has results, as `labels:RUN` and `selector:RUN`."""
    return [
        f"{kind}:{run.name}"
        for run in map(workspace.run, workspace.run_names())
        for kind, files in (("labels", run.label_files), ("selector", run.selection_files))
        if files.names()
    ]


def read_choices(workspace: Workspace, method: str, take: str) -> Choices | None:
    kind, _, name = method.partition(":")
    if kind == "labels":
        labels = workspace.run(name).labels(take)
        return labels and Choices(labels.spans, labels.views, labels.combined, labels.best, labels.confidence)
    if (selections := workspace.run(name).selections(take)) is None:
        return None
    top = np.fmax.reduce(selections.probabilities, axis=1)
    best = selections.probabilities == top[:, None]
    return Choices(selections.spans, selections.views, selections.probabilities, best, top)


class Queue:
    def __init__(self, names: Sequence[str], rows: Array) -> None:
        """`rows` has each clip's index in `names`, its start and its end."""
        self._names, self._rows = names, rows
        self._indices = {name: index for index, name in enumerate(names)}
        self.done = np.zeros(len(rows), bool)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, position: int) -> Place:
        index, start, end = self._rows[position].tolist()
        return Place(self._names[int(index)], start, end)

    def position_of(self, place: Place) -> int | None:
        rows = np.flatnonzero(self._rows[:, 0] == self._indices.get(place.take, -1))
        return next((row for row in rows.tolist() if self[row] == place), None)

    def mark_done(self, spans: Mapping[str, set[Span]]) -> None:
        indices = [self._indices[take] for take in spans]
        for row in np.flatnonzero(np.isin(self._rows[:, 0], indices)).tolist():
            place = self[row]
            self.done[row] = place.span in spans[place.take]

    def open_from(self, position: int, count: int) -> list[int]:
        """Give the first positions that are not done, from one onwards and then from the start."""
        waiting = np.flatnonzero(~self.done)
        first = int(np.searchsorted(waiting, position))
        return [int(waiting[(first + step) % len(waiting)]) for step in range(min(count, len(waiting)))]


class Queues:
    """Offers the clips of `names` for which `method` has a view. With no method, it offers all their clips."""

    def __init__(self, workspace: Workspace, names: Sequence[str], method: str | None) -> None:
        self._workspace, self._names, self._method = workspace, names, method
        if method:
            make_method_current(workspace, method, names)
        self._clips = self._scan(self._with_confidence)

    def build(self, order: Order, against: str | None) -> Queue:
        if order == "differ":
            assert against
            make_method_current(self._workspace, against, self._names)
            clips = self._scan(lambda take: self._differing(take, against))
        else:
            clips = self._clips
        if order == "sample":
            # Each take draws its own lots, so the sample goes on where it stopped, even after more takes are labelled.
            lots = [
                np.random.default_rng(int(digest("sample", name), 16)).random(len(rows))
                for name, rows in zip(self._names, clips, strict=True)
            ]
        else:
            lots = [np.zeros(len(rows)) if order == "take" else rows[:, 2] for rows in clips]
        takes = np.repeat(np.arange(len(clips)), [len(rows) for rows in clips])
        rows = np.column_stack([takes, np.concatenate(clips)[:, :2]])
        return Queue(self._names, rows[np.argsort(np.concatenate(lots), kind="stable")])

    def _scan(self, read: Callable[[str], Iterator[tuple[float, float, float]]]) -> list[Array]:
        """Give each take's clips as rows of start, end and confidence."""
        found = []
        with progress("Reading", len(self._names), "takes") as advance:
            for rows in thread_map(lambda name: list(read(name)), self._names, self._workspace.threads):
                found.append(np.array(rows, float).reshape(-1, 3))
                advance(1)
        return found

    def _with_confidence(self, take: str) -> Iterator[tuple[float, float, float]]:
        if self._method is None:
            yield from ((*clip.span, 0.0) for clip in self._workspace.take(take).clips)
        elif choices := read_choices(self._workspace, self._method, take):
            rows = zip(choices.spans, choices.confidence.tolist(), choices.best.any(axis=1).tolist(), strict=True)
            yield from ((*span, confidence) for span, confidence, has_a_view in rows if has_a_view)

    def _differing(self, take: str, against: str) -> Iterator[tuple[float, float, float]]:
        assert self._method
        ours, theirs = (read_choices(self._workspace, method, take) for method in (self._method, against))
        if ours and theirs:
            others = theirs.by_span()
            for (span, best), confidence in zip(ours.by_span().items(), ours.confidence.tolist(), strict=True):
                if best and others.get(span) and set(best).isdisjoint(others[span]):
                    yield *span, confidence
