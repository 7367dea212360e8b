"""The exported tables, and writing them as JSON Lines, CSV or Parquet.

Each comes in pieces, mostly a take at a time, so that memory does not grow.
"""

import codecs
import csv
import io
import itertools
import json
import math
import re
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from langview.errors import InputError
from langview.io import Location
from langview.parallel import thread_map
from langview.workspace.files import read_parquet
from langview.workspace.results import TakeLabels
from langview.workspace.runs import PROBLEM_SCHEMA, Run
from langview.workspace.workspace import Workspace

_TEXT, _NUMBER, _COUNT, _FLAG = pa.string(), pa.float64(), pa.int64(), pa.bool_()
_CLIP = {"take": _TEXT, "start": _NUMBER, "end": _NUMBER}
_COLUMNS = {
    "views": {"take": _TEXT, "view": _TEXT, "uri": _TEXT, "ego": _FLAG, "offset": _NUMBER, "duration": _NUMBER}
    | {
        "width": _COUNT,
        "height": _COUNT,
        "has_pose": _FLAG,
        "fps": _NUMBER,
        "drift": _NUMBER,
        "sync_confidence": _NUMBER,
    },
    "clips": _CLIP
    | {"narrations": pa.list_(_TEXT), "split": _TEXT}
    | {"spoken": _TEXT, "best_exo": pa.list_(_TEXT), "ego_visible": _FLAG},
    "steps": _CLIP | {"text": _TEXT},
    "scores": _CLIP | {"view": _TEXT, "captioner": _TEXT, "caption": _TEXT, "score": _NUMBER},
    "labels": _CLIP | {"best": pa.list_(_TEXT), "confidence": _NUMBER},
    "selections": _CLIP | {"view": _TEXT, "scores": pa.map_(_TEXT, _NUMBER)},
    "trials": {"trial": _COUNT, "pose_bin_degrees": _NUMBER, "pose_weight": _NUMBER, "metric": _NUMBER},
}
SCHEMAS = {name: pa.schema(columns.items()) for name, columns in _COLUMNS.items()} | {"problems": PROBLEM_SCHEMA}

Rows = list[dict[str, Any]]


def read_table(workspace: Workspace, run: Run, table: str) -> Iterator[pa.Table]:
    """Yield a table's pieces. There is always at least one, so an empty table still has its columns."""
    if table not in SCHEMAS:
        raise InputError(f"there is no table {table!r}. Choose from {', '.join(SCHEMAS)}.")
    return _at_least_one(_READERS[table](workspace, run), SCHEMAS[table])


def _at_least_one(pieces: Iterator[pa.Table | Rows], schema: pa.Schema) -> Iterator[pa.Table]:
    empty = True
    for piece in pieces:
        empty = False
        yield pa.Table.from_pylist(piece, schema) if isinstance(piece, list) else piece
    if empty:
        yield schema.empty_table()


def _views(workspace: Workspace, run: Run) -> Iterator[Rows]:
    for take in workspace.takes():
        yield [
            view.model_dump(exclude={"poses"})
            | {"take": take.name, "view": view.name, "uri": view.uri}
            | {"duration": view.duration, "has_pose": bool(view.poses)}
            for view in take.views
        ]


def _clips(workspace: Workspace, run: Run) -> Iterator[Rows]:
    return ([clip.model_dump() | {"take": take.name} for clip in take.clips] for take in workspace.takes())


def _steps(workspace: Workspace, run: Run) -> Iterator[Rows]:
    return ([step.model_dump() | {"take": take.name} for step in take.steps] for take in workspace.takes())


def _all_labels(workspace: Workspace, run: Run) -> Iterator[TakeLabels]:
    return filter(None, thread_map(run.labels, run.label_files.names(), workspace.threads))


def _scores(workspace: Workspace, run: Run) -> Iterator[pa.Table]:
    for labels in _all_labels(workspace, run):
        clip, view, captioner = np.nonzero(~np.isnan(labels.scores.transpose(0, 2, 1)))
        spans = np.array(labels.spans).reshape(-1, 2)[clip]
        columns = [
            [labels.take] * len(clip),
            *spans.T,
            np.array(labels.views, object)[view],
            np.array(labels.captioners, object)[captioner],
            [None] * len(clip) if labels.captions is None else labels.captions[clip, captioner, view],
            labels.scores[clip, captioner, view],
        ]
        yield pa.table(columns, schema=SCHEMAS["scores"])


