"""Reading a LeRobot dataset's files: `meta/info.json`, and the tables of episodes, tasks and frames."""

import contextlib
import functools
import io
import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from langview.datasets import limits
from langview.datasets.layouts.listing import expecting
from langview.datasets.readers.values import parse_name
from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location
from langview.records import Split
from langview.video.footage import Unreadable
from langview.video.picture_column import open_parquet

INFO = "meta/info.json"
LANGUAGE = "language_persistent"

_ROWS_AT_ONCE = 4096
_VERSIONS = re.compile(r"v?([23])(\.\d+)*")
_FIELD = re.compile(r"\{(\w+)(?::(0?\d{1,2})?d)?\}")
_PREFIX = re.compile(r"observations?[._](images?[._])?(?=.)")
_WORN = re.compile(r"wrist|gripper|(?<![a-z])(hand(eye)?|ego)(?![a-z])", re.IGNORECASE)
_RANGE = re.compile(r"(\d+):(\d+)")


class Camera(NamedTuple):
    key: str
    name: str
    is_video: bool
    """Otherwise its pictures lie in the data files."""
    is_depth: bool

    @property
    def seems_worn(self) -> bool:
        return bool(_WORN.search(self.key))


class Info:
    """A dataset's cameras, its splits and where its files lie. Raises InputError where `INFO` cannot be used."""

    def __init__(self, root: Location) -> None:
        self.root, self.file = root, root / INFO
        with expecting(self.file, "LeRobot"):
            try:
                values = json.loads(limits.read_within(self.file, limits.TAKE_FILE_BYTES))
            except RecursionError:
                raise ValueError("it is nested too deeply") from None
            if not (version := _VERSIONS.fullmatch(str(values["codebase_version"]))):
                raise InputError(
                    f"{self.file}: the dataset is LeRobot {values['codebase_version']!s:.20}, and v2.0, v2.1 and v3.0 "
                    "are read. Convert it with LeRobot's own script."
                )
            self.is_packed = version[1] == "3"
            self.fps = float(values["fps"])
            if not 0 < self.fps < math.inf:
                raise InputError(f"{self.file}: `fps` is {self.fps:g}, and must be above 0.")
            self.features: dict[str, Any] = dict(values["features"])
            self.cameras = _cameras(self.features)
            self._chunk_size = max(1, int(values.get("chunks_size") or 1000))
            self._templates = {name: values.get(name) for name in ("data_path", "video_path")}
            self._splits = _splits(values.get("splits") or {})
        self._filled = functools.lru_cache(maxsize=1024)(self._fill)

    def data_file(self, episode: dict[str, Any]) -> Location:
        return self._path("data_path", episode, "data", None)

    def video_file(self, episode: dict[str, Any], key: str) -> Location:
        return self._path("video_path", episode, f"videos/{key}", key)

    def split_of(self, episode: int) -> Split | None:
        return next((split for episodes, split in self._splits if episode in episodes), None)

    def _path(self, template: str, episode: dict[str, Any], group: str, key: str | None) -> Location:
        if self.is_packed:
            chunk, file = (whole_number(episode, f"{group}/{name}") for name in ("chunk_index", "file_index"))
            return self._filled(template, video_key=key, chunk_index=chunk, file_index=file)
        number = whole_number(episode, "episode_index")
        return self._fill(template, video_key=key, episode_chunk=number // self._chunk_size, episode_index=number)

    def _fill(self, name: str, **fields: str | int | None) -> Location:
        """Python's own `format` would follow attributes, and pad to any length."""
        template = self._templates[name]
        if not isinstance(template, str):
            raise InputError(f"{self.file}: `{name}` is missing.")
        unknown = any(fields.get(match[1]) is None for match in _FIELD.finditer(template))
        if unknown or re.search("[{}]", _FIELD.sub("", template)):
            known = ", ".join(f"{{{field}}}" for field, value in fields.items() if value is not None)
            raise InputError(f"{self.file}: `{name}` is {template[:120]!r}, and may name only {known}.")
        path = _FIELD.sub(lambda match: str(fields[match[1]]).zfill(int(match[2] or 0)), template)
        try:
            return self.root.inside(path)
        except InputError:
            raise InputError(f"{self.file}: `{name}` gives {path[:120]!r}, which is outside the dataset.") from None


def whole_number(row: dict[str, Any], column: str) -> int:
    """Raises ValueError. A table that pandas has filled in holds its whole numbers as floats."""
    value = row.get(column)
    if not isinstance(value, int | float) or value < 0 or value % 1 or value >= 2**53:
        raise ValueError(f"`{column}` is {value!r:.40}, and must be a whole number")
    return int(value)


def _cameras(features: dict[str, Any]) -> list[Camera]:
    found = {key: feature for key, feature in features.items() if feature.get("dtype") in ("video", "image")}
    names = {key: parse_name(_PREFIX.sub("", key, count=1) if _PREFIX.match(key) else key) for key in found}
    uses = Counter(names.values())
    return [
        Camera(key, names[key] if uses[names[key]] == 1 else key, feature["dtype"] == "video", _is_depth(key, feature))
        for key, feature in found.items()
    ]


def _is_depth(key: str, feature: dict[str, Any]) -> bool:
    """Not every dataset marks its depth, so the name counts too."""
    notes = (feature.get("info") or {}) | (feature.get("video_info") or {})
    is_named_so = "depth" in key.casefold() and not re.search("rgb|colou?r", key, re.IGNORECASE)
    return bool(notes.get("is_depth_map") or notes.get("video.is_depth_map") or is_named_so)


def _splits(given: dict[str, Any]) -> list[tuple[range, Split]]:
    """The recorder calls everything `train`, which says nothing. Held-out episodes come first, as ranges go stale."""
    found: list[tuple[range, Split]] = []
    for name, episodes in given.items():
        with contextlib.suppress(ValueError):
            if match := _RANGE.fullmatch(str(episodes).replace(" ", "")):
                found.append((range(int(match[1]), int(match[2])), parse_split(name)))
    has_held_out = any(episodes and split != "train" for episodes, split in found)
    return sorted(found, key=lambda each: each[1] == "train") if has_held_out else []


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
