"""Writing a table, piece by piece, as JSON Lines, CSV or Parquet."""

import codecs
import csv
import io
import itertools
import json
import math
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO, Self

import pyarrow as pa
import pyarrow.parquet as pq

from langview.errors import InputError
from langview.io import Location, PathLike, provenance

# A spreadsheet that parts cells at `;` or tabs does not heed our quotation marks, so for it a cell also begins after
# either of those, or after a line's end. It may trim blanks, and in East Asian locales it takes the full-width signs.
_CELL_START = r"(?<![^;\t\r\n])"
_FORMULA = r"""(?=['"\s]*+[=+\-@\uff1d\uff0b\uff0d\uff20])"""
_UNGUARDED, _GUARD = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")
_LEROBOTS_FOLDERS = ("meta", "data", "videos", "images")


def without_guards(cell: str) -> str:
    """Take out the apostrophes that kept a spreadsheet from running a CSV cell's text as a formula."""
    return _GUARD.sub("", cell) if "'" in cell else cell


def _rows(piece: pa.Table) -> Iterator[dict[str, Any]]:
    for row in piece.to_pylist(maps_as_pydicts="strict"):
        yield {key: None if isinstance(cell, float) and not math.isfinite(cell) else cell for key, cell in row.items()}


def _json_lines(pieces: Iterator[pa.Table], sink: BinaryIO) -> None:
    for piece in pieces:
        sink.write("".join(json.dumps(row) + "\n" for row in _rows(piece)).encode())


def _csv(pieces: Iterator[pa.Table], sink: BinaryIO) -> None:
    for index, piece in enumerate(pieces):
        text = io.StringIO()
        header = [] if index else [map(_cell, piece.column_names)]
        csv.writer(text).writerows(itertools.chain(header, (map(_cell, row.values()) for row in _rows(piece))))
        sink.write(text.getvalue().encode())


def _cell(value: object) -> object:
    """Write a list or a mapping as JSON, and keep a spreadsheet from running text as a formula."""
    if isinstance(value, list | dict):
        return re.sub(f";{_FORMULA}", r"\\u003b", json.dumps(value, ensure_ascii=False))
    return _UNGUARDED.sub("'", value) if isinstance(value, str) else value


def _parquet(pieces: Iterator[pa.Table], sink: BinaryIO) -> None:
    pieces = map(_without_maps, pieces)
    first = next(pieces)
    with pq.ParquetWriter(sink, first.schema, compression="zstd") as writer:
        waiting, rows = [], 0
        for piece in itertools.chain([first], pieces):
            waiting.append(piece)
            rows += len(piece)
            if rows >= 100_000:  # a row group for each take would be slow to read
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0
        if rows:
            writer.write_table(pa.concat_tables(waiting))


def _without_maps(piece: pa.Table) -> pa.Table:
    """Hugging Face `datasets` reads no column of Arrow's type `map`. Ours go from a view to its score."""
    for index, field in enumerate(piece.schema):
        if pa.types.is_map(field.type):
            pairs = pa.list_(pa.struct({"view": field.type.key_type, "score": field.type.item_type}))
            piece = piece.set_column(index, field.name, pa.array(piece[index].to_pylist(), pairs))
    return piece


WRITERS: dict[str, Callable[[Iterator[pa.Table], BinaryIO], None]] = {
    "jsonl": _json_lines,
    "csv": _csv,
    "parquet": _parquet,
}


def write_table(file: Location, pieces: Iterator[pa.Table], format: str) -> None:
    with file.staged() as scratch, scratch.open("wb") as sink:
        sink.write(codecs.BOM_UTF8 if format == "csv" else b"")  # or Excel reads it in a legacy encoding
        WRITERS[format](pieces, sink)


def check_format(format: str | None) -> None:
    if format is not None and format not in WRITERS:
        raise InputError(f"there is no format {format!r}. Choose from {', '.join(WRITERS)}.")


def check_outside_lerobot(target: Location) -> None:
    """Refuse a place in a LeRobot dataset's own folders, where its loader takes any table for a part of it."""
    for place in {target, Location(os.path.realpath(target.uri)) if target.is_local else target}:
        while place.parent != place:
            if place.name in _LEROBOTS_FOLDERS and (place.parent / "meta/info.json").is_file():
                raise InputError(
                    f"{target}: this is among the own files of the LeRobot dataset {place.parent}, which are never "
                    f"written to. Name a place beside it, such as {place.parent}-{target.name}."
                )
            place = place.parent


@dataclass(frozen=True)
class TableFile:
    """A file that a user has named for a table, checked before the work is done."""

    location: Location
    format: str

    @classmethod
    def of(cls, path: PathLike, format: str | None, overwrite: bool) -> Self:
        file = Location.of(path)
        format = format or file.suffix.removeprefix(".")
        if format not in WRITERS:
            raise InputError(f"{file}: end the name in .jsonl, .csv or .parquet.")
        check_outside_lerobot(file)
        provenance.check_replaceable(file, overwrite)
        return cls(file, format)

    def write(self, pieces: Iterator[pa.Table]) -> None:
        with provenance.staged(self.location) as scratch:
            write_table(Location.of(scratch), pieces, self.format)
