"""Reading and writing steps: ActivityNet Captions' JSON, YouCook2's own, a table, or a workspace."""

import json
import math
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from langview.datasets import limits
from langview.datasets.readers.tables import parse_json, read_rows, read_text
from langview.datasets.readers.values import Columns, parse_name, parse_seconds, quoted, tidy
from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location, PathLike, provenance
from langview.metrics.segments import Segments
from langview.records import Split, Take
from langview.workspace import Workspace, tables
from langview.workspace.workspace import check_limit, matches, matching

Videos: TypeAlias = dict[str, Segments]
Results: TypeAlias = dict[str, list[dict[str, Any]]]
"""By video, each step's `timestamp` and `sentence`."""
TABLE_ENDINGS = tuple(f".{name}" for name in tables.WRITERS)
PREDICTION_ENDINGS = (".json", *TABLE_ENDINGS)

_TABLES = (".csv", ".tsv", ".jsonl", ".parquet")
_COLUMNS = Columns((("start", "end"),), ("take", "video", "text"))
_ROWS = pa.schema({"take": pa.string(), "start": pa.float64(), "end": pa.float64(), "text": pa.string()}.items())


def read_predictions(file: Location) -> Videos:
    """Read steps in any of the formats, however odd their spans."""
    if file.is_dir():
        return {take.name: true_steps(take) for take in Workspace.open(file).takes() if take.steps}
    if file.suffix in _TABLES:
        return _from_table(file)

    whole = parse_json(file, read_text(file, limits.DATASET_FILE_BYTES), refuses_repeats=True)
    videos = whole.get("results", whole.get("database", whole)) if isinstance(whole, dict) else None
    if not isinstance(videos, dict):
        raise InputError(f"{file}: an object with the steps of each video is needed, as in ActivityNet Captions.")
    found = {}
    for name, entry in videos.items():
        try:
            found[parse_name(name)] = _video(entry)
        except ValueError as error:
            raise InputError(f"{file}, video {quoted(name)}: {error}.") from None
    return found


def read_truth(file: Location, split: Split | None = None) -> Videos:
    """Read true steps. `split` leaves out the videos that the file puts in another."""
    videos = read_predictions(file)
    if split is not None:
        videos = {name: steps for name, steps in videos.items() if steps.split in (split, None)}
    if not any(videos.values()):
        raise InputError(f"{file}: no video {f'of the {split} split ' if split else ''}has any steps.")
    for name, steps in videos.items():
        for start, end in steps.spans[steps.spans[:, 1] < steps.spans[:, 0]].tolist():
            raise InputError(f"{file}, video {quoted(name)}: a true step ends ({end} s) before it starts ({start} s).")
    return videos


def read_names(file: Location) -> list[str]:
    """Read a list of videos, one to a line."""
    names = [name for line in read_text(file).split("\n") if (name := parse_name(line))]
    if not names:
        raise InputError(f"{file}: the file names no video.")
    return list(dict.fromkeys(names))


def spelt_as_in(names: Container[str], video: str) -> str:
    """ActivityNet's format puts `v_` before a YouTube id, and other files of the same dataset have it or not."""
    return next((name for name in (video, f"v_{video}", video.removeprefix("v_")) if name in names), video)


def true_steps(take: Take) -> Segments:
    return Segments.of_steps(take.steps, take.duration, split_of(take))


def split_of(take: Take) -> Split:
    """A take whose last fifth validates the selector has too few steps to divide, so it trains."""
    return take.clips[0].split if take.clips else "train"


def _video(entry: object) -> Segments:
    if entry is None or isinstance(entry, list):
        return Segments.of(*_items(entry or []))
    if not isinstance(entry, Mapping) or not entry.keys() & {"timestamps", "annotations"}:
        raise ValueError("a list of steps is needed, or an object with `timestamps` or `annotations`")
    if "timestamps" in entry:
        spans = [_span(span, number) for number, span in enumerate(_list(entry, "timestamps"), 1)]
        sentences = [_text(text, number) for number, text in enumerate(_list(entry, "sentences"), 1)]
        if sentences and len(sentences) != len(spans):
            raise ValueError(f"there are {len(spans):,} `timestamps` and {len(sentences):,} `sentences`")
    else:
        spans, sentences = _items(_list(entry, "annotations"))
    duration = None if entry.get("duration") is None else _seconds(entry["duration"], "`duration` is")
    if duration is not None and not 0 <= duration <= limits.TAKE_SECONDS:
        raise ValueError(f"`duration` is {duration:g} s, and must be between 0 and {limits.TAKE_SECONDS:,} s")
    try:
        split = None if entry.get("subset") is None else parse_split(entry["subset"])
    except ValueError as error:
        raise ValueError(f"`subset` is {quoted(entry['subset'])}, which {error}") from None
    return Segments.of(spans, sentences, duration or None, split)


def _list(entry: Mapping[str, Any], key: str) -> list[Any]:
    if not isinstance(found := entry.get(key) or [], list):
        raise ValueError(f"`{key}` must be a list")
    return found


