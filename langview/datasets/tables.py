"""Users' tables in any of the formats that import reads."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from langview.datasets import limits
from langview.datasets.delimited import read_delimited
from langview.datasets.rows import Columns, Row
from langview.datasets.text_files import parse_json, read_text
from langview.errors import InputError
from langview.io import Location

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".json", ".txt")


def read_rows(
    file: Location, columns: Columns, limit: int = limits.TAKE_FILE_BYTES, encoding: str | None = "utf-8"
) -> Iterator[Row]:
    if file.suffix == ".parquet":
        batches = read_parquet_columns(file, columns, limit).to_batches(10_000)
        records = (record for batch in batches for record in batch.to_pylist())
        return (Row(file, f"row {number}", record) for number, record in enumerate(records, 1))
    text = read_text(file, limit, encoding)
    if file.suffix in (".json", ".jsonl", ".ndjson"):
        return _json_rows(file, text, columns)
    return read_delimited(file, text, columns)


def no_rows(file: Location) -> InputError:
    return InputError(f"{file}: the file has no rows.")


def read_parquet_columns(file: Location, columns: Columns, limit: int) -> pa.Table:
    """Read only the known columns, under their own names."""
    try:
        reader = pq.ParquetFile(pa.BufferReader(limits.read_within(file, limit)))
        names = reader.schema_arrow.names
        found = columns.find(names)
        if not columns.are_in(found):
            raise InputError(f"{file}: the columns {columns} are needed, and it has `{', '.join(names)}`.")
        table = reader.read([names[positions[0]] for positions in found.values()])
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file}: this is not a whole Parquet file.") from error
    return pa.table({column: table[names[positions[0]]] for column, positions in found.items()})


def _json_rows(file: Location, text: str, columns: Columns) -> Iterator[Row]:
    known: dict[tuple[str, ...], dict[str, list[int]]] = {}
    for place, record in _json_records(file, text):
        if isinstance(record, dict) and isinstance(record.get("timestamps"), dict):
            record = record["timestamps"] | record  # whisper.cpp's `from` and `to`
        elif isinstance(record, dict) and isinstance(record.get("timestamp"), list):  # Whisper in transformers
            record = record | dict(zip(("start", "end"), record["timestamp"], strict=False))
        keys = tuple(record) if isinstance(record, dict) else ()
        if keys not in known:
            known[keys] = columns.find(keys)
        if not columns.are_in(known[keys]):
            raise InputError(f"{file}, {place}: an object with the keys {columns} is needed.")
        yield Row(file, place, {column: record[keys[positions[0]]] for column, positions in known[keys].items()})


def _json_records(file: Location, text: str) -> Iterator[tuple[str, Any]]:
    """Read a list, an object that holds one list, or an object to a line, whichever the file's ending."""
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()[:2] not in ("", "//")]
    first = lines[0][1].strip() if lines else "{}"
    if first.startswith("{") and first.endswith("}") and len(lines) != 1:
        return ((f"line {number}", parse_json(file, line, number)) for number, line in lines)
    whole = parse_json(file, text)
    if isinstance(whole, dict):
        lists = [value for value in whole.values() if isinstance(value, list) and all(type(v) is dict for v in value)]
        whole = whole.get("narrations", whole.get("segments", lists[0] if len(lists) == 1 else [whole]))
    return ((f"item {number}", record) for number, record in enumerate(whole if type(whole) is list else [whole], 1))
