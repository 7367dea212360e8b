"""One row of a user's table, and the columns that a table should have."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from langview.datasets.values import quoted
from langview.errors import InputError
from langview.io import Location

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