def _items(items: list[Any]) -> tuple[list[tuple[float, float]], list[str]]:
    spans, sentences = [], []
    for number, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise ValueError(f"step {number} must be an object with `timestamp` and `sentence`")
        spans.append(_span(item.get("timestamp", item.get("segment")), number))
        sentences.append(_text(item.get("sentence"), number))
    return spans, sentences


def _span(span: object, number: int) -> tuple[float, float]:
    if not isinstance(span, list) or len(span) != 2:
        raise ValueError(f"step {number} needs a `timestamp` of [start, end], and has {quoted(span)}")
    start, end = span
    if type(start) is type(end) is float and math.isfinite(start - end):  # the usual case, by the million
        return start, end
    return _seconds(start, f"step {number} starts at"), _seconds(end, f"step {number} ends at")


def _seconds(value: Any, what: str) -> float:
    if type(value) in (int, float) and abs(value) < 1e300:
        return float(value)
    try:
        return parse_seconds(value)
    except ValueError as error:
        raise ValueError(f"{what} {quoted(value)}, which {error}") from None


def _text(value: object, number: int) -> str:
    if isinstance(value, dict | list):
        raise ValueError(f"the sentence of step {number} must be text")
    return "" if value is None else str(value)


def _from_table(file: Location) -> Videos:
    """A table with no column of names is one take's `steps.csv`, and the take is its folder."""
    rows: dict[str, list[tuple[tuple[float, float], str]]] = {}
    for row in read_rows(file, _COLUMNS, limits.DATASET_FILE_BYTES):
        column = next((column for column in ("take", "video") if column in row.cells), None)
        span = row.need("start", parse_seconds), row.need("end", parse_seconds)
        name = row.need(column, parse_name) if column else parse_name(file.parent.name)
        rows.setdefault(name, []).append((span, tidy(row.get("text", str) or "")))
    return {name: Segments.of([span for span, _ in own], [text for _, text in own]) for name, own in rows.items()}


@dataclass(frozen=True)
class VideoFilter:
    """Which videos a trial is on."""

    glob: str | None
    limit: int | None
    split: Split | None = None

    def __post_init__(self) -> None:
        check_limit(self.limit)

    def matching(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if matches(name, self.glob)][: self.limit]

    def among(self, names: Sequence[str], origin: Location) -> list[str]:
        return matching(names, self.glob, origin, "video")[: self.limit]


def locations(paths: "PathLike | Sequence[PathLike]") -> list[Location]:
    return [Location.of(path) for path in ([paths] if isinstance(paths, str | os.PathLike | Location) else paths)]


def split_named(split: str | None) -> Split | None:
    try:
        return None if split is None else parse_split(split)
    except ValueError as error:
        raise InputError(f"the split {split!r} {error}.") from None


def read_references(files: Sequence[Location], split: str | None, videos: Location | None) -> dict[str, list[Segments]]:
    """Give each video's true steps from every file that has any, the fewest first. `videos` lists those to keep."""
    if not files:
        raise InputError("name at least one file of true steps.")
    references: dict[str, list[Segments]] = {}
    for file in files:
        for name, steps in read_truth(file, split_named(split)).items():
            if len(steps):
                references.setdefault(name, []).append(steps)
    for annotated in references.values():  # the first wins a tie, which the order of the files must not decide
        annotated.sort(key=lambda steps: (len(steps), steps.spans.tolist(), steps.sentences, steps.duration or 0))
    if videos is None:
        return references
    kept = {}
    for name in read_names(videos):
        if (known := spelt_as_in(references, name)) not in references:
            raise InputError(f"{videos}: {files[0]} has no true steps for {name!r}.")
        kept[known] = references[known]
    return kept


def target(
    path: "PathLike | None", endings: Iterable[str], inputs: Iterable[Location | None], overwrite: bool
) -> Location | None:
    """Check a file to be written before the work is done."""
    if path is None:
        return None
    file = Location.of(path)
    if file.suffix not in endings or file.is_dir():
        raise InputError(f"{file}: name a file that ends in {', '.join(endings)}.")
    if file in inputs:
        raise InputError(f"{file}: this is an input, and would be lost. Name another file to write.")
    provenance.check_replaceable(file, overwrite)
    return file


def as_results(videos: Mapping[str, Segments]) -> Results:
    return {
        name: [
            {"timestamp": span, "sentence": text}
            for span, text in zip(steps.spans.round(6).tolist(), steps.sentences, strict=True)
        ]
        for name, steps in videos.items()
    }


def write_predictions(file: Location, results: Results) -> None:
    if file.suffix == ".json":
        whole = {"version": "VERSION 1.0", "external_data": {}, "results": results}
        return provenance.write_bytes(file, json.dumps(whole).encode())
    rows = [(name, *step["timestamp"], step["sentence"]) for name, steps in results.items() for step in steps]
    write_table(file, pa.Table.from_pylist([dict(zip(_ROWS.names, row, strict=True)) for row in rows], _ROWS))


def write_table(file: Location, table: pa.Table) -> None:
    with provenance.staged(file) as scratch:
        tables.write_table(Location.of(scratch), iter([table]), file.suffix[1:])
