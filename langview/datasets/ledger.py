"""What a workspace remembers about its imports: where each take came from, its split, and what was learnt of it."""

import json
from typing import Any

import pyarrow as pa

from langview.datasets.memo import Memo
from langview.datasets.splits import TakeSplit
from langview.io import Location
from langview.records import Record, Split, Take
from langview.workspace.files import TakeFiles, damaged, json_bytes, read_json
from langview.workspace.frozen import Frozen

_LISTENING = "listening"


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


class Ledger:
    def __init__(self, work: Location) -> None:
        self._file = work / "imports" / "takes.json"
        self._memos = TakeFiles(work / "imports" / "learnt")
        self._frozen = Frozen(work / "frozen")
        self._saved = self._read()
        self.entries = dict(self._saved)

    def entry(self, take: str) -> Entry:
        return self.entries.get(take, Entry())

    def update(self, take: str, **changes: object) -> None:
        self.entries[take] = self.entry(take).model_copy(update=changes)

    def rename(self, old: str, new: str, source: str) -> None:
        entry, earlier = self.entry(old), self.entry(new).earlier
        self.entries[new] = entry.model_copy(update={"source": source, "earlier": earlier})
        self.entries[old] = Entry(earlier=entry.earlier)

    def listening(self, name: str, memo: Memo, take: Take | None) -> dict[str, Any]:
        """Give how a take was last listened to. Its memo and its offsets say so too, should the ledger be lost."""
        if known := self.entry(name).listening or json.loads(memo.known.get(_LISTENING, "{}")):
            return dict(known)
        views = take.views if take else ()
        return {"sync": "audio"} if any(view.sync_confidence is not None for view in views) else {}

    def save(self) -> None:
        """Write this import's changes over the file as it is now, which another import may have added to."""
        if changes := {take: entry for take, entry in self.entries.items() if entry != self._saved.get(take)}:
            merged = sorted((self._read() | changes).items())
            self._file.write_bytes(
                json_bytes({take: entry.model_dump(exclude_defaults=True) for take, entry in merged})
            )
            self._saved = dict(self.entries)

    def memo(self, take: str, trial: bool = False) -> Memo:
        """With `trial`, using the memo writes nothing to the workspace."""
        table = self._memos.read(take)
        known = None if table is None else dict(zip(*table.to_pydict().values(), strict=True))
        return Memo(known, self._frozen.trial() if trial else self._frozen)

    def has_memo(self, take: str) -> bool:
        """Say whether a take of this name was ever imported."""
        return self._memos.location(take).exists()

    def save_memo(self, take: str, memo: Memo, listening: dict[str, Any] | None = None) -> None:
        known = memo.known | ({_LISTENING: json.dumps(listening)} if listening else {})
        if memo.has_grown or known != memo.known:
            self._memos.write(take, pa.table({"key": list(known), "value": list(known.values())}))

    def _read(self) -> dict[str, Entry]:
        try:
            return {take: Entry(**fields) for take, fields in (read_json(self._file) or {}).items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise damaged(self._file) from error
