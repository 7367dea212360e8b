"""The clips whose views somebody has judged: in a file, in the narrations, or in the workspace's own judgements."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langview.datasets.readers.judgements import JUDGEMENT_COLUMNS, rows_by_take, views_in, views_named, with_clips
from langview.datasets.readers.values import Row, normalise_name, parse_name
from langview.errors import InputError
from langview.io import Location
from langview.metrics.ranking import Marks
from langview.metrics.significance import Array
from langview.parallel import thread_map
from langview.records import Span, Take
from langview.runtime.progress import log
from langview.workspace import Workspace
from langview.workspace.clip_ids import span_name
from langview.workspace.judgements import sort_out

NARRATIONS, SAMPLE, CORRECTIONS = "narrations", "sample", "corrections"
"""The sources of a workspace's own judgements. People correct where the model erred, so the last is no fair test."""


class _Judged(NamedTuple):
    clip: int
    good: tuple[str, ...]
    poor: tuple[str, ...]
    source: str


@dataclass(frozen=True)
class JudgedTake:
    """A take's judgements that have both a good and a poor view. Several sources may judge one clip."""

    take: Take
    clips: NDArray[np.intp]
    """For each judgement, its place in `take.clips`."""
    good: Marks
    poor: Marks
    """These two are judgements x the take's views."""
    sources: NDArray[np.str_]

    @property
    def splits(self) -> NDArray[np.str_]:
        return np.array([self.take.clips[clip].split for clip in self.clips], str)

    def against(self, scores: Array) -> tuple[Array, Marks, Marks]:
        """Turn scores of the take's clips x views into what `metrics.ranking` takes."""
        return scores[self.clips], self.good, self.poor

    def only(self, kept: Marks) -> "JudgedTake":
        return JudgedTake(self.take, self.clips[kept], self.good[kept], self.poor[kept], self.sources[kept])


def judged_takes(
    workspace: Workspace,
    file: Location | None = None,
    encoding: str | None = None,
    takes: Collection[str] | None = None,
) -> list[JudgedTake]:
    """Read the judgements of a file, or with none those of the narrations, the review and `correct`.

    Raises:
        InputError: A judgement names an unknown take, clip or view, or contradicts another of its source.
    """
    names = workspace.take_names()
    chosen = set(names if takes is None else takes)
    found = _in_file(workspace, file, encoding, chosen) if file else _in_workspace(workspace, sorted(chosen))
    judged, lacking = [], 0
    for take, rows in found:
        paired = [row for row in rows if row.good and row.poor]
        lacking += sum(bool(row.good) != bool(row.poor) for row in rows)
        judged += [_as_arrays(take, paired)] if paired else []
    if lacking:
        log.warning("%d judgement(s) lack either a good or a poor view, so they are left out.", lacking)
    return judged


def fair(judged: Sequence[JudgedTake]) -> list[JudgedTake]:
    """Leave out of a workspace's own judgements those that are corrections, unless there are no others."""
    others = [each.only(each.sources != CORRECTIONS) for each in judged]
    return [each for each in others if len(each.clips)] or list(judged)


def _as_arrays(take: Take, rows: Sequence[_Judged]) -> JudgedTake:
    clips, good, poor, sources = zip(*rows, strict=True)
    marks = (np.array([[view.name in names for view in take.views] for names in side]) for side in (good, poor))
    return JudgedTake(take, np.array(clips), next(marks), next(marks), np.array(sources))


def _in_file(
    workspace: Workspace, file: Location, encoding: str | None, chosen: set[str]
) -> Iterator[tuple[Take, list[_Judged]]]:
    by_take = rows_by_take(file, JUDGEMENT_COLUMNS, workspace.take_names(), encoding)
    spellings: dict[str, str] = {}
    for take in thread_map(workspace.take, sorted(chosen.intersection(by_take)), workspace.threads):
        yield take, _of_rows(take, by_take[take.name], spellings)


def _of_rows(take: Take, rows: list[tuple[Row, Span]], spellings: dict[str, str]) -> list[_Judged]:
    views = [view.name for view in take.views]
    seen: dict[tuple[int, str], tuple[Row, _Judged]] = {}
    for row, clip in with_clips(take.name, rows, [clip.span for clip in take.clips]):
        good, poor = (views_in(row, column, take.name, views) for column in ("good", "poor"))
        if both := set(good) & set(poor):
            raise row.error(f"the view {min(both)!r} is both good and poor.")
        source = row.get("source", parse_name) or "file"
        judged = _Judged(clip, good, poor, spellings.setdefault(normalise_name(source), source))
        if good or poor:
            first, earlier = seen.setdefault((clip, judged.source), (row, judged))
            if earlier != judged:
                raise row.error(
                    f"{first.place} judges the same clip otherwise. Tell judges apart by a `source` column."
                )
    return [seen[key][1] for key in sorted(seen)]


def _in_workspace(workspace: Workspace, names: list[str]) -> Iterator[tuple[Take, list[_Judged]]]:
    reviewed = set(workspace.judgements.takes())

    def read(name: str) -> tuple[Take, list[_Judged]]:
        take = workspace.take(name)
        return take, [*_of_narrations(take), *(_of_people(workspace, take) if name in reviewed else ())]

    return thread_map(read, names, workspace.threads)


def _of_narrations(take: Take) -> Iterator[_Judged]:
    views = [view.name for view in take.views]
    for index, clip in enumerate(take.clips):
        if clip.good or clip.poor:
            advice = f"Mend `good` and `poor` of its narration at {span_name(clip.span)} s, and import it again."
            try:
                good, poor = views_named(clip.good, views), views_named(clip.poor, views)
            except ValueError as error:
                raise InputError(f"the take {take.name!r} {error} {advice}") from None
            if both := set(good) & set(poor):
                raise InputError(f"in the take {take.name!r} the view {min(both)!r} is both good and poor. {advice}")
            yield _Judged(index, good, poor, NARRATIONS)


def _of_people(workspace: Workspace, take: Take) -> Iterator[_Judged]:
    index = {clip.span: place for place, clip in enumerate(take.clips)}
    for each in sort_out(take, workspace.judgements.read(take.name))[0]:
        recording = [view.name for view in take.views if view.covers(sum(each.span) / 2)]
        poor = each.worse(recording) if each.good else each.poor
        yield _Judged(index[each.span], each.good, poor, SAMPLE if each.is_blind else CORRECTIONS)
