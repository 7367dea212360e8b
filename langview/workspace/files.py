"""How tables and documents become files."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq

from langview.errors import InputError
from langview.io import Location

_UNSAFE_IN_A_FILE_NAME = re.compile(r'^\.|[\x00-\x1f/\\:*?"<>|%]')
_NOTES = b"langview"


def parquet_bytes(table: pa.Table, notes: dict[str, Any] | None = None) -> bytes:
    """Encode a table, with `notes` on the table as a whole kept in its footer."""
    if notes is not None:
        table = table.replace_schema_metadata({_NOTES: json.dumps(notes)})
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_statistics=False, use_dictionary=len(table) > 1)
    return bytes(sink.getvalue())


def read_parquet(location: Location, data: bytes | None = None, columns: list[str] | None = None) -> pa.Table:
    """Read a table from its file, or from `data` already read from there."""
    try:
        if columns and location.is_local:
            with location.open() as file:
                return pq.ParquetFile(file, pre_buffer=False).read(columns, use_threads=False)
        reader = pa.BufferReader(location.read_bytes() if data is None else data)
        return pq.ParquetFile(reader).read(columns, use_threads=False)
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError) as error:
        raise damaged(location) from error


def notes_of(table: pa.Table) -> dict[str, Any]:
    return dict(json.loads(table.schema.metadata[_NOTES]))


def json_bytes(value: object) -> bytes:
    return (json.dumps(value, indent=2) + "\n").encode()


def read_json(location: Location) -> Any:
    """Read a document, or give None where there is none."""
    try:
        return json.loads(location.read_bytes())
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError) as error:
        raise damaged(location) from error


def read_versioned(location: Location, version: int, what: str) -> Any:
    """Read a document that names its own format, and refuse any format but this one."""
    values = read_json(location)
    check_format(location, values, version, what)
    return values


def check_format(location: Location, values: Any, version: int, what: str) -> None:
    if isinstance(values, dict) and values.get("format", version) != version:
        raise InputError(
            f"{location}: {what} has format {values['format']}, and this LangView reads format {version}. "
            "Upgrade LangView."
        )


def damaged(location: Location) -> InputError:
    location = location.archive or location
    by_import = location.parent.name in ("takes", "imports", "learnt", "packed", "import", "footage")
    again = "`langview import`" if by_import else "the command that wrote it"
    if location.name == "import.json":
        again = "`langview import`, with the settings that you gave it,"
    return InputError(f"{location}: this file of the workspace is damaged. Delete it, and run {again} again.")


class TakeFiles:
    """A folder with one table per take, so that work and memory go take by take."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder

    def location(self, take: str) -> Location:
        stem = _UNSAFE_IN_A_FILE_NAME.sub(lambda match: f"%{ord(match[0]):02X}", take)
        return self.folder / f"{stem}.parquet"

    def names(self) -> list[str]:
        files = (entry.location for entry in self.folder.entries())
        return sorted(unquote(file.stem) for file in files if file.suffix == ".parquet")

    def read(self, take: str) -> pa.Table | None:
        try:
            return read_parquet(self.location(take))
        except FileNotFoundError:
            return None

    def write(self, take: str, table: pa.Table, notes: dict[str, Any] | None = None) -> None:
        self.location(take).write_bytes(parquet_bytes(table, notes))

    def copy(self, take: str, to: str) -> None:
        """Give another name this take's table, or none, renaming the take in its column and its notes."""
        if (table := self.read(take)) is None:
            return self.delete(to)
        notes = notes_of(table) if _NOTES in (table.schema.metadata or {}) else None
        if "take" in table.column_names:
            table = table.set_column(table.column_names.index("take"), "take", pa.array([to] * len(table), pa.string()))
        return self.write(to, table, notes and notes | ({"take": to} if "take" in notes else {}))

    def delete(self, take: str) -> None:
        self.location(take).delete()

    def tables(self) -> Iterator[pa.Table]:
        return (table for table in map(self.read, self.names()) if table is not None)
