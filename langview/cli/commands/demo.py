"""`langview demo`."""

from typing import TYPE_CHECKING

import typer

import langview
from langview.cli import common
from langview.cli.commands import cut, run

if TYPE_CHECKING:
    from langview.api.demo import DemoResult


def register(app: typer.Typer) -> None:
    app.command("demo")(demo)


def demo(
    work: common.Work = "langview-demo",
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Render a synthetic three-camera rig, then run the main job on it and cut a take."""
    result = langview.demo(work, overwrite=overwrite, **common.settings_of(config, assignments))
    common.finish(result, summary(result), as_json=as_json, failed=strict and result.run.problems > 0)


def summary(result: "DemoResult") -> list[str]:
    visible = result.visible
    rows = [
        ("labels", visible.labels, f"{visible.clips} clips"),
        ("selector", visible.selector, f"{visible.unseen_clips} clips of takes that it never saw"),
        ("best fixed camera", visible.best_fixed_camera, "each take's best, in hindsight"),
        ("chance", visible.chance, "a random view"),
    ]
    return [
        *run.summary(result.run),
        *common.set_aside(result.run.problems, result.run.import_.path),
        *cut.summary(result.cut),
        "",
        "How often the chosen view truly shows the action (synthetic footage):",
        *(f"  {name:<18}{share:>5.0%}  ({remark})" for name, share, remark in rows),
    ]
