"""CSV and its kin, as spreadsheets save them and people type them."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from langview.datasets.rows import Columns, Row
from langview.datasets.values import quoted
from langview.errors import InputError
from langview.io import Location
from langview.io.text import line_error
from langview.workspace.tables import without_guards

_LINES_ABOVE_THE_HEADER = 100
_NUMBER_COLUMNS = ("start", "end", "timestamp", "offset", "duration", "score")
_A_TIME = r"\s*\d[\d:.]*\s*"
_ESCAPED_LAST_CELL = re.compile(r'[^"]*+"(?:[^"\\]|\\.)*+"')
_MARK = re.compile(r"\s*-?\d+([.,])(\d+)\s*")
_HUNDREDS = re.compile(r"\s*\d{3}\s*")
_MAY_BE_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}[.,]\d{3}\s*")


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    positions: dict[str, int]


def read_delimited(file: Location, text: str, columns: Columns) -> Iterator[Row]:
    """Yield the rows below the header, wherever that is and whatever separates the cells."""
    lines = list(map(_with_doubled_quotes, text.split("\n")))
    header = _find_header(file, lines, columns)
    marks = _DecimalMarks(header.delimiter)
    for line, cells in _records(file, lines, header):
        is_comment = cells[0].lstrip().startswith("#") and not any(map(str.strip, cells[1:]))
        if is_comment or cells == header.cells:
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
    ends_in_text = width - 1 in (header.positions.get("text"), header.positions.get("caption"))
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
