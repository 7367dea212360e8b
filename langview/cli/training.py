"""The commands that concern the selector: `train`, `sweep` and `select`."""

import json
import shlex
from typing import TYPE_CHECKING, Annotated, Any

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.select import SelectResult
    from langview.api.train import TrainResult
    from langview.training.ranking import SweepResult

DryRun = Annotated[bool, typer.Option("--dry-run", help="Only list the trials, and which are left to run.")]
_SELECTOR = "a workspace, a selector's folder, or a name on the Hub"
_ROWS_SHOWN = 20


def train(
    work: common.Work,
    model: Annotated[str | None, typer.Option(metavar="SELECTOR", help=f"Start from this: {_SELECTOR}.")] = None,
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
    options = common.settings_of(config, assignments)
    result = langview.train(work, model=model, name=name, takes=takes, limit=limit, overwrite=overwrite, **options)
    lines = train_summary(result) + common.skipped(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def train_summary(result: "TrainResult") -> list[str]:
    clips, accuracy = counted(result.train_clips, "clip"), result.measures.get("validation_accuracy")
    clips += f", {result.corrected_clips:,} of them corrected by people" * bool(result.corrected_clips)
    done = f"Trained on {clips}" if result.trained else f"The selector is up to date. It was trained on {clips}"
    start = "the ready selector" if result.start == "ready" else result.start
    judged = "No validation clip could judge it."
    if accuracy is not None:
        judged = f"Agreement with the labels on {counted(result.validation_clips, 'validation clip')}: {accuracy:.0%}."
    lines = [f"{done} (epoch {result.kept_epoch} of {result.epochs} kept). {judged}"]
    if result.is_unchanged:
        lines.append(f"Training did no better than {start}, so it chooses as that does.")
    elif (before := result.measures.get("validation_start_accuracy")) is not None:
        lines.append(f"It started from {start}, which agrees on {before:.0%}.")
    return [*lines, f"Selector: {result.path}"]


def sweep(
    work: common.Work,
    judgements: Annotated[
        str | None, typer.Option(metavar="FILE", help="Rank labeling settings against these good and poor views.")
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="RUN", help="Rank labeling settings against this run's labels.")
    ] = None,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    dry_run: DryRun = False,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Search the settings of the selector and keep the best one, or those of labeling."""
    options: dict[str, Any] = {"judgements": judgements, "against": against} | common.settings_of(config, assignments)
    result = langview.sweep(work, name=name, takes=takes, limit=limit, overwrite=overwrite, dry_run=dry_run, **options)
    lines = sweep_summary(result) + (common.skipped(result.problems, work) if result.path else [])
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems + result.failed > 0)


def sweep_summary(result: "SweepResult", judged: str = "clips", model: str = "Selector") -> list[str]:
    if result.best_trial is None:
        return _dry_run_summary(result)
    is_trained = result.path is not None
    table = [[*result.keys, result.metric, *["seeds"] * is_trained, "trials", ""]]
    for row in result.settings[:_ROWS_SHOWN]:
        score = "-" if row["mean"] is None else f"{row['mean']:.3f}" + f" ± {row['std'] or 0:.3f}" * (row["seeds"] > 1)
        states = sorted({result.trials[number]["status"] for number in row["trials"]} - {"finished"})
        marks = ["chosen"] if row["best"] else ["cannot be told from the best"] * bool(row["tied_with_best"])
        cells = [*(_cell(row[key]) for key in result.keys), score, *[str(row["seeds"])] * is_trained]
        table.append([*cells, ",".join(map(str, row["trials"])), ", ".join(marks + states)])
    hidden = len(result.settings) - _ROWS_SHOWN
    settings = "".join(f" --set {shlex.quote(f'{key}={_as_typed(value)}')}" for key, value in result.best.items())
    return [
        *_aligned(table),
        *[f"And {hidden:,} more: `langview export` has the table `settings`."] * (hidden > 0),
        f"{counted(len(result.trials), 'trial')} on the {'validation' if is_trained else 'judged'} {judged}: "
        f"{result.ran:,} ran now, {result.failed:,} failed.",
        *result.verdict,
        f"Trial {result.best_trial} is kept{':' * bool(settings) or '.'}{settings}"
        if is_trained
        else f"No label has changed. To label by trial {result.best_trial}, give `langview label`{settings}",
        f"Plot: {result.plot}",
        *[f"{model}: {result.path}"] * is_trained,
    ]


def _dry_run_summary(result: "SweepResult") -> list[str]:
    table = [["trial", *result.keys, *["seed"] * any(row["seed"] is not None for row in result.trials), ""]]
    for row in result.trials:
        state = "to run" if row["metric"] is None else f"{row['status']} at {row['metric']:.3f}"
        state = "skipped" if row["status"] == "skipped" else state
        table.append([*(_cell(row[name]) for name in table[0][:-1]), state])
    done = sum(row["status"] not in ("unfinished", "failed") for row in result.trials)
    unlisted = done + result.left - len(result.trials)
    return [
        *(_aligned(table) if result.trials else ()),
        f"Would run {counted(result.left, 'trial')}, and keep {done:,}."
        + f" Optuna has yet to propose {unlisted:,} of them." * (unlisted > 0),
    ]


def _aligned(table: list[list[str]]) -> list[str]:
    """The last column is of words."""
    widths = [*(max(map(len, column)) for column in zip(*table, strict=True))][:-1]
    return ["  ".join([*map(str.rjust, row, widths), row[-1]]).rstrip() for row in table]


def _cell(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else _as_typed(value)


def _as_typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def select(
    work: common.Work,
    model: Annotated[str | None, typer.Option(metavar="SELECTOR", help=f"Apply this: `ready`, {_SELECTOR}.")] = None,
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
    """Choose a view for every clip, with the run's selector, another, or the ready one."""
    options = common.settings_of(config, assignments)
    result = langview.select(work, model=model, name=name, takes=takes, limit=limit, overwrite=overwrite, **options)
    lines = select_summary(result) + common.skipped(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def select_summary(result: "SelectResult") -> list[str]:
    clips, takes = counted(result.clips, "clip"), counted(result.takes, "take")
    by = {"own": "", "ready": ", with the ready selector"}.get(result.selector, f", with {result.selector}")
    remark = "" if result.stale_takes else " All were up to date."
    return [
        f"Selected a view for {result.selected:,} of {clips} in {takes}{by}.{remark}",
        f"Selections: {result.path}",
    ]
