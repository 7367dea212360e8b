"""Users' tables, as Parquet, JSON, or CSV as spreadsheets save it and people type it.

`csv` and `json` do the parsing. The header and the delimiter are found here, by the columns that a table must have:
of the 18 tables in tests/datasets/test_narrations.py, `csv.Sniffer` and pandas each fail on 5 (a title, blank rows, an
unquoted comma, a repeated header, a chat's fence) and pyarrow on 8. `json` takes no comment and no last comma.
"""

import contextlib
import csv
import functools
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from langview.datasets import limits
from langview.datasets.readers.values import Columns, Row, quoted
from langview.errors import InputError
from langview.io import Location
from langview.io.text import decode_text, line_error
from langview.workspace.tables import without_guards

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".json", ".txt")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")

_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(_STRING + r"|(?://|#).*|/\*[^*]*+\*/")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[\]}])")

_LINES_ABOVE_THE_HEADER = 100
_NUMBER_COLUMNS = ("start", "end", "timestamp", "offset", "duration", "score")
_A_TIME = r"\s*\d[\d:.]*\s*"
_ESCAPED_LAST_CELL = re.compile(r'[^"]*+"(?:[^"\\]|\\.)*+"')
_MARK = re.compile(r"\s*-?\d+([.,])(\d+)\s*")
_HUNDREDS = re.compile(r"\s*\d{3}\s*")
_MAY_BE_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}[.,]\d{3}\s*")


def read_rows(
    file: Location, columns: Columns, limit: int = limits.TAKE_FILE_BYTES, encoding: str | None = "utf-8"
) -> Iterator[Row]:
    if file.suffix == ".parquet":
        batches = read_parquet_columns(file, columns, limit).to_batches(10_000)
        records = (record for batch in batches for record in batch.to_pylist())
        return (Row(file, f"row {number}", record) for number, record in enumerate(records, 1))
    text = read_text(file, limit, encoding)
    if file.suffix in JSON_SUFFIXES:
        return rows_of_records(file, _json_records(file, text), columns)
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


def rows_of_records(file: Location, records: Iterable[tuple[str, Any]], columns: Columns) -> Iterator[Row]:
    """`records` are JSON objects, each with its place in the file."""
    known: dict[tuple[str, ...], dict[str, list[int]]] = {}
    for place, record in records:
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


def read_text(file: Location, limit: int = limits.TAKE_FILE_BYTES, encoding: str | None = "utf-8") -> str:
    return decode_text(file, limits.read_within(file, limit), encoding)


def parse_json(file: Location, text: str, first_line: int = 1, *, refuses_repeats: bool = False) -> Any:
    """Parse JSON, allowing the comments and last commas that people type into it."""
    pairs = functools.partial(_without_repeats, file) if refuses_repeats else None
    try:
        with contextlib.suppress(json.JSONDecodeError):
            return json.loads(text, object_pairs_hook=pairs, strict=False)
        if len(text) <= limits.TAKE_FILE_BYTES:
            for extra in (_COMMENT, _LAST_COMMA):
                text = extra.sub(lambda match: match[1] or re.sub(r".", " ", match[0]), text)
        return json.loads(text, object_pairs_hook=pairs, strict=False)
    except json.JSONDecodeError as error:
        cause = f"this is not valid JSON: {error.msg[0].lower()}{error.msg[1:].removesuffix(' at')}"
        raise line_error(file, first_line + error.lineno - 1, f"{cause} (column {error.colno}).") from None
    except (RecursionError, ValueError):
        raise line_error(file, first_line, "the JSON is nested too deeply, or holds an endless number.") from None


def read_json(file: Location) -> Any:
    return parse_json(file, read_text(file, limits.DATASET_FILE_BYTES))


def _without_repeats(file: Location, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"{file}: {quoted(key)} is given twice.")
    return members


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    positions: dict[str, int]


def read_delimited(file: Location, text: str, columns: Columns) -> Iterator[Row]:
    """Yield the rows below the header, wherever that is and whatever separates the cells."""
    lines = list(map(_with_doubled_quotes, text.split("\n")))
    header = _find_header(file, lines, columns)
    marks, names = _DecimalMarks(header.delimiter), list(map(str.strip, header.cells))
    for line, cells in _records(file, lines, header):
        is_comment = cells[0].lstrip().startswith("#") and not any(map(str.strip, cells[1:]))
        if is_comment or list(map(str.strip, cells)) == names:
            continue
        cells = _fitted(file, line, cells, header)
        own = {column: without_guards(cells[index]) for column, index in header.positions.items()}
        row = Row(file, f"line {line}", own)
        if any(map(row.has, row.cells)):
            marks.note(row)
            yield row
    marks.check()


