"""The small tables of many takes in a few files, which any number of jobs may add to without a lock.

A pack is immutable, and its name sorts after every pack that its writer saw. Each row has the name of the pack in which
it was first written as its version, and a take's latest version counts. So rows can move to a fuller pack without
undoing what another job writes meanwhile. A pack is deleted only once later ones have all that still counts in it.
"""

import contextlib
import functools
import re
import sys
import threading
import uuid
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import pyarrow as pa

from langview.io import Location
from langview.parallel import thread_map
from langview.workspace.files import damaged, parquet_bytes, read_parquet

MOST_TAKES = 256
_NAME = re.compile(r"\d{12}-[0-9a-f]{32}\.parquet")
_SCHEMA = pa.schema({"take": pa.string(), "version": pa.string(), "size": pa.int32(), "data": pa.binary()}.items())


class _Row(NamedTuple):
    version: str
    pack: str
    position: int
    size: int
    """0 says that the take's table is in no pack any more."""


class TakePacks:
    """One folder of packs, and an index of them that lasts until a writer, here or anywhere, replaces `changed`."""

    def __init__(self, folder: Location) -> None:
        self._folder = folder
        self._lock = threading.RLock()
        self._indexed_at: bytes | None = None
        self._rows: dict[str, _Row] = {}
        self._counting: Counter[str] = Counter()
        """For every indexed pack, how many of its rows are the latest."""

    def names(self) -> list[str]:
        with self._lock:
            self._index()
            return [take for take, row in self._rows.items() if row.size]

    def has(self, take: str) -> bool:
        return self._find(take) is not None

    def among(self, takes: Iterable[str]) -> set[str]:
        """Give a writer those of the takes whose table is in a pack.

        It goes by the listing: a job may have died before it replaced `changed`, and its pack would hide a new file.
        """
        listed = self._listed()
        with self._lock:
            if listed != self._counting.keys():
                self._index()
            return {take for take in takes if (row := self._rows.get(take)) and row.size}

    def read(self, take: str) -> tuple[Location, bytes] | None:
        """Give the pack that has a take's table, and the table's bytes."""
        while row := self._find(take):
            try:
                return self._file(row.pack), _content(self._file(row.pack))["data"][row.position].as_py()
            except FileNotFoundError:  # another job has moved its rows
                if row.pack in self._listed():
                    raise
                self._indexed_at = None
        return None

    def write(self, tables: Mapping[str, bytes]) -> None:
        """Add a pack, and move into it what still counts in the emptiest others. Empty bytes remove a take."""
        with self._lock:
            self._index()
            generation = int(max(self._counting, default="0").partition("-")[0]) + 1
            name = f"{generation:012}-{uuid.uuid4().hex}"
            rows = {take: (name, data) for take, data in tables.items()}
            left = self._counting.copy()
            left.subtract(self._rows[take].pack for take in tables if take in self._rows)
            emptied = []
            for pack, count in sorted(left.items(), key=lambda item: item[1]):
                if count and len(rows) + count > MOST_TAKES:
                    break
                with contextlib.suppress(FileNotFoundError):  # another job has moved its rows
                    rows = (self._latest_in(pack) if count else {}) | rows
                    emptied.append(pack)
        records = [(take, version, len(data), data) for take, (version, data) in sorted(rows.items())]
        self._file(name).write_bytes(parquet_bytes(pa.table(list(zip(*records, strict=True)), schema=_SCHEMA)))
        (self._folder / "changed").write_bytes(name.encode())
        for pack in emptied:
            self._file(pack).delete()

    def _find(self, take: str) -> _Row | None:
        try:
            changed = (self._folder / "changed").read_bytes()
        except FileNotFoundError:
            changed = b""
        with self._lock:
            if changed != self._indexed_at:
                self._index()
                self._indexed_at = changed
            return row if (row := self._rows.get(take)) and row.size else None

    def _index(self) -> None:
        """Take in the packs that are new, and drop those that are gone."""
        listed = self._listed()
        if new := sorted(listed - self._counting.keys()):
            self._indexed_at = None  # `changed` may come to be missing again, with the whole folder
        for pack, rows in zip(new, thread_map(self._rows_of, new, self._folder.threads), strict=True):
            if rows is None:
                if pack in self._listed():
                    raise damaged(self._file(pack))
                return self._index()  # another job has moved its rows to a pack that we did not list
            self._counting[pack] = 0
            for take, row in rows.items():
                if (known := self._rows.get(take)) is None or known < row:
                    self._rows[take] = row
                    self._counting[pack] += 1
                    self._counting.subtract([known.pack] if known else [])
        if sum(self._counting.pop(pack) for pack in self._counting.keys() - listed):  # deleted by hand
            self._rows.clear()
            self._counting.clear()
            self._index()
        return None

    def _listed(self) -> set[str]:
        files = (entry.location for entry in self._folder.entries())
        return {file.stem for file in files if _NAME.fullmatch(file.name)}

    def _rows_of(self, pack: str) -> dict[str, _Row] | None:
        try:
            columns = read_parquet(self._file(pack), columns=["take", "version", "size"]).to_pydict().values()
        except FileNotFoundError:
            return None
        rows = enumerate(zip(*columns, strict=True))
        return {take: _Row(sys.intern(version), pack, position, size) for position, (take, version, size) in rows}

    def _latest_in(self, pack: str) -> dict[str, tuple[str, bytes]]:
        rows = _content(self._file(pack)).to_pylist()
        return {row["take"]: (row["version"], row["data"]) for row in rows if self._rows[row["take"]].pack == pack}

    def _file(self, pack: str) -> Location:
        return self._folder / f"{pack}.parquet"


packs_in = functools.lru_cache(maxsize=64)(TakePacks)
"""Give a folder's packs, with the index that this process has of them."""

_content = functools.lru_cache(maxsize=16)(read_parquet)
