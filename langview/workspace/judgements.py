"""What people say of clips' views. It belongs to no run, and neither importing nor labeling deletes any of it.

Each judgement is a file that appears whole, so any number of people may write at once, and any process may die.
"""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, Self, TypeAlias
from urllib.parse import unquote

from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.parallel import thread_map
from langview.records import Record, Span, Take
from langview.workspace.clip_ids import clip_id, span_name
from langview.workspace.files import json_bytes, read_irreplaceable
from langview.workspace.take_files import file_stem

FORMAT_VERSION = 1

Origin: TypeAlias = Literal["file", "review", "sample"]
"""`file` is from `correct`. `sample` is from the review's random sample, made with the model's choice hidden."""


class Judgement(Record):
    """One clip's good and poor views. One that names a good view is also a correction."""

    format: int = FORMAT_VERSION
    take: str
    start: float
    end: float
    good: tuple[str, ...]
    poor: tuple[str, ...] = ()
    origin: Origin
    made: datetime.datetime
    footage: tuple[str, ...] = ()
    """Names the take's videos, since other footage may come to have the take's name."""

    @classmethod
    def of(
        cls, take: Take, span: Span, good: Iterable[str], poor: Iterable[str] = (), origin: Origin = "review"
    ) -> Self:
        """Judge a clip now.

        Raises:
            InputError: The take has no such view, or one is both good and poor.
        """
        views, good, poor = [view.name for view in take.views], set(good), set(poor)
        if unknown := (good | poor).difference(views):
            raise InputError(f"the take {take.name!r} has no view {min(unknown)!r}, only {', '.join(views)}.")
        if good & poor:
            raise InputError(f"the view {min(good & poor)!r} cannot be both good and poor.")
        return cls(
            take=take.name,
            start=span[0],
            end=span[1],
            good=tuple(view for view in views if view in good),
            poor=tuple(view for view in views if view in poor),
            origin=origin,
            made=datetime.datetime.now(datetime.UTC),
            footage=_footage(take),
        )

    @property
    def span(self) -> Span:
        return self.start, self.end

    @property
    def clip_id(self) -> str:
        return clip_id(self.take, self.span)

    @property
    def is_blind(self) -> bool:
        return self.origin == "sample"

    def worse(self, views: Iterable[str]) -> tuple[str, ...]:
        """Give the views that the good ones should beat: the poor ones, or all others where none is marked."""
        return self.poor or tuple(view for view in views if view not in self.good)


class Judgements:
    """A clip has at most two: one made blind, and one not. So a later correction leaves the random sample whole."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def takes(self) -> list[str]:
        """Name the takes that may have judgements, whether or not the workspace still has them."""
        return sorted(unquote(entry.location.name) for entry in self.folder.entries() if entry.is_dir)

    def save(self, judgement: Judgement) -> None:
        """Store a judgement with one write, in place of the clip's last one of that kind."""
        file = self._file(judgement.take, judgement.span, judgement.is_blind)
        file.write_bytes(json_bytes(judgement.model_dump(mode="json")))

    def withdraw(self, take: str, span: Span, *, blind: bool | None = None) -> None:
        """Delete a clip's judgements, or only the one that is, or is not, blind."""
        for kind in (False, True) if blind is None else (blind,):
            self._file(take, span, kind).delete()

    def of_clip(self, take: str, span: Span) -> list[Judgement]:
        """Give a clip's judgements, the oldest first."""
        return self._read_all([self._file(take, span, blind) for blind in (False, True)])

    def read(self, take: str) -> list[Judgement]:
        """Give all of a take's judgements, the oldest first. `sort_out` says which still fit it."""
        files = (entry.location for entry in self._folder(take).entries())
        return self._read_all([file for file in files if file.suffix == ".json"])

    def __iter__(self) -> Iterator[Judgement]:
        for judgements in thread_map(self.read, self.takes(), self.folder.threads):
            yield from judgements

    def copy(self, take: str, to: str) -> None:
        for judgement in self.read(take):
            self.save(judgement.model_copy(update={"take": to}))

    def delete(self, take: str) -> None:
        for judgement in self.read(take):
            self.withdraw(take, judgement.span, blind=judgement.is_blind)

    def _folder(self, take: str) -> Location:
        return self.folder / file_stem(take)

    def _file(self, take: str, span: Span, blind: bool) -> Location:
        return self._folder(take) / f"{span_name(span)}{'.blind' * blind}.json"

    def _read_all(self, files: list[Location]) -> list[Judgement]:
        return sorted(filter(None, thread_map(_read, files, self.folder.threads)), key=lambda each: each.made)


def sort_out(take: Take | None, judgements: Sequence[Judgement]) -> tuple[list[Judgement], list[tuple[Judgement, str]]]:
    """Give the judgements that fit a take as it now is, and the others with the reason."""
    if take is None or not judgements:
        return [], [(each, "its take has gone") for each in judgements]
    spans, views, footage = {clip.span for clip in take.clips}, {view.name for view in take.views}, set(_footage(take))

    def fault(each: Judgement) -> str:
        if each.footage and footage.isdisjoint(each.footage):
            return "its take has other footage now"
        if each.span not in spans:
            return "its clip has gone or moved"
        return f"its view {each.good[0]!r} has gone" if each.good and views.isdisjoint(each.good) else ""

    faults = [(each, fault(each)) for each in judgements]
    return [each for each, why in faults if not why], [(each, why) for each, why in faults if why]


def newest(judgements: Iterable[Judgement]) -> dict[Span, Judgement]:
    """Give each clip's last judgement, out of one take's."""
    return {each.span: each for each in sorted(judgements, key=lambda each: each.made)}


def _footage(take: Take) -> tuple[str, ...]:
    return tuple(digest(view.files[0].ends)[:12] for view in take.views)


def _read(file: Location) -> Judgement | None:
    advice = "this judgement is damaged. Restore it, or delete it and judge the clip again."
    return read_irreplaceable(file, Judgement, FORMAT_VERSION, "the judgement", advice)
