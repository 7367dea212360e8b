"""Writing predicted steps, and tables."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import pyarrow as pa

from langview.errors import InputError
from langview.io import Location, PathLike, provenance
from langview.models.steps.segments import Segments
from langview.workspace import tables

Results: TypeAlias = dict[str, list[dict[str, Any]]]
"""By video, each step's `timestamp` and `sentence`."""

TABLE_ENDINGS = tuple(f".{name}" for name in tables.WRITERS)
PREDICTION_ENDINGS = (".json", *TABLE_ENDINGS)
_ROWS = pa.schema({"take": pa.string(), "start": pa.float64(), "end": pa.float64(), "text": pa.string()}.items())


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
