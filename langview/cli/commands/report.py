"""`langview report`."""

from typing import TYPE_CHECKING

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.report import ReportResult


def register(app: typer.Typer) -> None:
    app.command("report")(report)


def report(
    work: common.Work,
    name: common.Name = "main",
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Write one HTML file with the run's figures, charts and clips."""
    result = langview.report(work, name=name, **common.settings_of(config, assignments))
    common.finish(result, summary(result), as_json=as_json)


def summary(result: "ReportResult") -> list[str]:
    return [f"Report, showing {result.shown:,} of {counted(result.clips, 'clip')}: {result.path}"]
