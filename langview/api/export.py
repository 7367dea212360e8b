"""`langview.export`."""

import os
from typing import BinaryIO

import pyarrow as pa

from langview.errors import InputError
from langview.io import Location, PathLike, provenance
from langview.labeling.current import completion, make_current
from langview.runtime.progress import log
from langview.studying.store import Store
from langview.studying.summary import answers_table
from langview.workspace import Workspace
from langview.workspace.artifacts import command
from langview.workspace.tables import SCHEMAS, WRITERS, read_table, write_table

_TABLES = [*SCHEMAS, "answers"]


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
        table: views, clips, steps, scores, labels, selections, trials, answers or problems.
        out: A path or a binary stream to write to.
        format: jsonl, csv or parquet. By default the path's ending decides.
        name: The run.
        overwrite: Replace a file that LangView did not write.

    Returns:
        The table, or None where it was written to `out`.

    Raises:
        InputError: There is no such run, table or format, the table is stale, or `out` may not be replaced.
    """
    workspace = Workspace.open(work)
    run = workspace.existing_run(name)
    if table not in _TABLES:
        raise InputError(f"there is no table {table!r}. Choose from {', '.join(_TABLES)}.")
    some = make_current(workspace, run, labels=table in ("labels", "scores"), selections=table == "selections")
    if partial := some.labels | some.selections:
        rest = completion(workspace, run, min(partial)) if some.labels else command("select", workspace, run)
        log.warning("%d take(s) lack some clips, such as %r. %s adds them.", len(partial), min(partial), rest)
    pieces = answers_table(Store(run)) if table == "answers" else read_table(workspace, run, table)
    if out is None:
        return pa.concat_tables(pieces)
    if format is not None and format not in WRITERS:
        raise InputError(f"there is no format {format!r}. Choose from {', '.join(WRITERS)}.")
    if not isinstance(out, str | os.PathLike | Location):
        WRITERS[format or "jsonl"](pieces, out)
        return None
    file = Location.of(out)
    format = format or file.suffix.removeprefix(".")
    if format not in WRITERS:
        raise InputError(f"{file}: end the name in .jsonl, .csv or .parquet, or give a format.")
    provenance.check_replaceable(file, overwrite)
    with provenance.staged(file) as scratch:
        write_table(Location.of(scratch), pieces, format)
    return None
