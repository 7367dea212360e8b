"""Files of scores and captions that were made elsewhere."""

import contextlib
import json
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.json
from numpy.typing import NDArray

from langview.datasets import limits
from langview.datasets.readers.narrations import span_in
from langview.datasets.readers.tables import JSON_SUFFIXES, no_rows, read_parquet_columns, read_rows
from langview.datasets.readers.values import (
    Columns,
    Row,
    normalise_name,
    parse_name,
    parse_number,
    parse_texts,
    resolve_names,
)
from langview.errors import InputError
from langview.io import Location
from langview.workspace.tables import without_guards

SCHEMA = pa.schema(
    {
        "take": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "view": pa.string(),
        "captioner": pa.string(),
        "caption": pa.string(),
        "score": pa.float64(),
    }
)

_NAMES = ("take", "view", "captioner")
_HEAD_BYTES = 1 << 20
_NO_SCORE = ("", "nan", "na", "n/a", "#n/a", "null", "none", "-")

_CAPTION_COLUMNS = Columns((("caption", "references"), ("caption", "reference")), optional=("take",))


def read_score_file(
    location: Location,
    *,
    value: Literal["score", "caption"],
    default_take: str | None = None,
    takes: Collection[str] = (),
    encoding: str | None = "utf-8",
) -> pa.Table:
    """Read a file that must have the column `value`, into a table with all the columns of SCHEMA.

    A take that is spelt another way than in `takes` gets that name, and a captioner its first spelling.
    """
    needed = ("start", "end", "view", value) if default_take else ("take", "start", "end", "view", value)
    columns = Columns((needed,), optional=tuple(SCHEMA.names))
    defaults = {"take": default_take, "captioner": "file"}
    table = None
    # Whatever the fast path cannot take is read by rows, which also finds the line at fault.
    with contextlib.suppress(pa.ArrowException, ValueError, RecursionError):
        table = _read_columns(location, columns, defaults)
    if table is None:
        rows = read_rows(location, columns, limits.DATASET_FILE_BYTES, encoding)
        table = pa.Table.from_pylist([_record(row, defaults) for row in rows], SCHEMA)
    if not len(table):
        raise no_rows(location)
    captioners = {normalise_name(name): name for name in reversed(table["captioner"].unique().to_pylist())}
    return respelt(respelt(table, "take", takes), "captioner", captioners.values())


def respelt(table: pa.Table, column: str, known: Collection[str]) -> pa.Table:
    """Give the names in a column the spelling of the known ones that they stand for."""
    names = table[column].unique()
    if not (meant := resolve_names(names.to_pylist(), known)):
        return table
    spellings = pa.array([meant.get(name, name) for name in names.to_pylist()])
    return table.set_column(table.column_names.index(column), column, spellings.take(pc.index_in(table[column], names)))


def rows_by_take(table: pa.Table) -> dict[str, NDArray[np.intp]]:
    """Give the numbers of each take's rows, in order."""
    takes = table["take"].combine_chunks().dictionary_encode()
    codes = takes.indices.to_numpy()
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    return dict(zip(takes.dictionary.to_pylist(), groups, strict=True))


