"""Numbers, times, flags and names as people type them, and the rows and columns that hold them.

Each parser raises ValueError with the cause, to which `Row` adds the file and the line. Times are parsed here because
`pandas.to_timedelta` refuses `1:02.5`, and reads SubRip's `00:01:02,500` as 2,560 s.
"""

import ast
import contextlib
import datetime
import functools
import json
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import TypeVar

from langview.datasets import limits
from langview.errors import InputError
from langview.io import Location

_PLAIN = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?")
_WHOLE = re.compile(r"0*([1-9]\d*|0)(?:\.0)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([ ,.'\u2019])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d?(?:[.,]\d*)?)(?: ?(am))?")
_TIMECODE = re.compile(r"\d+:\d+:\d+[:;]\d+")
_UNITS = re.compile(r"(?:(\d+) ?h ?)?(?:(\d+) ?m(?:in)? ?)?(?:([\d.,]+) ?s(?:ecs?|econds?)?)?")
_INVISIBLE = re.compile("\x1b\\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\u200e\u200f\u202a-\u202e\u2060\ud800-\udfff]")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")"""
_FLAGS = dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "x", "wahr", "vrai", "verdadero"], True) | dict.fromkeys(
    ["false", "f", "no", "n", "0", "0.0", "falsch", "faux", "falso"], False
)

T = TypeVar("T")

_OTHER_NAMES = {
    "start": ("start_time", "starttime", "begin", "from", "in"),
    "end": ("end_time", "endtime", "stop", "to", "out"),
    "timestamp": ("time", "time_stamp"),
    "text": ("narration", "narration_text", "narrations", "description", "sentence", "caption"),
    "take": ("take_name",),
    "view": ("camera",),
    "uri": ("path", "file"),
}
_SECONDS = re.compile(r"_(s|secs?|seconds|(h+_)?m+_ss)$")


def _typed(value: object) -> str:
    """Undo what keyboards and spreadsheets put round a number: wide digits, odd spaces, a leading apostrophe."""
    text = unicodedata.normalize("NFKC", _INVISIBLE.sub("", str(value)))
    return text.replace("\u2212", "-").replace("\u066b", ".").strip().removeprefix("'").lower()


def parse_number(value: object) -> float:
    """Read a finite number with a decimal point or a decimal comma."""
    text = _typed(value)
    if not _PLAIN.fullmatch(text):
        grouped = _GROUPED.fullmatch(text)
        if not grouped:
            raise ValueError("is not a number")
        text = text.replace(grouped[1], "")
    number = float(text.replace(",", "."))
    if not math.isfinite(number):
        raise ValueError("is too large")
    return number


def parse_seconds(value: object) -> float:
    """Read `62.5`, `62,5`, `1:02.5`, `00:01:02,500` or `1m 2.5s`, to the microsecond. It may be negative."""
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    text = _typed(value)
    sign, unsigned = (-1, text[1:]) if text.startswith("-") else (1, text)
    if clock := _CLOCK.fullmatch(unsigned):
        hours, minutes, rest = int(clock[1] or 0), int(clock[2]), Decimal(clock[3].replace(",", "."))
        if rest >= 60 or (clock[1] and minutes >= 60):
            raise ValueError("has 60 or more minutes or seconds")
        # A spreadsheet shows the first hour as 12 AM.
        seconds = sign * float(3600 * (hours % 12 if clock[4] else hours) + 60 * minutes + rest)
    elif _TIMECODE.fullmatch(unsigned):
        raise ValueError("is a timecode, whose frame rate is unknown. Write seconds, such as 00:01:02.5")
    elif unsigned and (units := _UNITS.fullmatch(unsigned)):
        seconds = sign * (3600 * int(units[1] or 0) + 60 * int(units[2] or 0) + parse_number(units[3] or 0))
    else:
        try:
            seconds = parse_number(text)
        except ValueError:
            raise ValueError("is not a time. Write seconds, such as 62.5 or 1:02.5") from None
    if abs(seconds) > limits.TAKE_SECONDS:
        raise ValueError(f"is beyond the limit of {limits.TAKE_SECONDS:,} seconds")
    return round(seconds, 6) + 0.0


