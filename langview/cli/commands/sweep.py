"""`langview sweep`."""

import json
import shlex
from typing import TYPE_CHECKING

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.sweep import SweepResult

_ROWS_SHOWN = 20


def register(app: typer.Typer) -> None:
    app.command("sweep")(sweep)


def sweep(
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
    """Search the settings of the selector, and keep the best selector."""
    result = langview.sweep(
        work, name=name, takes=takes, limit=limit, overwrite=overwrite, **common.settings_of(config, assignments)
    )
    lines = summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems + result.failed > 0)


def summary(result: "SweepResult", judged: str = "clips", model: str = "Selector") -> list[str]:
    keys = [key.partition(".")[2] for key in result.best]
    columns = ["trial", *keys, "metric", "epochs_run", "status"]
    ranked = sorted(result.trials, key=lambda row: (not row["best"], row["metric"] is None, -(row["metric"] or 0)))
    table = [[result.metric if name == "metric" else name for name in columns]]
    table += [[_cell(row[name], name) for name in columns] for row in ranked[:_ROWS_SHOWN]]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    settings = (f"--set {shlex.quote(f'{key}={_as_typed(value)}')}" for key, value in result.best.items())
    return [
        *("  ".join(cell.rjust(width) for cell, width in zip(row, widths, strict=True)) for row in table),
        f"Trial {result.best_trial} is the best of {counted(len(ranked), 'trial')} on the validation {judged}"
        f" ({result.ran:,} ran now, {result.failed:,} failed): {' '.join(settings)}",
        f"Plot: {result.plot}",
        f"{model}: {result.path}",
    ]


def _cell(value: object, column: str) -> str:
    if isinstance(value, float):
        return f"{value:.3f}" if column == "metric" else f"{value:.4g}"
    return _as_typed(value)


def _as_typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)