def _read_columns(file: Location, columns: Columns, defaults: dict[str, str | None]) -> pa.Table | None:
    if file.suffix == ".parquet":
        given = read_parquet_columns(file, columns, limits.DATASET_FILE_BYTES)
    else:
        data = limits.read_within(file, limits.DATASET_FILE_BYTES)
        if file.suffix in JSON_SUFFIXES:
            options = pyarrow.json.ParseOptions(SCHEMA, unexpected_field_behavior="ignore")
            given = pyarrow.json.read_json(pa.BufferReader(data), parse_options=options)
            # The first record shows a column under another name, which Arrow has ignored.
            first, _ = json.JSONDecoder().raw_decode(data[:_HEAD_BYTES].decode("utf-8-sig", "replace").lstrip())
            present = [name for name in SCHEMA.names if given[name].null_count < len(given)]
            keys = [*present, *(key for key in first or () if key not in present)]
            if not (_plainly_named(columns, present) and _plainly_named(columns, keys)):
                return None
        else:
            header = re.split(r"[\r\n]", data[:10_000].decode("utf-8-sig", "replace"))[0].replace('"', "").split(",")
            if not (found := _plainly_named(columns, header)):
                return None
            given = pyarrow.csv.read_csv(
                pa.BufferReader(data),
                parse_options=pyarrow.csv.ParseOptions(newlines_in_values=True),
                convert_options=pyarrow.csv.ConvertOptions(
                    column_types=SCHEMA, include_columns=found, null_values=[""], strings_can_be_null=True
                ),
            )
            # An unclosed quotation mark swallows the rest of the file without complaint.
            if data.count(b'"') % 2:
                return None
            given = pa.table({name: _without_guards(given[name]) for name in given.column_names})
    filled = {}
    for field in SCHEMA:
        column = (
            given[field.name].cast(field.type) if field.name in given.column_names else pa.nulls(len(given), field.type)
        )
        if field.name in _NAMES:
            names = column.unique().drop_null()
            column = pa.array(map(parse_name, names.to_pylist()), pa.string()).take(pc.index_in(column, names))
        filled[field.name] = column.fill_null(defaults[field.name]) if defaults.get(field.name) else column
    table = pa.table(filled, SCHEMA)
    return table if _is_sound(table) else None


def _plainly_named(columns: Columns, header: list[str]) -> list[str]:
    """Give the known columns, or none unless the needed ones are there and each has its own name, once."""
    found = columns.find(header)
    is_plain = all([header[index] for index in positions] == [name] for name, positions in found.items())
    return list(found) if is_plain and columns.are_in(found) else []


def _without_guards(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if column.type != pa.string() or not pc.any(pc.match_substring_regex(column, r"(^|[;\t\r\n])'")).as_py():
        return column
    return pa.chunked_array([[cell and without_guards(cell) for cell in column.to_pylist()]], pa.string())


def _is_sound(table: pa.Table) -> bool:
    if any(table[name].null_count for name in ("take", "start", "end", "view")):
        return False
    start, end = table["start"], table["end"]
    checks = [pc.greater_equal(start, 0), pc.less_equal(start, end), pc.less_equal(end, limits.TAKE_SECONDS)]
    checks += [pc.invert(pc.is_inf(table["score"])), *(pc.not_equal(table[name], "") for name in _NAMES)]
    return all(pc.all(check, min_count=0).as_py() for check in checks)


def _record(row: Row, defaults: dict[str, str | None]) -> dict[str, object]:
    start, end = span_in(row)
    has_score = str(row.cells.get("score")).strip().casefold() not in _NO_SCORE
    names = {
        name: defaults[name] if defaults.get(name) and not row.has(name) else row.need(name, parse_name)
        for name in _NAMES
    }
    return names | {
        "start": start,
        "end": end,
        "caption": row.get("caption", str),
        "score": row.need("score", parse_number) if has_score else None,
    }


@dataclass(frozen=True)
class CaptionRow:
    caption: str
    references: tuple[str, ...]
    take: str


def read_caption_file(file: Location, encoding: str | None = "utf-8") -> list[CaptionRow]:
    if not file.is_file():
        raise InputError(f"{file}: there is no file here.")
    rows = list(map(_caption_row, read_rows(file, _CAPTION_COLUMNS, limits.DATASET_FILE_BYTES, encoding)))
    if not rows:
        raise no_rows(file)
    return rows


def _caption_row(row: Row) -> CaptionRow:
    column = "references" if "references" in row.cells else "reference"
    return CaptionRow(row.get("caption", _text) or "", row.need(column, parse_texts), row.get("take", str) or "")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("is not a text")
    return value
