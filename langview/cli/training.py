"""The commands that concern the selector: `train`, `sweep` and `select`."""

import json
import shlex
from typing import TYPE_CHECKING

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.select import SelectResult
    from langview.api.train import TrainResult
    from langview.training.artifacts import SweepResult

_ROWS_SHOWN = 20


def train(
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
    """Fit the selector to the labels, so that it can choose views from pixels alone."""
    result = langview.train(
        work, name=name, takes=takes, limit=limit, overwrite=overwrite, **common.settings_of(config, assignments)
    )
    lines = train_summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def train_summary(result: "TrainResult") -> list[str]:
    clips, accuracy = counted(result.train_clips, "clip"), result.measures.get("validation_accuracy")
    done = f"Trained on {clips}" if result.trained else f"The selector is up to date. It was trained on {clips}"
    judged = "No validation clip could judge it."
    if accuracy is not None:
        judged = f"Agreement with the labels on {counted(result.validation_clips, 'validation clip')}: {accuracy:.0%}."
    return [f"{done} (epoch {result.kept_epoch} of {result.epochs} kept). {judged}", f"Selector: {result.path}"]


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
    lines = sweep_summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems + result.failed > 0)


def sweep_summary(result: "SweepResult", judged: str = "clips", model: str = "Selector") -> list[str]:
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
    lines = select_summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def select_summary(result: "SelectResult") -> list[str]:
    clips, takes = counted(result.clips, "clip"), counted(result.takes, "take")
    remark = "" if result.stale_takes else " All were up to date."
    return [
        f"Selected a view for {result.selected:,} of {clips} in {takes}.{remark}",
        f"Selections: {result.path}",
    ]
