"""`langview select`."""

from typing import TYPE_CHECKING

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.select import SelectResult


def register(app: typer.Typer) -> None:
    app.command("select")(select)


def select(
    work: common.Work,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Choose a view for every clip with the trained selector."""
    result = langview.select(
        work, name=name, takes=takes, limit=limit, overwrite=overwrite, **common.settings_of(config, assignments)
    )
    lines = summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def summary(result: "SelectResult") -> list[str]:
    clips, takes = counted(result.clips, "clip"), counted(result.takes, "take")
    remark = "" if result.stale_takes else " All were up to date."
    return [
        f"Selected a view for {result.selected:,} of {clips} in {takes}.{remark}",
        f"Selections: {result.path}",
    ]
