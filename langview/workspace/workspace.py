"""Opening a workspace, and its takes: their names, and which of them `--takes` and `--limit` pick."""

import contextlib
import fnmatch
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import pyarrow as pa

from langview.errors import InputError, StorageError
from langview.io import Location, PathLike
from langview.io.pretrained import stored
from langview.io.provenance import check_persistent
from langview.parallel import thread_map
from langview.records import Take
from langview.workspace.cache import OutputCache
from langview.workspace.files import check_format, damaged, json_bytes, read_json
from langview.workspace.judgements import Judgements
from langview.workspace.runs import ProblemLog, Run
from langview.workspace.take_files import TakeFiles

FORMAT_VERSION = 2
"""Format 2 only adds to format 1, so an older workspace is read as it is, and writing to it changes its marker."""
_MARKER = "workspace.json"
_OWN_FOLDERS = {"takes", "runs", "outputs", "frozen", "problems", "imports", "captioners"}
_WHOLE = "json"
"""The one column of a take's file. Format 1 has one for each field, which is several times slower to read."""

Picked: TypeAlias = dict[str, int | None]
"""The takes to work on, each with how many of its first clips, or None for all."""


class FirstNames:
    """The names under which takes were first imported. Models know takes by these, so renaming trains nothing anew."""

    def __init__(self, file: Location) -> None:
        self._file = file
        self._renamed: dict[str, str] = read_json(file) or {}
        if not isinstance(self._renamed, dict):
            raise damaged(file)
        self._taken = set(self._renamed.values())

    def of(self, take: str) -> str:
        if take in self._renamed:
            return self._renamed[take]
        while take in self._taken:  # a new take, under the name that another has left
            take += "/"
        return take

    def in_order(self, takes: Iterable[str]) -> list[str]:
        return sorted(takes, key=self.of)

    def move(self, old: str, new: str) -> None:
        self._save({take: first for take, first in self._renamed.items() if take != old} | {new: self.of(old)})

    def forget(self, take: str) -> None:
        if take in self._renamed:
            self._save({other: first for other, first in self._renamed.items() if other != take})

    def _save(self, renamed: dict[str, str]) -> None:
        self._file.write_bytes(json_bytes(renamed))
        self._renamed, self._taken = renamed, set(renamed.values())


