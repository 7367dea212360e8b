"""`langview.export`."""

import itertools
import os
from collections.abc import Iterator
from typing import BinaryIO

import pyarrow as pa

from langview.errors import InputError
from langview.io import Location, PathLike
from langview.labeling.current import completion, make_current
from langview.runtime.progress import log
from langview.studying.store import Store
from langview.studying.summary import answers_table
from langview.training.ranking import SWEEP_TABLES, sweep_table
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import command
from langview.workspace.exports import SCHEMAS, read_table, with_clip_ids
from langview.workspace.tables import WRITERS, TableFile, check_format

_TABLES = [*SCHEMAS, "answers", *SWEEP_TABLES]
_MADE_BY = {
    "scores": ["label"],
    "labels": ["label"],
    "selections": ["select"],
    "dataset": ["label", "select"],
    "lerobot": ["label", "select"],
    "corrections": ["review"],
    "answers": ["study"],
} | {table: ["steps sweep" if table.startswith("step") else "sweep"] for table in SWEEP_TABLES}


def export(
    work: PathLike,
    table: str,
    out: "PathLike | BinaryIO | None" = None,
    *,
    format: str | None = None,
    name: str = "main",
    overwrite: bool = False,
) -> pa.Table | None:
    """Give one of the workspace's tables, or write it a take at a time.

    Args:
        work: The workspace.
        table: views, clips, steps, scores, labels, selections, dataset, lerobot, corrections, trials, settings,
            answers or problems. `step-trials` and `step-settings` are of `steps sweep`, and `label-trials` and
            `label-settings` of a sweep over labeling settings.
        out: A path or a binary stream to write to.
        format: jsonl, csv or parquet. By default the path's ending decides.
        name: The run.
        overwrite: Replace a file that LangView did not write.

    Returns:
        The table, or None where it was written to `out`. One that has not been made has no rows, with a warning.

    Raises:
        InputError: There is no such run, table or format, the table is stale, or `out` may not be replaced
            or would be a file of a table that has not been made.
    """
    workspace = Workspace.open(work)
    run = workspace.existing_run(name)
    if table not in _TABLES:
        raise InputError(f"there is no table {table!r}. Choose from {', '.join(_TABLES)}.")
    check_format(format)
    sink = TableFile.of(out, format, overwrite) if isinstance(out, str | os.PathLike | Location) else out
    pieces = _pieces(workspace, run, table)
    first = next(pieces)
    if not len(first):
        first = next(filter(len, pieces), first)
    if not len(first) and table != "problems":  # having none of those is a result
        if isinstance(sink, TableFile):
            raise InputError(f"{sink.location} was not written: {_absence(workspace, run, table)}")
        log.warning(_absence(workspace, run, table))
    pieces = itertools.chain([first], pieces)
    if sink is None:
        return pa.concat_tables(pieces)
    if isinstance(sink, TableFile):
        sink.write(pieces)
    else:
        WRITERS[format or "jsonl"](pieces, sink)
    return None


def _pieces(workspace: Workspace, run: Run, table: str) -> Iterator[pa.Table]:
    if table in SWEEP_TABLES:
        return iter([sweep_table(run, table)])
    both = ("dataset", "lerobot")
    labels, selections = table in ("labels", "scores", *both), table in ("selections", *both)
    some = make_current(workspace, run, labels=labels, selections=selections)
    if partial := some.labels | some.selections:
        rest = completion(workspace, run, min(some.labels)) if some.labels else command("select", workspace, run)
        log.warning("%d take(s) lack some clips, such as %r. %s adds them.", len(partial), min(partial), rest)
    return map(with_clip_ids, answers_table(Store(run))) if table == "answers" else read_table(workspace, run, table)


def _absence(workspace: Workspace, run: Run, table: str) -> str:
    if table not in _MADE_BY:
        return f"the workspace has no {table}. `langview import` reads them from the source."
    commands = " or ".join(command(verb, workspace, run) for verb in _MADE_BY[table])
    return f"the run {run.name!r} has no {table} yet. Run {commands}."