def parse_rate(value: object) -> float:
    """Read frames a second, such as `29.97`, `25 fps` or `30000/1001`."""
    frames, _, seconds = _typed(value).removesuffix("fps").partition("/")
    if (period := parse_number(seconds or 1)) <= 0 or not 0.01 <= (rate := parse_number(frames) / period) <= 10_000:
        raise ValueError("is not a rate from 0.01 to 10,000 frames a second")
    return rate


def parse_flag(value: object) -> bool:
    try:
        return _FLAGS[_typed(value)]
    except KeyError:
        raise ValueError("is neither true nor false") from None


def parse_texts(value: object) -> tuple[str, ...]:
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


def tidy(text: str) -> str:
    """Put a sentence on one line, in the one spelling that Unicode has for its accents."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split()))


def parse_name(value: object) -> str:
    """Read the name of a take or a view. Spaces within it count, as they do in a file's name."""
    return unicodedata.normalize("NFC", _INVISIBLE.sub("", str(value))).strip()


def resolve_name(name: str, known: Collection[str]) -> str | None:
    """Find the one name that a typed name stands for."""
    return name if name in known else resolve_names([name], known).get(name)


def resolve_names(names: Iterable[str], known: Collection[str]) -> dict[str, str]:
    """Give the known name for each name that is another spelling of just one."""
    exact, alike = set(known), defaultdict(list)
    for name in exact:
        alike[normalise_name(name)].append(name)
    return {name: found[0] for name in names if name not in exact and len(found := alike[normalise_name(name)]) == 1}


@functools.lru_cache(maxsize=1 << 16)
def normalise_name(name: str) -> str:
    """Leave out what spreadsheets and keyboards change: letter case, wide letters, a full stop, a number's zeros."""
    plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
    return number[1] if (number := _WHOLE.fullmatch(plain)) else plain


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts `cam2` before `cam10`."""
    parts = re.split(r"([0-9]+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def quoted(value: object) -> str:
    """Show a user's value in a message, cut to a length that fits a line."""
    text = str(value)
    return repr(text if len(text) <= 40 else text[:37] + "...")


@dataclass(frozen=True, slots=True)
class Row:
    file: Location
    place: str
    """Such as `line 14`."""
    cells: Mapping[str, object]

    def error(self, cause: str) -> InputError:
        return InputError(f"{self.file}, {self.place}: {cause}")

    def has(self, column: str) -> bool:
        value = self.cells.get(column)
        return value is not None and value == value and not (isinstance(value, str) and not value.strip())

    def get(self, column: str, parse: Callable[[object], T]) -> T | None:
        return self.need(column, parse) if self.has(column) else None

    def need(self, column: str, parse: Callable[[object], T]) -> T:
        if not self.has(column):
            raise self.error(f"`{column}` is empty.")
        try:
            return parse(self.cells[column])
        except ValueError as error:
            raise self.error(f"`{column}` is {quoted(self.cells[column])}, which {error}.") from None


@dataclass(frozen=True)
class Columns:
    """A table needs all the columns of one of the `choices`. Columns not named here are ignored."""

    choices: tuple[tuple[str, ...], ...]
    optional: tuple[str, ...] = ()

    def find(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Give the positions of each known column. Its own name wins over another name for it."""
        names = [_SECONDS.sub("", re.sub(r"[\W_]+", "_", cell.casefold()).strip("_")) for cell in header]
        found = {}
        for column in dict.fromkeys(sum(self.choices, self.optional)):
            name = next((name for name in (column, *_OTHER_NAMES.get(column, ())) if name in names), None)
            if name:
                found[column] = [index for index, known in enumerate(names) if known == name]
        return found

    def are_in(self, found: Mapping[str, object]) -> bool:
        return any(all(column in found for column in choice) for choice in self.choices)

    def __str__(self) -> str:
        return ", or ".join(f"`{', '.join(choice)}`" for choice in self.choices)
