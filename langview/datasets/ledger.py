"""What a workspace remembers about its imports: where each take came from, its split, and what was learnt of it."""

from typing import Any

import pyarrow as pa

from langview.config.footage import ImportSettings
from langview.datasets.memo import Memo
from langview.datasets.splits import TakeSplit
from langview.records import Record
from langview.storage import Location
from langview.workspace.files import TakeFiles, json_bytes, read_json

_SPEECH_SETTINGS = ("transcribe", "speech_model", "language")


class Entry(Record):
    source: str | None = None
    """None once the take has left its source. The entry stays, so that a take that returns keeps its split."""
    split: TakeSplit | None = None
    """Only a split that import assigned. The dataset's own is read afresh each time."""
    listening: dict[str, Any] = {}  # noqa: RUF012
    """The settings for sync and speech that the take was last imported with."""

    def listening_with(self, settings: ImportSettings) -> dict[str, Any]:
        """Let settings that are unset leave the take as it is, so that a plain `run` undoes no sync."""
        chosen = dict(self.listening)
        if settings.sync is not None:
            chosen["sync"] = settings.sync
        if settings.transcribe is not None:
            chosen |= settings.model_dump(include=set(_SPEECH_SETTINGS))
        return chosen


class Ledger:
    def __init__(self, work: Location) -> None:
        self._file = work / "imports" / "takes.json"
        self._memos = TakeFiles(work / "imports" / "learnt")
        self._saved = self._read()
        self.entries = dict(self._saved)

    def entry(self, take: str) -> Entry:
        return self.entries.get(take, Entry())

    def update(self, take: str, **changes: object) -> None:
        self.entries[take] = self.entry(take).model_copy(update=changes)

    def save(self) -> None:
        """Write this import's changes over the file as it is now, which another import may have added to."""
        if changes := {take: entry for take, entry in self.entries.items() if entry != self._saved.get(take)}:
            merged = sorted((self._read() | changes).items())
            self._file.write_bytes(
                json_bytes({take: entry.model_dump(exclude_defaults=True) for take, entry in merged})
            )
            self._saved = dict(self.entries)

    def memo(self, take: str) -> Memo:
        table = self._memos.read(take)
        return Memo(None if table is None else dict(zip(*table.to_pydict().values(), strict=True)))

    def save_memo(self, take: str, memo: Memo) -> None:
        if memo.has_grown:
            self._memos.write(take, pa.table({"key": list(memo.known), "value": list(memo.known.values())}))

    def _read(self) -> dict[str, Entry]:
        return {take: Entry(**fields) for take, fields in (read_json(self._file) or {}).items()}
