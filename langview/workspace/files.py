"""How tables and documents become files."""

import json
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from langview.errors import InputError
from langview.io import Location

R = TypeVar("R", bound=BaseModel)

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
    """Read a document that names its own format, and refuse one that is newer than `version`."""
    values = read_json(location)
    check_format(location, values, version, what)
    return values


def read_irreplaceable(location: Location, kind: type[R], version: int, what: str, advice: str) -> R | None:
    """Read what a person said. No command makes that again, so damage needs its own `advice`."""
    try:
        values = read_json(location)
    except InputError as error:
        raise InputError(f"{location}: {advice}") from error
    check_format(location, values, version, what)
    try:
        return None if values is None else kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{location}: {advice}") from error


def check_format(location: Location, values: Any, version: int, what: str) -> None:
    if isinstance(values, dict) and values.get("format", version) not in range(1, version + 1):
        raise InputError(
            f"{location}: {what} has format {values['format']}, and this LangView reads none after {version}. "
            "Upgrade LangView."
        )


def damaged(location: Location) -> InputError:
    location = location.archive or location
    folder = location.parent.parent if location.parent.name == "packs" else location.parent
    by_import = folder.name in ("takes", "imports", "learnt", "packed", "import", "footage")
    again = "`langview import`" if by_import else "the command that wrote it"
    if location.name == "import.json":
        again = "`langview import`, with the settings that you gave it,"
    return InputError(f"{location}: this file of the workspace is damaged. Delete it, and run {again} again.")
