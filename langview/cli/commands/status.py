"""`langview status`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted
from langview.runtime.progress import duration

if TYPE_CHECKING:
    from langview.api.status import RunStatus, Status


def register(app: typer.Typer) -> None:
    app.command("status")(status)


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
    common.finish(result, summary(result), as_json=as_json)


def summary(result: "Status") -> list[str]:
    sizes = {"take": result.takes, "view": result.views, "clip": result.clips, "import problem": result.problems}
    lines = [", ".join(counted(count, noun) for noun, count in sizes.items())]
    for name, run in result.runs.items():
        lines += [
            f"Run {name} ({counted(run.problems, 'problem')})",
            f"  label   {_takes(run.label)}; {counted(run.labelled_clips, 'clip')} labelled",
            f"  train   {run.train}",
            f"  select  {_takes(run.select)}",
            *[f"  steps   {run.steps}"] * bool(run.steps),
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


def _takes(states: dict[str, int]) -> str:
    return ", ".join(f"{counted(count, 'take')} {state}" for state, count in states.items() if count) or "no takes"