class Workspace(OutputCache):
    """Holds nothing but its address, so it can be sent to any worker."""

    def __init__(self, root: Location) -> None:
        super().__init__(root)
        self.problems = ProblemLog(root / "problems")
        """Problems of import. Each run has its own for the later stages."""
        self.judgements = Judgements(root / "judgements")
        self.threads = root.threads
        """How many takes are worth reading at once."""
        self._takes = TakeFiles(root / "takes")

    @staticmethod
    def is_at(path: PathLike) -> bool:
        root = Location.of(path)
        return (root / _MARKER).exists() or _has_lost_its_marker(root)

    @classmethod
    def open(cls, path: PathLike, *, to_write: bool = False) -> "Workspace":
        check_persistent(path)
        root = Location.of(path)
        marker = read_json(root / _MARKER)
        if marker is None and _has_lost_its_marker(root):
            (root / _MARKER).write_bytes(json_bytes({"format": FORMAT_VERSION}))
            return cls(root)
        if marker is None:
            raise InputError(f"{root}: no workspace is here. `langview import SOURCE WORK` makes one.")
        version = marker.get("format") if isinstance(marker, dict) else None
        if not isinstance(version, int):
            raise damaged(root / _MARKER)
        check_format(root / _MARKER, marker, FORMAT_VERSION, "the workspace")
        if to_write and version < FORMAT_VERSION:  # an older release must refuse it from now, not misread it
            with contextlib.suppress(StorageError):  # a call with nothing to do works where nothing can be written
                (root / _MARKER).write_bytes(json_bytes(marker | {"format": FORMAT_VERSION}))
        return cls(root)

    @classmethod
    def create(cls, path: PathLike) -> "Workspace":
        """Open a workspace, making it first if there is none."""
        check_persistent(path)
        root = Location.of(path)
        if not cls.is_at(root):
            # A folder of footage often has `takes` too, and a workspace deletes files of its own folders.
            taken = {entry.location.name for entry in root.entries()} & _OWN_FOLDERS
            if taken and not cls.is_at(root):
                raise InputError(
                    f"{root}: this is no workspace, and it already holds `{min(taken)}`. Name a new folder."
                )
            try:
                (root / _MARKER).create(json_bytes({"format": FORMAT_VERSION, "weights": "sha256"}))
            except FileNotFoundError as error:
                raise InputError(f"{root}: there is no such bucket or folder to write to.") from error
        return cls.open(root, to_write=True)

    @classmethod
    def of(cls, run: Run) -> "Workspace":
        return cls(run.folder.parent.parent)

    def take_names(self) -> list[str]:
        return self._takes.names()

    def take(self, name: str) -> Take:
        table = self._takes.read(name)
        if table is None:
            raise InputError(f"{self.root}: the workspace has no take {name!r}.")
        try:
            row = table.to_pylist()[0]
            return Take.model_validate_json(row[_WHOLE]) if _WHOLE in row else Take.model_validate(row)
        except (IndexError, ValueError) as error:
            raise damaged(self._takes.location(name)) from error

    def takes(self) -> Iterator[Take]:
        """Yield every take, by name, holding only a few at a time."""
        return thread_map(self.take, self.take_names(), self.threads)

    def save_take(self, take: Take) -> None:
        self._takes.write(take.name, pa.table({_WHOLE: [take.model_dump_json(context="stored")]}))

    def delete_take(self, name: str) -> None:
        """Drop a take and its results. Model outputs and judgements stay, in case the footage comes back."""
        for run in self.run_names():
            self.run(run).forget(name)
        self.problems.forget(name)
        self._takes.delete(name)
        self.first_names().forget(name)

    def rename_take(self, old: str, new: str) -> None:
        """Move a take and its results to a name that is free. Until all is copied, the old name has everything."""
        take = self.take(old)
        folders: list[TakeFiles | Judgements] = [*self._take_folders(), self.judgements]
        for files in folders:
            files.copy(old, new)
        self.save_take(take.model_copy(update={"name": new}))
        self.first_names().move(old, new)
        for files in (self._takes, *folders):
            files.delete(old)

    def first_names(self) -> FirstNames:
        return FirstNames(self.root / "imports" / "first-names.json")

    def has_results(self, name: str) -> bool:
        runs = map(self.run, self.run_names())
        stored = (files.has(name) for run in runs for files in (run.label_files, run.selection_files))
        return any(stored) or bool(self.judgements.read(name))

    def _take_folders(self) -> list[TakeFiles]:
        """Give the folders, beside `takes`, whose files are named after takes."""
        runs = [self.run(name) for name in self.run_names()]
        groups = [self.root / "problems", self.root / "frozen/label", *(run.folder / "problems" for run in runs)]
        return [
            TakeFiles(self.root / "imports/learnt"),
            *(files for run in runs for files in (run.label_files, run.selection_files)),
            *(TakeFiles(entry.location) for group in groups for entry in group.entries() if entry.is_dir),
        ]

    def pick(self, takes: str | None = None, limit: int | None = None) -> Picked:
        """Choose the takes whose names match the glob `takes`, and of those the first `limit` clips."""
        names = self.take_names()
        if not names:
            raise InputError(f"{self.root}: the workspace has no takes. Import some first.")
        names = matching(names, takes, self.root)
        if limit is None:
            return dict.fromkeys(names)
        check_limit(limit)
        picked: Picked = {}
        for name in names:
            if limit <= 0:
                break
            clips = len(self.take(name).clips)
            picked[name] = None if clips <= limit else limit
            limit -= clips
        return picked

    def _identify(self, weights: Location) -> str:
        whole = super()._identify(weights)
        # Frozen, since a marker that is lost and made again does not say.
        if (
            self._kept("weights/known-by", lambda: (read_json(self.root / _MARKER) or {}).get("weights", "ends"))
            == "sha256"
        ):
            return whole
        # An older workspace has keys made of fingerprints. Each stays with the first weights that show it.
        fingerprint = stored.fingerprint(weights)
        return fingerprint if self._kept(f"weights/{fingerprint}", lambda: whole) == whole else whole

    def run(self, name: str) -> Run:
        return Run(self.root / "runs", name)

    def existing_run(self, name: str) -> Run:
        """Refuse a misspelt name, which would otherwise look like a run with no results."""
        run = self.run(name)
        if name != "main" and name not in (names := self.run_names()):
            raise InputError(f"{self.root}: there is no run {name!r}. There is {', '.join(names) or 'none yet'}.")
        return run

    def run_names(self) -> list[str]:
        return [entry.location.name for entry in (self.root / "runs").entries() if entry.is_dir]

    def import_settings(self) -> dict[str, object]:
        values = read_json(self.root / "import.json") or {}
        if not isinstance(values.get("import", {}) if isinstance(values, dict) else None, dict):
            raise damaged(self.root / "import.json")
        return dict(values.get("import", {}))

    def save_import_settings(self, settings: dict[str, object]) -> None:
        (self.root / "import.json").write_bytes(json_bytes(settings))


def _has_lost_its_marker(root: Location) -> bool:
    """Know a workspace by what its imports wrote. Each format includes the last, so the marker can be made again."""
    return (root / "imports/takes.json").exists() or (root / "imports/learnt").is_dir()


def matches(name: str, glob: str | None) -> bool:
    """A name also matches itself, whatever brackets it holds."""
    return glob is None or name == glob or fnmatch.fnmatchcase(name, glob)


def matching(names: Sequence[str], glob: str | None, origin: Location, noun: str = "take") -> list[str]:
    """Give the names that match, and refuse a glob that matches none."""
    if not (chosen := [name for name in names if matches(name, glob)]):
        raise InputError(f"{origin}: no {noun} matches {glob!r}. The first is named {names[0]!r}.")
    return chosen


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"the limit is {limit}, and must be at least 1.")
