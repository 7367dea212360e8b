"""A LeRobot dataset's tables: its episodes, its tasks, and what its frames add to them."""

import io
import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from langview.datasets import limits
from langview.datasets.layouts.lerobot.info import Info, whole_number
from langview.errors import InputError
from langview.io import Location
from langview.video.footage import Unreadable
from langview.video.picture_column import open_parquet

LANGUAGE = "language_persistent"

_ROWS_AT_ONCE = 4096


class Damage(NamedTuple):
    """A part of the list of episodes that cannot be read."""

    place: str
    reason: str


class Frames(NamedTuple):
    """One episode's rows of a data file."""

    rows: range
    changes: dict[str, list[tuple[int, Any]]]
    """For `task_index` and `subtask_index`: each value, with the frame at which it begins."""
    language: list[dict[str, Any]]


def read_episodes(info: Info) -> Iterator[tuple[Location, dict[str, Any] | Damage]]:
    """Yield each episode's row with its file, but for its statistics, which are most of it."""
    if not info.is_packed:
        file = info.root / "meta/episodes.jsonl"
        for line, row in _json_lines(file):
            damage = Damage(f"{file.name}, line {line}", f"{file}, line {line}: this is no JSON object.")
            yield file, damage if row is None else row
        return
    folder = info.root / "meta/episodes"
    if not (files := [file for file in folder.walk() if file.suffix == ".parquet"]):
        raise InputError(f"{folder}: the list of episodes is not there. Download all of meta/.")
    for file in files:
        try:
            with open_parquet(file) as table:
                columns = [name for name in table.schema_arrow.names if not name.startswith(("stats/", "meta/"))]
                for batch in table.iter_batches(_ROWS_AT_ONCE, columns=columns, use_threads=False):
                    yield from ((file, row) for row in batch.to_pylist())
        except (Unreadable, UnicodeError) as error:
            yield file, Damage(file.uri.removeprefix(f"{info.root}/"), f"{file}: {error}, so its episodes are skipped.")


def read_texts(info: Info, kind: str) -> dict[int, object]:
    """Give the text of each `task` or `subtask` by its index. Raises Unreadable, with the file's name."""
    file = info.root / f"meta/{kind}s.parquet"
    try:
        if not file.exists() and (lines := info.root / f"meta/{kind}s.jsonl").exists():
            file, rows = lines, [row for _, row in _json_lines(lines) if row]
        else:
            with open_parquet(file) as table:
                rows = table.read(use_threads=False).to_pylist()
        return {whole_number(row, f"{kind}_index"): row.get(kind, row.get("__index_level_0__")) for row in rows}
    except (Unreadable, ValueError) as error:
        raise Unreadable(f"{file}: {error}.") from error


def read_frames(file: Location, only: int | None) -> dict[int, Frames]:
    """Give each episode's frames. A file that is known to hold `only` one need not number it. Raises Unreadable."""
    with open_parquet(file) as table:
        names = table.schema_arrow.names
        if only is None and "episode_index" not in names:
            raise Unreadable("the file has no `episode_index`")
        columns = [name for name in ("episode_index", "task_index", "subtask_index") if name in names]
        found = table.read(columns, use_threads=False)
        values = {name: _numbers(found[name]) for name in columns}
        numbers = values.pop("episode_index", None)
        if only is not None or numbers is None:
            numbers = np.full(table.metadata.num_rows, only)
        firsts = _changes(numbers)
        language = _at_rows(table, LANGUAGE, firsts) if LANGUAGE in names else {}
    episodes: dict[int, Frames] = {}
    for first, stop in zip(firsts, [*firsts[1:], len(numbers)], strict=False):
        if numbers[first] in episodes:
            raise Unreadable(f"the frames of episode {numbers[first]} are not together")
        changes = {
            name: [(frame, int(column[first + frame])) for frame in _changes(column[first:stop])]
            for name, column in values.items()
        }
        episodes[int(numbers[first])] = Frames(range(first, stop), changes, language.get(first) or [])
    return episodes


def _numbers(column: pa.ChunkedArray) -> np.ndarray:
    """A feature of shape [1] is sometimes stored as lists. A missing value becomes -1."""
    cells = column.combine_chunks()
    flat = cells.flatten() if pa.types.is_nested(cells.type) and not pa.types.is_struct(cells.type) else cells
    if len(flat) != len(cells):
        raise Unreadable("a column of indices holds lists")
    return np.asarray(flat.cast(pa.int64()).fill_null(-1))


def _changes(values: np.ndarray) -> list[int]:
    return [0, *(np.flatnonzero(values[1:] != values[:-1]) + 1).tolist()] if len(values) else []


def _at_rows(table: pq.ParquetFile, column: str, rows: Sequence[int]) -> dict[int, Any]:
    """Every frame repeats its episode's language, which is far too much to hold at once."""
    found: dict[int, Any] = {}
    first = 0
    for batch in table.iter_batches(_ROWS_AT_ONCE, columns=[column], use_threads=False):
        low, high = np.searchsorted(rows, [first, first + len(batch)])
        found |= {row: batch.column(0)[row - first].as_py() for row in rows[low:high]}
        first += len(batch)
    return found


def _json_lines(file: Location) -> Iterator[tuple[int, dict[str, Any] | None]]:
    """Yield each line's number and object, or None for a line that holds none."""
    for number, line in enumerate(io.BytesIO(limits.read_within(file, limits.DATASET_FILE_BYTES)), 1):
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            yield number, row if isinstance(row, dict) else None
