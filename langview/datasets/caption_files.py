"""Files of captions with their references, for `score`."""

import ast
import contextlib
import json
import re
from dataclasses import dataclass

from langview.datasets import limits
from langview.datasets.rows import Columns, Row
from langview.datasets.tables import no_rows, read_rows
from langview.errors import InputError
from langview.io import Location

_COLUMNS = Columns((("caption", "references"), ("caption", "reference")), optional=("take",))
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""


@dataclass(frozen=True)
class CaptionRow:
    caption: str
    references: tuple[str, ...]
    take: str


def read_caption_file(file: Location, encoding: str | None = "utf-8") -> list[CaptionRow]:
    if not file.is_file():
        raise InputError(f"{file}: there is no file here.")
    rows = list(map(_caption_row, read_rows(file, _COLUMNS, limits.DATASET_FILE_BYTES, encoding)))
    if not rows:
        raise no_rows(file)
    return rows


def _caption_row(row: Row) -> CaptionRow:
    column = "references" if "references" in row.cells else "reference"
    return CaptionRow(row.get("caption", _text) or "", row.need(column, _texts), row.get("take", str) or "")


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise ValueError("is not a text")
    return value


def _texts(value: object) -> tuple[str, ...]:
    """Read one text or a list of them. In a CSV cell the list is written as JSON, or as pandas writes it."""
    if isinstance(value, str) and re.match(r"""\s*\[\s*["'\]]""", value):
        value = _list_in(value.strip())
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list) or not texts or not all(isinstance(text, str) for text in texts):
        raise ValueError("is neither a text nor a list of one or more")
    return tuple(texts)


def _list_in(cell: str) -> object:
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    # NumPy prints a list without commas, and Python would read its texts as one.
    if re.fullmatch(rf"\[\s*(?:{_QUOTED}\s*(?:,\s*|(?=\])))*\]", cell):
        with contextlib.suppress(ValueError, SyntaxError):
            return ast.literal_eval(cell)
    raise ValueError('is not a list such as ["one", "two"]')