def _with_doubled_quotes(line: str) -> str:
    """Older versions of whisper.cpp put a backslash before a quotation mark in their last cell."""
    return line.replace('\\"', '""') if '\\"' in line and _ESCAPED_LAST_CELL.fullmatch(line) else line


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(file: Location, lines: list[str], columns: Columns) -> _Header:
    nearest = (0, 1 + next(index for index, line in enumerate(lines) if line.strip()))
    for number, line in enumerate(lines[:_LINES_ABOVE_THE_HEADER], 1):
        for delimiter in ",;\t|":
            cells = _split(line[:50_000], delimiter)
            found = columns.find(cells)
            if columns.are_in(found):
                if twice := [column for column, positions in found.items() if len(positions) > 1]:
                    raise line_error(file, number, f"two columns are named `{twice[0]}`.")
                return _Header(number, delimiter, cells, {column: first for column, (first,) in found.items()})
            if len(found) > nearest[0]:
                nearest = len(found), number
    number = nearest[1]
    raise line_error(file, number, f"a header with the columns {columns} is needed, not {quoted(lines[number - 1])}.")


def _records(file: Location, lines: list[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each record with the number of its first line. Only a quoted cell runs over several."""
    delimiter = header.delimiter
    a_row = re.compile(rf"(?:[^{delimiter}]*[{delimiter}])?{_A_TIME}[{delimiter}]")
    position = header.line
    while position < len(lines):
        first = position
        if '"' not in lines[first]:
            cells, position = lines[first].split(delimiter), first + 1
        else:
            rest = (lines[index] + "\n" for index in range(first, len(lines)))
            reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
            try:
                cells = next(reader)
            except csv.Error as error:
                if "field limit" in str(error) and reader.line_num == 1:
                    raise line_error(file, first + 1, "a cell is longer than any limit allows.") from None
                cells = [] if reader.line_num > 1 else _typed_quotes(lines[first], delimiter)
            position = first + reader.line_num
            if not cells or any(map(a_row.match, lines[first + 1 : position])):
                if delimiter != "\t":
                    raise line_error(file, first + 1, 'a quotation mark (") opens here and is not closed.')
                # Whisper quotes nothing, and a quotation may run on into its next row.
                cells, position = lines[first].split(delimiter), first + 1
        yield first + 1, cells


def _typed_quotes(line: str, delimiter: str) -> list[str]:
    """Split a line whose quotation marks are part of its text, as in `"Done" she says`."""
    cells = re.findall(rf'(?: *"((?:[^"]|"")*)" *|([^{delimiter}]*))(?:[{delimiter}]|$)', line)
    return [inside.replace('""', '"') or bare for inside, bare in cells]


def _fitted(file: Location, line: int, cells: list[str], header: _Header) -> list[str]:
    """Give a row as many cells as the header has. A last column of text may hold the delimiter unquoted."""
    width = max(index for index, name in enumerate(header.cells) if name.strip()) + 1
    while len(cells) > width and not cells[-1].strip():
        cells.pop()
    if len(cells) <= width:
        return cells + [""] * (width - len(cells))
    ends_in_text = width - 1 in map(header.positions.get, ("text", "caption", "best"))
    if ends_in_text and len(header.cells) > width and not cells[width].startswith(" "):
        return cells[:width]  # a spreadsheet's column of remarks, which has no name
    if ends_in_text and not re.fullmatch(_A_TIME, cells[width - 1]):
        return [*cells[: width - 1], header.delimiter.join(cells[width - 1 :])]
    raise line_error(
        file,
        line,
        f"the row has {len(cells)} cells, and the header {width}. "
        f"Put quotation marks round any number or text that holds {header.delimiter!r}.",
    )


class _DecimalMarks:
    """Where the other numbers do not show which mark is the decimal one, `1,250` may mean 1250 or 1.25."""

    def __init__(self, delimiter: str) -> None:
        self._delimiter = delimiter
        self._certain: set[str] = set()
        self._doubts: dict[str, InputError] = {}

    def note(self, row: Row) -> None:
        for column in _NUMBER_COLUMNS:
            value = str(row.cells.get(column, ""))
            if self._delimiter == "," and _HUNDREDS.fullmatch(value):
                self._certain.add("none")  # whole seconds, as a spreadsheet in English writes them below 1,000
            elif number := _MARK.fullmatch(value):
                if not _MAY_BE_THOUSANDS.fullmatch(value):
                    self._certain.add(number[1])
                elif number[1] not in self._doubts:
                    self._doubts[number[1]] = row.error(
                        f"`{column}` is {quoted(value)}, which may be in thousands, to judge by the others. "
                        "Use one decimal mark throughout, and none between thousands."
                    )

    def check(self) -> None:
        for mark, error in self._doubts.items():
            others = self._certain - {"none"} if mark == "." else self._certain
            if mark not in self._certain and (others or len(self._doubts) > 1):
                raise error
