"""`langview export`."""

import sys
from typing import Annotated

import typer

import langview
from langview.cli import common


def register(app: typer.Typer) -> None:
    app.command("export")(export)


def export(
    work: common.Work,
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE", help="views, clips, steps, scores, labels, selections, trials, answers or problems."
        ),
    ],
    format: Annotated[str | None, typer.Option(metavar="jsonl|csv|parquet", help="JSON Lines unless given.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to standard output.")
    ] = None,
    name: common.Name = "main",
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Print or save one table of the workspace."""
    common.check_settings(config, assignments)
    if output is None and format == "parquet" and sys.stdout.isatty():
        raise langview.InputError("Parquet is not for a terminal: add --output FILE, or redirect it.")
    with common.printing():
        langview.export(work, table, output or sys.stdout.buffer, format=format, name=name, overwrite=overwrite)
    if output is not None:
        common.finish({"path": output}, [f"Wrote {output}"], as_json=as_json)
