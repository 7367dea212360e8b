"""What a workspace remembers of its imports: each take's source and split, and the analysis of its files."""

import json
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar, cast

import pyarrow as pa

from langview.datasets.plan import TakeSplit
from langview.io import Location
from langview.keys import digest
from langview.records import Record, Split, Take, Track
from langview.workspace.files import damaged, json_bytes, read_json
from langview.workspace.frozen import Frozen
from langview.workspace.take_files import TakeFiles

T = TypeVar("T")

_LISTENING = "listening"


class AnalysisCache:
    """JSON values by what they were computed from. A failure raises, so it is tried again next time."""

    def __init__(
        self, known: Mapping[str, str] | None = None, frozen: Frozen | None = None, packed: "PackedFiles | None" = None
    ) -> None:
        self.known = dict(known or {})
        self.frozen = frozen
        """That of the workspace, where there is one."""
        self.packed = packed or PackedFiles(None, frozen)
        self.has_grown = False

    def get_or_compute(self, inputs: object, compute: Callable[[], Any]) -> Any:
        key = digest(inputs)
        if key not in self.known:
            self.known[key] = json.dumps(compute())
            self.has_grown = True
        return json.loads(self.known[key])


class PackedFiles:
    """The analysis of files that hold many takes. Each is done once, by the first thread that needs it."""

    def __init__(self, caches: TakeFiles | None, frozen: Frozen | None, trial: bool = False) -> None:
        self._caches, self._frozen, self._trial = caches, frozen, trial
        self._results: dict[object, Future[Any]] = {}
        self._lock = threading.Lock()

    def analysed(self, name: tuple[object, ...], analyse: Callable[[AnalysisCache], T]) -> T:
        """Give, or raise, what `analyse` did at the first call with this name."""
        with self._lock:
            is_first = name not in self._results
            if is_first:
                self._results[name] = Future()
        result = self._results[name]
        if is_first:
            try:
                known = _read_cache(self._caches, digest(name)) if self._caches else None
                cache = AnalysisCache(known, self._frozen, self)
                value = analyse(cache)
                if self._caches and cache.has_grown and not self._trial:
                    _write_cache(self._caches, digest(name), cache.known)
                result.set_result(value)
            except BaseException as error:
                result.set_exception(error)
        if failure := result.exception():
            raise failure.with_traceback(None)  # which would otherwise grow with every take
        return cast(T, result.result())


def _read_cache(caches: TakeFiles, name: str) -> dict[str, str] | None:
    table = caches.read(name)
    return None if table is None else dict(zip(*table.to_pydict().values(), strict=True))


def _write_cache(caches: TakeFiles, name: str, known: Mapping[str, str]) -> None:
    caches.write(name, pa.table({"key": list(known), "value": list(known.values())}))


def content_of(track: Track) -> list[Any]:
    """Name a track's sound on its own clock."""
    return [file.identity if file.start is None else [file.identity, file.start] for file in track.files]


class Entry(Record):
    source: str | None = None
    """None once the take has left its source. The entry stays, so that a take that returns keeps its split."""
    split: TakeSplit | None = None
    """Only a split that import assigned. The dataset's own is read afresh each time."""
    held_out_of: Split | None = None
    """The dataset's own split, where import made this a test take because the dataset has no narrated one."""
    earlier: dict[str, TakeSplit] = {}  # noqa: RUF012
    """The split of each video that was removed from under this name, in case it returns under another."""
    listening: dict[str, Any] = {}  # noqa: RUF012
    """The settings for sync and speech that the take was last imported with."""
    is_one_window: bool = False
    """Whether the take is a single clip only because it is as short as a window."""


_NO_ENTRY = Entry()


class ImportManifest:
    """With `dry_run`, it writes nothing."""

    def __init__(self, work: Location, dry_run: bool = False) -> None:
        self._dry_run = dry_run
        self._file = work / "imports" / "takes.json"
        self._caches = TakeFiles(work / "imports" / "learnt")
        self._frozen = Frozen(work / "frozen")
        packed = TakeFiles(work / "imports" / "packed")
        self._packed = {
            False: PackedFiles(packed, self._frozen),
            True: PackedFiles(packed, self._frozen.trial(), trial=True),
        }
        self._saved = self._read()
        self.entries = dict(self._saved)

    def entry(self, take: str) -> Entry:
        return self.entries.get(take, _NO_ENTRY)

    def update(self, take: str, **changes: object) -> None:
        entry = self.entry(take)
        if take not in self.entries or any(getattr(entry, name) != value for name, value in changes.items()):
            self.entries[take] = entry.model_copy(update=changes)

    def rename(self, old: str, new: str, source: str) -> None:
        entry, earlier = self.entry(old), self.entry(new).earlier
        self.entries[new] = entry.model_copy(update={"source": source, "earlier": earlier})
        self.entries[old] = Entry(earlier=entry.earlier)

    def listening(self, name: str, cache: AnalysisCache, take: Take | None) -> dict[str, Any]:
        """Give how a take was last listened to. Its cache and its offsets say so too, should the manifest be lost."""
        if known := self.entry(name).listening or json.loads(cache.known.get(_LISTENING, "{}")):
            return dict(known)
        views = take.views if take else ()
        return {"sync": "audio"} if any(view.sync_confidence is not None for view in views) else {}

    def save(self) -> None:
        """Write this import's changes over the file as it is now, which another import may have added to."""
        if self._dry_run:
            return
        if changes := {take: entry for take, entry in self.entries.items() if entry != self._saved.get(take)}:
            merged = sorted((self._read() | changes).items())
            self._file.write_bytes(
                json_bytes({take: entry.model_dump(exclude_defaults=True) for take, entry in merged})
            )
            self._saved = dict(self.entries)

    def cache(self, take: str, trial: bool = False) -> AnalysisCache:
        """With `trial`, using the cache writes nothing to the workspace."""
        trial |= self._dry_run
        frozen = self._frozen.trial() if trial else self._frozen
        return AnalysisCache(_read_cache(self._caches, take), frozen, self._packed[trial])

    def has_cache(self, take: str) -> bool:
        """Say whether a take of this name was ever imported."""
        return self._caches.has(take)

    def save_cache(self, take: str, cache: AnalysisCache, listening: dict[str, Any] | None = None) -> None:
        known = cache.known | ({_LISTENING: json.dumps(listening)} if listening else {})
        if (cache.has_grown or known != cache.known) and not self._dry_run:
            _write_cache(self._caches, take, known)

    def _read(self) -> dict[str, Entry]:
        try:
            return {take: Entry(**fields) for take, fields in (read_json(self._file) or {}).items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise damaged(self._file) from error
