"""What `meta/info.json` says of a LeRobot dataset: its cameras, its splits and where its files lie."""

import contextlib
import functools
import json
import math
import re
from collections import Counter
from typing import Any, NamedTuple

from langview.datasets import limits
from langview.datasets.layouts.listing import expecting
from langview.datasets.readers.values import parse_name
from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location
from langview.records import Split

INFO = "meta/info.json"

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
    """Raises InputError where the file cannot be used."""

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
