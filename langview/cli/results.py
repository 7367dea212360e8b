"""The commands that show a workspace: `status`, `export` and `report`."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted
from langview.cli.judgements import corrections_summary
from langview.runtime.progress import duration

if TYPE_CHECKING:
    from langview.api.report import ReportResult
    from langview.api.status import RunStatus, Status


def status(
    work: common.Work,
    name: Annotated[str | None, typer.Option("--name", help="Only this run.")] = None,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Say what is done, stale, failed and left, and where the time went."""
    common.check_settings(config, assignments)
    result = langview.status(work, name=name)
    common.finish(result, status_summary(result), as_json=as_json)


def status_summary(result: "Status") -> list[str]:
    sizes = {"take": result.takes, "view": result.views, "clip": result.clips, "import problem": result.problems}
    lines = [", ".join(counted(count, noun) for noun, count in sizes.items())]
    lines += corrections_summary(result.corrections)
    for name, run in result.runs.items():
        lines += [
            f"Run {name} ({counted(run.problems, 'problem')})",
            f"  label   {_counts(run.label)}; {counted(run.labelled_clips, 'clip')} labelled",
            f"  train   {run.train}",
            f"  select  {_counts(run.select)}" + f"; selector: {run.selector}" * (run.selector not in (None, "own")),
            *[f"  steps   {run.steps}"] * bool(run.steps),
            *(f"  {kind:7} {_counts(trials, 'trial')}" for kind, trials in run.sweeps.items()),
            *_times(run),
        ]
    return lines


def _times(run: "RunStatus") -> list[str]:
    if run.bottleneck is None:
        return []
    lines = ["  Where the time went:"]
    for stage, time in run.time.items():
        parts = ", ".join(f"{part} {duration(seconds)}" for part, seconds in time.parts.items())
        busy = ", ".join(f"{pool} {share:.0%}" for pool, share in time.busy.items())
        lines.append(f"    {stage:8} {parts}" + (f" (busy: {busy})" if busy else ""))
    slowest = run.bottleneck
    return [
        *lines,
        f"  Bottleneck: {slowest.part} in {slowest.stage}, {slowest.share:.0%} of the time. {slowest.advice}",
    ]


def _counts(states: dict[str, int], noun: str = "take") -> str:
    return ", ".join(f"{counted(count, noun)} {state}" for state, count in states.items() if count) or f"no {noun}s"


def export(
    work: common.Work,
    table: Annotated[
        str,
        typer.Argument(
            metavar="TABLE",
            help="views, clips, steps, scores, labels, selections, dataset, lerobot, corrections, trials, settings, "
            "answers or problems.",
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
    common.finish(result, report_summary(result), as_json=as_json)


def report_summary(result: "ReportResult") -> list[str]:
    return [f"Report, showing {result.shown:,} of {counted(result.clips, 'clip')}: {result.path}"]
