"""The commands that measure quality: `evaluate` and `score`."""

import sys
from typing import Annotated

import typer

import langview
from langview.cli import common


def evaluate(
    work: Annotated[str | None, typer.Argument(metavar="WORK", help="The workspace, unless --scores is given.")] = None,
    scores: Annotated[
        str | None, typer.Option("--scores", metavar="FILE", help="Compare by these scores, and load no model.")
    ] = None,
    format: Annotated[str | None, typer.Option(metavar="text|json|csv|latex", help="Text unless given.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Also write the table here.")
    ] = None,
    name: Annotated[str, typer.Option("--name", help="The run that is tested against all other rows.")] = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Compare the runs with every baseline, in one table."""
    from langview.evaluation.formats import FORMATS, as_text

    format = format and format.lower()
    if as_json and output is None and format not in (None, "json"):
        raise langview.InputError(f"--json and --format {format} both want standard output. Add --output FILE.")
    settings = common.settings_of(config, assignments)
    table = langview.evaluate(
        work,
        scores=scores,
        out=output,
        format=format,
        name=name,
        takes=takes,
        limit=limit,
        overwrite=overwrite,
        **settings,
    )
    failed = strict and table.problems > 0
    if output is None and format in ("json", "csv", "latex"):
        with common.printing():
            sys.stdout.write(FORMATS[format](table))
        raise typer.Exit(int(failed))
    lines = as_text(table) + common.skipped(table.problems, work or "") + [f"Wrote {output}"] * bool(output)
    common.finish(table, lines, as_json=as_json, failed=failed)


def score(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet, with the columns caption and references.")
    ],
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Measure captions against their references."""
    result = langview.score(file, **common.settings_of(config, assignments))
    lines = [f"{title:<20}{getattr(result, name):.4f}" for name, title in result.titles.items()]
    common.finish(result, [f"{common.counted(result.captions, 'caption')}.", *lines], as_json=as_json)
