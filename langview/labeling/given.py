"""Scores or captions that come from a file instead of a captioner."""

import bisect
import shlex
from collections.abc import Callable, Collection
from operator import itemgetter
from typing import Literal, TypeVar

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from langview.datasets.score_files import read_score_file, respelt, rows_by_take
from langview.errors import InputError
from langview.io import Location
from langview.records import Problem, Span, Take

_SAME_TIME_SECONDS = 0.0051  # a spreadsheet may have rounded to hundredths
_Item = TypeVar("_Item")


class GivenFile:
    def __init__(
        self,
        location: Location,
        value: Literal["score", "caption"],
        takes: Collection[str],
        encoding: str | None = None,
    ) -> None:
        self.location = location
        self.option = f"--{value}s {shlex.quote(location.uri)}"
        self.holds_captions = value == "caption"
        self._value = value
        self._table = read_score_file(location, value=value, takes=takes, encoding=encoding)
        self.captioners: list[str] = pc.unique(self._table["captioner"]).to_pylist()
        """In the order of their first rows, which decides where no two agree."""
        self._rows = rows_by_take(self._table)

    @property
    def takes(self) -> set[str]:
        return set(self._rows)

    def arrays(
        self, take: Take, views_set_aside: set[str | None]
    ) -> tuple[NDArray[np.float64], NDArray[np.object_], list[Problem]]:
        """Lay a take's rows out as clips x captioners x views: its scores, its captions, and what fits no clip."""
        views = {view.name: index for index, view in enumerate(take.views)}
        shape = len(take.clips), len(self.captioners), len(views)
        scores, captions = np.full(shape, np.nan), np.full(shape, None, object)
        spans = _SpanIndex([clip.span for clip in take.clips])
        clips: dict[tuple[float, float], int | None] = {}
        seen: dict[tuple[int, int, int], object] = {}
        known = [*views, *filter(None, views_set_aside)]
        for row in respelt(self._table.take(self._rows[take.name]), "view", known).to_pylist():
            span, view = (row["start"], row["end"]), row["view"]
            if view not in views and view not in views_set_aside:
                raise InputError(f"{self.location}: take {take.name} has no view {view!r}, only {', '.join(views)}.")
            if span not in clips:
                clips[span] = spans.nearest(span)
            clip, value = clips[span], row[self._value]
            if clip is None or view not in views or value is None or value != value:
                continue
            cell = clip, self.captioners.index(row["captioner"]), views[view]
            if seen.setdefault(cell, value) != value:
                raise InputError(
                    f"{self.location}: take {take.name}, view {view}, {span[0]:g} to {span[1]:g} s has two different "
                    f"{self._value}s. If they come from two captioners, add a `captioner` column."
                )
            scores[cell] = np.nan if row["score"] is None else row["score"]
            captions[cell] = row["caption"]
        strays = [span for span, clip in clips.items() if clip is None]
        return scores, captions, [self._no_such_clips(take, strays)] if strays else []

    def _no_such_clips(self, take: Take, spans: list[tuple[float, float]]) -> Problem:
        reason = f"{self.location}: {len(spans)} span(s) match no clip, the first {spans[0][0]:g} to {spans[0][1]:g} s"
        return Problem(take=take.name, stage="label", reason=reason)


class _SpanIndex:
    """Finds a clip by its span, give or take rounding, in logarithmic time."""

    def __init__(self, spans: list[Span]) -> None:
        self._by_start: dict[float, list[tuple[float, int]]] = {}
        for start, end, index in sorted((*span, index) for index, span in enumerate(spans)):
            self._by_start.setdefault(start, []).append((end, index))
        self._starts = list(self._by_start)

    def nearest(self, span: Span) -> int | None:
        near = [
            (max(abs(start - span[0]), abs(end - span[1])), index)
            for start in _around(self._starts, span[0], float)
            for end, index in _around(self._by_start[start], span[1], itemgetter(0))
        ]
        return min(near)[1] if near else None


def _around(items: list[_Item], seconds: float, key: Callable[[_Item], float]) -> list[_Item]:
    first = bisect.bisect_left(items, seconds - _SAME_TIME_SECONDS, key=key)
    return items[first : bisect.bisect_right(items, seconds + _SAME_TIME_SECONDS, key=key)]
