"""Model outputs: what one model answered about each clip of each view.

The path holds the model's key and the view's key; a row holds the span and the query. Parts are
immutable and appear whole, so any number of jobs may write at once and any of them may die.
"""

import itertools
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa

from langview.io import Location
from langview.parallel import thread_map
from langview.records import View
from langview.workspace.files import parquet_bytes, read_parquet
from langview.workspace.packs import Packs, shard_of

Value: TypeAlias = float | str | bytes
Question: TypeAlias = tuple[float, float, str]
"""A clip's start and end, and what was asked about it."""

_MERGED = "all"
_WRITES_AT_ONCE = 16
_QUESTION_COLUMNS = ["start", "end", "query"]
_VALUE_COLUMNS = {"number": (float, pa.float64()), "text": (str, pa.string()), "blob": (bytes, pa.large_binary())}


class Part(NamedTuple):
    """The answers of one unit of work."""

    file: Location
    answers: Mapping[Question, Value]
    place: str = ""
    """That of a view which may be packed."""


class Outputs:
    """The outputs of one model under one set of frame settings."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        self._packs = Packs(folder / "packs")

    def read(
        self, view: View, windows: Collection[int] | None = None, *, with_bytes: bool = True
    ) -> dict[Question, Value]:
        """Give the answers about a view. `windows` saves reading the parts of other windows."""
        answers: dict[Question, Value] = {}
        columns = None if with_bytes else [*_QUESTION_COLUMNS, "number", "text"]
        for table in _read_parts(lambda: self._list_parts(view, windows), columns).values():
            answers.update(_answers(table))
        return answers

    def answered(self, view: View, windows: Collection[int] | None = None) -> set[Question]:
        """Say which questions have an answer, without reading the answers."""
        tables = _read_parts(lambda: self._list_parts(view, windows), _QUESTION_COLUMNS).values()
        return {question for table in tables for question in _questions(table)}

    def part(self, view_key: str, window: int, name: str) -> Location:
        """Say where the part of one unit of work belongs."""
        return self.folder / view_key / f"{window:06d}-{name}.parquet"

    def write(self, part: Location, answers: Mapping[Question, Value]) -> None:
        part.write_bytes(parquet_bytes(_table(answers)))

    def write_together(self, parts: Sequence[Part]) -> None:
        """Write those of short views in one pack for each shard, and any other as a file of its own."""

        def write(group: list[Part]) -> None:
            if len(group) == 1:
                return self.write(group[0].file, group[0].answers)
            files = {f"{file.parent.name}/{file.name}": parquet_bytes(_table(answers)) for file, answers, _ in group}
            return self._packs.write(group[0].place, group[-1].place, files)

        short = sorted((part for part in parts if part.place), key=lambda part: part.place)
        groups = [list(group) for _, group in itertools.groupby(short, lambda part: shard_of(part.place))]
        groups += [[part] for part in parts if not part.place]
        list(thread_map(write, groups, min(len(groups), _WRITES_AT_ONCE)))

    def compact(self, view: View) -> None:
        """Merge a view's own files into one. Only what the merged file holds is deleted, and only afterwards."""
        if len(self._own_parts(view)) < 2:
            return
        parts = _read_parts(lambda: self._own_parts(view))
        answers = {question: value for table in parts.values() for question, value in _answers(table).items()}
        self.write(self.folder / view.key / f"{_MERGED}-{uuid.uuid4().hex}.parquet", answers)
        for part in parts:
            part.delete()

    def _own_parts(self, view: View) -> list[Location]:
        return [entry.location for entry in (self.folder / view.key).entries() if entry.location.suffix == ".parquet"]

    def _list_parts(self, view: View, windows: Collection[int] | None) -> list[Location]:
        parts = [*self._packs.parts(view), *self._own_parts(view)]
        wanted = None if windows is None else {_MERGED, *(f"{window:06d}" for window in windows)}
        return [part for part in parts if wanted is None or part.name.partition("-")[0] in wanted]


def _read_parts(listed: Callable[[], list[Location]], columns: list[str] | None = None) -> dict[Location, pa.Table]:
    while True:
        parts = listed()
        try:
            return {part: read_parquet(part, columns=columns) for part in parts}
        except FileNotFoundError:
            if listed() == parts:  # otherwise another job compacted them meanwhile
                raise


def _table(answers: Mapping[Question, Value]) -> pa.Table:
    starts, ends, queries = zip(*answers, strict=True) if answers else ((), (), ())
    columns = {
        "start": pa.array(starts, pa.float64()),
        "end": pa.array(ends, pa.float64()),
        "query": pa.array(queries, pa.string()),
    }
    for name, (kind, arrow_type) in _VALUE_COLUMNS.items():
        columns[name] = pa.array([value if isinstance(value, kind) else None for value in answers.values()], arrow_type)
    return pa.table(columns)


def _questions(table: pa.Table) -> Iterator[Question]:
    return zip(*(_values(table[column]) for column in _QUESTION_COLUMNS), strict=True)


def _answers(table: pa.Table) -> dict[Question, Value]:
    answers: dict[Question, Value] = {}
    for name in (name for name in _VALUE_COLUMNS if name in table.column_names):
        missing = table[name].null_count
        if missing < len(table):
            rows = table.filter(table[name].is_valid()) if missing else table
            answers.update(zip(_questions(rows), _values(rows[name]), strict=True))
    return answers


def _values(column: pa.ChunkedArray) -> list[Any]:
    return list(column.to_numpy().tolist())