def _labels(workspace: Workspace, run: Run) -> Iterator[Rows]:
    for labels in _all_labels(workspace, run):
        views = np.array(labels.views, object)
        yield [
            {"take": labels.take, "start": start, "end": end, "best": list(views[best]), "confidence": confidence}
            for (start, end), best, confidence in zip(labels.spans, labels.best, labels.confidence, strict=True)
        ]


def _selections(workspace: Workspace, run: Run) -> Iterator[Rows]:
    for found in filter(None, thread_map(run.selections, run.selection_files.names(), workspace.threads)):
        yield [
            {"take": found.take, "start": start, "end": end, "view": chosen}
            | {"scores": [(view, share) for view, share in zip(found.views, row, strict=True) if not np.isnan(share)]}
            for (start, end), chosen, row in zip(found.spans, found.chosen(), found.probabilities, strict=True)
            if chosen is not None
        ]


def _trials(workspace: Workspace, run: Run) -> Iterator[pa.Table]:
    if (file := run.folder / "trials.parquet").exists():
        yield read_parquet(file)


def _problems(workspace: Workspace, run: Run) -> Iterator[Rows]:
    return ([problem.model_dump()] for log in (workspace.problems, run.problems) for problem in log)


_READERS: dict[str, Callable[[Workspace, Run], Iterator[pa.Table | Rows]]] = {
    "views": _views,
    "clips": _clips,
    "steps": _steps,
    "scores": _scores,
    "labels": _labels,
    "selections": _selections,
    "trials": _trials,
    "problems": _problems,
}


# A spreadsheet that parts cells at `;` or tabs does not heed our quotation marks, so for it a cell also begins after
# either of those, or after a line's end. It may trim blanks, and in East Asian locales it takes the full-width signs.
_CELL_START = r"(?<![^;\t\r\n])"
_FORMULA = r"""(?=['"\s]*+[=+\-@\uff1d\uff0b\uff0d\uff20])"""
_UNGUARDED, _GUARD = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")


def without_guards(cell: str) -> str:
    """Take out the apostrophes that kept a spreadsheet from running a CSV cell's text as a formula."""
    return _GUARD.sub("", cell) if "'" in cell else cell


def _rows(piece: pa.Table) -> Iterator[dict[str, Any]]:
    for row in piece.to_pylist(maps_as_pydicts="strict"):
        yield {key: None if isinstance(cell, float) and not math.isfinite(cell) else cell for key, cell in row.items()}


def _json_lines(pieces: Iterator[pa.Table], sink: BinaryIO) -> None:
    for piece in pieces:
        sink.write("".join(json.dumps(row) + "\n" for row in _rows(piece)).encode())


def _csv(pieces: Iterator[pa.Table], sink: BinaryIO) -> None:
    for index, piece in enumerate(pieces):
        text = io.StringIO()
        header = [] if index else [map(_cell, piece.column_names)]
        csv.writer(text).writerows(itertools.chain(header, (map(_cell, row.values()) for row in _rows(piece))))
        sink.write(text.getvalue().encode())


def _cell(value: object) -> object:
    """Write a list or a mapping as JSON, and keep a spreadsheet from running text as a formula."""
    if isinstance(value, list | dict):
        return re.sub(f";{_FORMULA}", r"\\u003b", json.dumps(value, ensure_ascii=False))
    return _UNGUARDED.sub("'", value) if isinstance(value, str) else value


def _parquet(pieces: Iterator[pa.Table], sink: BinaryIO) -> None:
    first = next(pieces)
    with pq.ParquetWriter(sink, first.schema, compression="zstd") as writer:
        waiting, rows = [], 0
        for piece in itertools.chain([first], pieces):
            waiting.append(piece)
            rows += len(piece)
            if rows >= 100_000:  # a row group for each take would be slow to read
                writer.write_table(pa.concat_tables(waiting))
                waiting, rows = [], 0
        if waiting:
            writer.write_table(pa.concat_tables(waiting))


WRITERS: dict[str, Callable[[Iterator[pa.Table], BinaryIO], None]] = {
    "jsonl": _json_lines,
    "csv": _csv,
    "parquet": _parquet,
}


def write_table(file: Location, pieces: Iterator[pa.Table], format: str) -> None:
    with file.staged() as scratch, scratch.open("wb") as sink:
        sink.write(codecs.BOM_UTF8 if format == "csv" else b"")  # or Excel reads it in a legacy encoding
        WRITERS[format](pieces, sink)
