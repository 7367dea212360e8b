"""Cutting a take into units of work, and finding those that are still to do."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from langview.inference.stage import Stage
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Problem, Span, Take, View
from langview.video.sampling import FrameSpec
from langview.workspace import Picked
from langview.workspace.outputs import Outputs
from langview.workspace.packs import place_of
from langview.workspace.take_files import packing

WINDOW_SECONDS = 30.0
MAX_UNIT_BYTES = 128 << 20
MAX_UNIT_CLIPS = 64
_PACKS_PER_DECODER = 16

Asked = dict[Span, tuple[str, ...]]
"""Queries by clip."""


@dataclass(frozen=True)
class Clips:
    """The clips that a job is about."""

    read_take: Callable[[str], Take]
    """Gives a take by its name. Workers call it themselves, so that no clip passes the driver."""
    picked: Picked


@dataclass(frozen=True)
class Unit:
    """One view's clips within one window of the take: what is decoded at once, and lost at most in a crash."""

    window: int
    clips: range


def _most_clips(specs: Sequence[FrameSpec]) -> int:
    clip_bytes = sum(spec.count * spec.size**2 * 3 for spec in set(specs))
    return max(1, min(MAX_UNIT_CLIPS, MAX_UNIT_BYTES // clip_bytes))


def units_of(take: Take, specs: Sequence[FrameSpec], limit: int | None) -> list[Unit]:
    """Cut a take's first `limit` clips into units. They are the same for every view, whatever is already done."""
    most = _most_clips(specs)
    windows = [max(0, int(clip.start // WINDOW_SECONDS)) for clip in take.clips[:limit]]
    units, first = [], 0
    for index, window in enumerate([*windows, -1]):
        if index > first and (window != windows[first] or index - first == most):
            units.append(Unit(windows[first], range(first, index)))
            first = index
    return units


class PendingQueries:
    """What each stage has yet to be asked about one take."""

    def __init__(self, cache: Location, stages: Sequence[Stage], take: Take, limit: int | None) -> None:
        self.units = units_of(take, [stage.frames for stage in stages], limit)
        self._cache = cache
        self._stages = stages
        self._spans = [clip.span for clip in take.clips[:limit]]
        # Captioners mostly share their queries, which take some reading to work out.
        by_source = {source: source(take) for source in {stage.queries for stage in stages}}
        self._queries = [by_source[stage.queries] for stage in stages]
        self._columns = {view.name: column for column, view in enumerate(take.views)}
        every = np.ones((len(take.clips), len(take.views)), bool)
        self._marks = {views: views(take) if views else every for views in {stage.views for stage in stages}}

    def _queries_about(self, view: View) -> list[list[Sequence[str]]]:
        """Give, for each stage, the queries of each clip."""
        marks = (self._marks[stage.views][: len(self._spans), self._columns[view.name]] for stage in self._stages)
        return [
            [asked if is_wanted else () for asked, is_wanted in zip(queries, wanted.tolist(), strict=False)]
            for queries, wanted in zip(self._queries, marks, strict=True)
        ]

    def missing(self, view: View, units: Sequence[Unit]) -> Iterator[list[Asked]]:
        """Give, for each of the units and each stage, the queries with no answer yet."""
        windows = {unit.window for unit in units}
        answered = [Outputs(self._cache / stage.key).answered(view, windows) for stage in self._stages]
        about_the_view = self._queries_about(view)
        for unit in units:
            per_stage = []
            for stage, queries, known in zip(self._stages, about_the_view, answered, strict=True):
                asked: Asked = {}
                for index in unit.clips:
                    start, end = span = self._spans[index]
                    left = [query for query in queries[index] if (start, end, query) not in known]
                    if left and stage.frames.sees(view, span):
                        asked[span] = tuple(left)
                per_stage.append(asked)
            yield per_stage

    def wanted(self, view: View) -> list[int]:
        """Count, for each stage, the view's clips that it has any query about."""
        return [sum(map(bool, queries)) for queries in self._queries_about(view)]

    def unrecorded(self, view: View) -> list[Span]:
        """List the wanted clips during which a camera was not recording."""
        about_the_view = self._queries_about(view)
        return [
            span
            for index, span in enumerate(self._spans)
            if not view.covers(*span)
            and any(
                queries[index] and not stage.frames.sees(view, span)
                for stage, queries in zip(self._stages, about_the_view, strict=True)
            )
        ]


class ViewLeft(NamedTuple):
    """A view with work left: its place among the files, and how many of its clips that is."""

    place: str
    clips: int


@dataclass
class Backlog:
    """What is left to do. It holds a few numbers per unit, and nothing per clip."""

    units: dict[tuple[str, str], list[int]] = field(default_factory=dict)
    """By take and view, the positions of the units with work left."""
    left: Counter[str] = field(default_factory=Counter)
    """Clip-views by stage."""
    done: Counter[str] = field(default_factory=Counter)
    problems: dict[str, list[Problem]] = field(default_factory=dict)
    views: dict[tuple[str, str], ViewLeft] = field(default_factory=dict)
    fresh: set[str] = field(default_factory=set)
    """The takes of one unit with nothing done, which will have no parts to merge."""
    packs: list[list[tuple[str, str]]] = field(default_factory=list)
    """Short views that are decoded, sent and asked about together."""
    one_by_one: bool = False
    """For units that were lost: a unit that ends its worker takes along its pack, and what waited behind it."""

    @property
    def unit_count(self) -> int:
        return sum(map(len, self.units.values()))

    def packed(self, stages: Sequence[Stage], decoders: int) -> "Backlog":
        """Pack short views up to a unit's size, in the order in which they lie in their files.

        A small job gets small packs, or none, so that every worker has several.
        """
        total = sum(view.clips for view in self.views.values())
        most = min(_most_clips([stage.frames for stage in stages]), total // (_PACKS_PER_DECODER * decoders))
        packs, room = list[list[tuple[str, str]]](), 0
        for view, name in sorted((view, name) for name, view in self.views.items() if 2 * view.clips <= most):
            if view.clips > room:
                packs.append([])
                room = most
            packs[-1].append(name)
            room -= view.clips
        return replace(self, packs=packs)


def find_backlog(cache: Location, stages: Sequence[Stage], clips: Clips) -> Backlog:
    """Find what is left to do, take by take."""
    whole = Backlog(left=Counter({stage.name: 0 for stage in stages}))
    of_take = functools.partial(_backlog_of_take, cache, stages, clips)
    with packing(len(clips.picked)):  # a scorer may freeze a take's queries
        for part in thread_map(of_take, clips.picked, cache.threads):
            whole.units.update(part.units)
            whole.views.update(part.views)
            whole.fresh.update(part.fresh)
            whole.left.update(part.left)
            whole.done.update(part.done)
            whole.problems.update(part.problems)
    return whole


def _backlog_of_take(cache: Location, stages: Sequence[Stage], clips: Clips, name: str) -> Backlog:
    take = clips.read_take(name)
    plan = PendingQueries(cache, stages, take, clips.picked[name])
    found = Backlog()
    for view in take.views:
        unrecorded = plan.unrecorded(view)
        if unrecorded:
            gaps = dict.fromkeys(unrecorded, "the camera was not recording")
            found.problems.setdefault(name, []).extend(problems_by_reason(name, view.name, "decode", gaps))
        for stage, wanted in zip(stages, plan.wanted(view), strict=True):
            found.done[stage.name] += max(0, wanted - len(unrecorded))
        left = 0
        for position, per_stage in enumerate(plan.missing(view, plan.units)):
            if any(per_stage):
                left += len(set[Span]().union(*per_stage))
                found.units.setdefault((name, view.name), []).append(position)
                found.left.update({stage.name: len(asked) for stage, asked in zip(stages, per_stage, strict=True)})
        if left:
            found.views[name, view.name] = ViewLeft(place_of(view), left)
    found.done -= found.left
    if len(plan.units) == 1 and not found.done:
        found.fresh.add(name)
    return found


def problems_by_reason(take: str, view: str, stage: str, reasons: Mapping[Span, str]) -> list[Problem]:
    """Give one problem for each distinct reason, which says what clips it cost, without a row for each."""
    spans: dict[str, list[Span]] = {}
    for span, reason in reasons.items():
        spans.setdefault(reason, []).append(span)
    return [
        Problem(take=take, view=view, stage=stage, reason=f"{_clips(lost)}: {reason}") for reason, lost in spans.items()
    ]


def _clips(spans: list[Span]) -> str:
    start, end = min(span[0] for span in spans), max(span[1] for span in spans)
    return f"{'the clip' if len(spans) == 1 else f'{len(spans)} clips'} from {start:g} s to {end:g} s"
