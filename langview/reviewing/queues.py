"""The orders in which clips are offered. A queue holds three numbers a clip, so it fits for any workspace."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.evaluation.agreement import differing
from langview.keys import digest
from langview.labeling.current import make_method_current
from langview.parallel import thread_map
from langview.records import Span
from langview.runtime.progress import progress
from langview.workspace import TakeLabels, TakeSelections, Workspace

Order: TypeAlias = Literal["doubtful", "differ", "sample", "take"]
Array: TypeAlias = NDArray[np.float64]
Results: TypeAlias = TakeLabels | TakeSelections


class Place(NamedTuple):
    take: str
    start: float
    end: float

    @property
    def span(self) -> Span:
        return self.start, self.end


def methods(workspace: Workspace) -> list[str]:
    """Name what has results, as `labels:RUN` and `selector:RUN`."""
    return [
        f"{kind}:{run.name}"
        for run in map(workspace.run, workspace.run_names())
        for kind, files in (("labels", run.label_files), ("selector", run.selection_files))
        if files.names()
    ]


def read_results(workspace: Workspace, method: str | None, take: str) -> Results | None:
    """Give a run's own labels or its selections. Corrections have no part in them."""
    if method is None:
        return None
    kind, _, name = method.partition(":")
    return workspace.run(name).labels(take) if kind == "labels" else workspace.run(name).selections(take)


def confidences(results: Results | None) -> dict[Span, float]:
    """Give that of each clip for which a view was chosen. A selector's is the probability of its choice."""
    if results is None:
        return {}
    if isinstance(results, TakeLabels):
        values, chosen = results.confidence, results.best.any(axis=1)
    else:
        chosen = ~np.isnan(values := np.fmax.reduce(results.probabilities, axis=1))
    return dict(itertools.compress(zip(results.spans, values.tolist(), strict=True), np.ravel(chosen)))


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
        self._clips = self._scan(self._offered)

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

    def _scan(self, read: Callable[[str], dict[Span, float]]) -> list[Array]:
        """Give each take's clips as rows of start, end and confidence."""
        found = []
        with progress("Reading", len(self._names), "takes") as advance:
            for clips in thread_map(read, self._names, self._workspace.threads):
                found.append(np.array([(*span, value) for span, value in clips.items()], float).reshape(-1, 3))
                advance(1)
        return found

    def _offered(self, take: str) -> dict[Span, float]:
        if self._method is None:
            return {clip.span: 0.0 for clip in self._workspace.take(take).clips}
        return confidences(read_results(self._workspace, self._method, take))

    def _differing(self, take: str, against: str) -> dict[Span, float]:
        ours, theirs = (read_results(self._workspace, method, take) for method in (self._method, against))
        if ours is None or theirs is None:
            return {}
        confidence = confidences(ours)
        return {span: confidence[span] for span in differing(self._workspace.take(take), ours, theirs)}
