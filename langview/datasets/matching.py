"""Which of a workspace's takes each take of a source is. Footage decides, and the name only breaks ties."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from langview.datasets.plan import TakePlan, TakeSplit, ViewPlan
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Footage, Span, Take, Track, excerpt_tag
from langview.video.footage import Unreadable, as_unreadable, fingerprint_at, numbered_frames
from langview.video.frame_folder import folder_fingerprint

AnyTrack = TypeVar("AnyTrack", bound=Track)
Files = frozenset[str]
"""A take's videos, each by the fingerprint of its ends, and by where it starts if it is a span of a file."""


@dataclass(frozen=True)
class StoredTake:
    """As much of a take as can be held for a whole dataset at once."""

    footage: tuple[Footage, ...]
    split: TakeSplit
    narrated: bool

    @classmethod
    def of(cls, take: Take) -> "StoredTake":
        splits = {clip.split for clip in take.clips} or {"train"}
        footage = tuple(file for view in take.views for file in view.all_files)
        return cls(footage, splits.pop() if len(splits) == 1 else "within", any(c.narrations for c in take.clips))

    @property
    def files(self) -> Files:
        return frozenset(file.ends + excerpt_tag(file.file_start, file.column) for file in self.footage)

    def shares_a_file(self, files: Files) -> bool:
        """Another span of the same file is a correction, and not other footage."""
        return not {file.ends for file in self.footage}.isdisjoint(file.partition("@")[0] for file in files)

    def is_in_place(self) -> bool:
        """Say whether most of its videos still lie where they were imported from."""
        found = (_ends(Location.of(file.uri), bool(file.frame_names)) == file.ends for file in self.footage)
        return 2 * sum(found) > len(self.footage)


class TakeMatcher:
    def __init__(self, stored: Mapping[str, StoredTake], threads: int) -> None:
        self._stored = stored
        self._threads = threads
        self._known = {(file.uri, file.version): file.ends for take in stored.values() for file in take.footage}
        self._files: dict[str, Files] = {}
        self._ends_of_packed = functools.cache(lambda file: _ends(file, False, self._known))

    def files(self, plans: Iterable[TakePlan]) -> dict[str, Files]:
        """Give the readable videos of each plan."""

        def identify(view: ViewPlan, file: Location, span: Span | None) -> str | None:
            is_packed = span and not view.is_folder
            ends = self._ends_of_packed(file) if is_packed else _ends(file, view.is_folder, self._known)
            return ends and ends + excerpt_tag(round(span[0], 6) if span else 0, view.column)

        def read(plan: TakePlan) -> Files:
            if plan.name not in self._files:
                found = (identify(view, *part) for view in plan.views for part in view.parts)
                self._files[plan.name] = frozenset(filter(None, found))
            return self._files[plan.name]

        plans = list(plans)
        return dict(zip((plan.name for plan in plans), thread_map(read, plans, self._threads), strict=True))

    def renames(self, plans: Collection[TakePlan], gone: Collection[str]) -> dict[str, str]:
        """Give the new name of each take that has one. `gone` are the takes that the source no longer lists."""
        named = self.files(plan for plan in plans if plan.name in self._stored)
        settled = {name for name, files in named.items() if _likeness(self._stored[name].files, files)}
        owners = defaultdict(list)
        for name in self._stored.keys() - settled:
            for file in self._stored[name].files:
                owners[file].append(name)
        unsettled = self.files(plan for plan in plans if plan.name not in settled) if owners else {}
        pairs = sorted(
            (-likeness, old, new)
            for new, files in unsettled.items()
            for old in {name for file in files for name in owners.get(file, ())}
            if (likeness := _likeness(self._stored[old].files, files))
        )
        renames: dict[str, str] = {}
        for _, old, new in pairs:
            # Where the take's own files are still there, the new one is a copy.
            if old not in renames and new not in settled and (old in gone or not self._stored[old].is_in_place()):
                renames[old] = new
                settled.add(new)
        return renames


def _likeness(one: Files, other: Files) -> float:
    """Give 0 unless most of the smaller take's videos are in the other: two takes may share a title or a camera."""
    shared = len(one & other)
    return shared / len(one | other) if 2 * shared > min(len(one), len(other)) else 0


def _ends(file: Location, is_frames: bool, known: Mapping[tuple[str, str | None], str] | None = None) -> str | None:
    with contextlib.suppress(Unreadable), as_unreadable(file):
        if is_frames:
            return folder_fingerprint(file, numbered_frames(file))
        version = file.version()
        ends = (known or {}).get((file.uri, version)) or fingerprint_at(file, version)
        return None if ends.startswith("0-") else ends  # an empty file is no other footage, only lost footage
    return None


def what_is_lost(old: Take, new: Take | None, plan: TakePlan, transcribed: bool) -> list[str]:
    """Name the parts of a stored take that the source no longer has, neither renamed nor replaced."""
    if new is None:
        return ["the whole take"]
    present = {file.ends for track in new.tracks for file in track.all_files}
    lengths = {view.name: len(view.all_files) for view in new.views}
    lost = [
        f"{'a file of ' if view.name in lengths else ''}the view {view.name}"
        for view in old.views
        if lengths.get(view.name, 0) < len(view.all_files) and any(file.ends not in present for file in view.files)
    ]
    recorded = [file for track in old.recordings for file in track.files]
    is_gone = any(file.ends not in present for file in recorded)
    if is_gone and (left := sum(sound.files[0].is_file() for sound in plan.sounds)) < len(recorded):
        lost.append(f"{'a file of ' if left else ''}the sound recording")
    if not transcribed and StoredTake.of(old).narrated and not StoredTake.of(new).narrated:
        lost.append("the narrations file")
    return lost


def relocated(old: Take, new: Take | None) -> Take:
    """Give the stored take as it was, but for the addresses of the files that were found again."""
    found = {file.fingerprint: file for track in (new.tracks if new else ()) for file in track.all_files}

    def moved(track: AnyTrack) -> AnyTrack:
        files = (
            found.get(f.fingerprint, f).model_copy(
                update={"duration": f.duration, "start": f.start, "excerpt": f.excerpt}
            )
            for f in track.files
        )
        return track.model_copy(update={"files": tuple(files)})

    sounds = {"sound": old.sound and moved(old.sound), "other_sounds": tuple(map(moved, old.other_sounds))}
    return old.model_copy(update={"views": tuple(map(moved, old.views)), **sounds})
