"""A folder with a table for each take: in a file of its own or, where a job has many small ones, in a pack."""

import contextlib
import contextvars
import functools
import re
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from langview.io import Location
from langview.parallel import thread_map
from langview.workspace.files import notes_of, parquet_bytes, read_parquet
from langview.workspace.take_packs import MOST_TAKES, TakePacks, packs_in

_UNSAFE_IN_A_FILE_NAME = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|%]')
_FEW_TAKES = 64
_SMALL_BYTES = 16 << 10
_LONGEST_WAIT_SECONDS = 5
_WRITTEN_LAST = {"labels": 1, "selections": 1, "takes": 2}
"""So that a crash leaves no result without its problems, and none without its take."""
_DELETED = b""


def file_stem(take: str) -> str:
    return _UNSAFE_IN_A_FILE_NAME.sub(lambda match: f"%{ord(match[0]):02X}", take)


class TakeFiles:
    """Work and memory go take by take. A take that is in a pack is read from there, whatever file it has."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def names(self) -> list[str]:
        waiting = dict(self._waiting())
        stored = self.with_a_file().union(self._packs.names(), waiting)
        return sorted(take for take in stored if waiting.get(take) != _DELETED)

    def read(self, take: str) -> pa.Table | None:
        if (data := self._waiting().get(take)) is not None:
            return read_parquet(self._file(take), data) if data else None
        try:
            return read_parquet(*self._packs.read(take) or [self._file(take)])
        except FileNotFoundError:
            return None

    def has(self, take: str) -> bool:
        if (data := self._waiting().get(take)) is not None:
            return data != _DELETED
        return self._packs.has(take) or self._file(take).exists()

    def location(self, take: str) -> Location:
        """Give the file that holds a take's table, perhaps among others."""
        packed = self._packs.read(take)
        return packed[0] if packed else self._file(take)

    def write(self, take: str, table: pa.Table, notes: dict[str, Any] | None = None) -> None:
        self._change(take, parquet_bytes(table, notes))

    def copy(self, take: str, to: str) -> None:
        """Give another name this take's table, or none, renaming the take in its column and its notes."""
        if (table := self.read(take)) is None:
            return self.delete(to)
        notes = notes_of(table) if table.schema.metadata else None
        if "take" in table.column_names:
            table = table.set_column(table.column_names.index("take"), "take", pa.array([to] * len(table), pa.string()))
        return self.write(to, table, notes and notes | ({"take": to} if "take" in notes else {}))

    def delete(self, take: str) -> None:
        self._change(take, _DELETED)

    def tables(self) -> Iterator[pa.Table]:
        return (table for table in map(self.read, self.names()) if table is not None)

    def with_a_file(self) -> set[str]:
        files = (entry.location for entry in self.folder.entries())
        return {unquote(file.stem) for file in files if file.suffix == ".parquet"}

    def store(self, changes: Mapping[str, bytes], with_a_file: set[str]) -> None:
        """Write or delete tables now. A small one stays in its pack, or goes into one unless it is to have a file.

        `with_a_file` names the takes that may have a file or are to have one, and gains those that get one.
        """
        packed = self._packs.among(changes)
        to_pack = {
            take: data
            for take, data in changes.items()
            if 0 < len(data) <= _SMALL_BYTES and (take in packed or take not in with_a_file)
        }

        def in_a_file(take: str) -> None:
            if changes[take]:
                with_a_file.add(take)
                self._file(take).write_bytes(changes[take])
            elif take in with_a_file:
                self._file(take).delete()

        others = [take for take in changes if take not in to_pack]
        list(thread_map(in_a_file, others, min(len(others), self.folder.threads)))
        if packed or to_pack:
            self._packs.write(dict.fromkeys(packed, _DELETED) | to_pack)

    @property
    def _packs(self) -> TakePacks:
        return packs_in(self.folder / "packs")

    def _change(self, take: str, data: bytes) -> None:
        if buffer := _buffer.get():
            return buffer.add(self.folder, take, data)
        return self.store({take: data}, with_a_file={take})

    def _waiting(self) -> Mapping[str, bytes]:
        return buffer.changes.get(self.folder, {}) if (buffer := _buffer.get()) else {}

    def _file(self, take: str) -> Location:
        return self.folder / f"{file_stem(take)}.parquet"


class _WriteBuffer:
    def __init__(self) -> None:
        self.changes: dict[Location, dict[str, bytes]] = {}
        self._with_a_file = functools.cache(lambda folder: TakeFiles(folder).with_a_file())
        """A listing for each flush would cost the square of the takes."""
        self._lock = threading.RLock()
        self._flushed = time.monotonic()

    def add(self, folder: Location, take: str, data: bytes) -> None:
        with self._lock:
            waiting = self.changes.setdefault(folder, {})
            waiting[take] = data
            if len(waiting) >= MOST_TAKES or time.monotonic() - self._flushed > _LONGEST_WAIT_SECONDS:
                self.flush()

    def flush(self) -> None:
        with self._lock:
            for folder in sorted(self.changes, key=lambda folder: _WRITTEN_LAST.get(folder.name, 0)):
                TakeFiles(folder).store(self.changes[folder], self._with_a_file(folder))
                del self.changes[folder]
            self._flushed = time.monotonic()


_buffer: contextvars.ContextVar[_WriteBuffer | None] = contextvars.ContextVar("buffer", default=None)


@contextlib.contextmanager
def packing(takes: int) -> Iterator[None]:
    """Write together what this block writes about a job's `takes`, unless they are few.

    The block reads its own writes. Others see them once it ends, however it does. A kill loses some seconds of work.
    """
    if takes <= _FEW_TAKES or _buffer.get():
        yield
        return
    buffer = _WriteBuffer()
    token = _buffer.set(buffer)
    try:
        yield
    finally:
        _buffer.reset(token)
        buffer.flush()
