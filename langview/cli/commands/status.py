"""`langview status`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.status import Status


def register(app: typer.Typer) -> None:
    app.command("status")(status)


def status(
    work: common.Work,
    name: Annotated[str | None, typer.Option("--name", help="Only this run.")] = None,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Say what is done, stale, failed and left."""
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
        ]
    return lines


def _takes(states: dict[str, int]) -> str:
    return ", ".join(f"{counted(count, 'take')} {state}" for state, count in states.items() if count) or "no takes"
