"""The commands that run every stage: `run` and `demo`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.cutting import cut_summary
from langview.cli.importing import Prune, import_summary
from langview.cli.labeling import finetune_summary, label_summary
from langview.cli.results import report_summary
from langview.cli.training import select_summary, train_summary

if TYPE_CHECKING:
    from langview.api.demo import DemoResult
    from langview.api.run import RunResult


def run(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The footage: a folder or an s3:// prefix.")],
    work: common.Work,
    sync: common.Sync = None,
    transcribe: common.Transcribe = False,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    prune: Prune = False,
    overwrite: common.Overwrite = False,
    strict: common.Strict = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """The main job: import, label, train, select and report."""
    settings = common.settings_of(config, assignments, sync, transcribe)
    result = langview.run(
        source, work, name=name, takes=takes, limit=limit, prune=prune, overwrite=overwrite, **settings
    )
    lines = run_summary(result) + common.skipped(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def run_summary(result: "RunResult") -> list[str]:
    return [
        *import_summary(result.import_),
        *(finetune_summary(result.finetune) if result.finetune else []),
        *(label_summary(result.label) if result.label else []),
        *(train_summary(result.train) if result.train else []),
        *select_summary(result.select),
        *report_summary(result.report),
    ]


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
    common.finish(result, demo_summary(result), as_json=as_json, failed=strict and result.run.problems > 0)


def demo_summary(result: "DemoResult") -> list[str]:
    visible = result.visible
    rows = [
        ("labels", visible.labels, f"{visible.clips} clips"),
        ("selector", visible.selector, f"{visible.unseen_clips} clips of takes that it never saw"),
        ("best fixed camera", visible.best_fixed_camera, "each take's best, in hindsight"),
        ("chance", visible.chance, "a random view"),
    ]
    return [
        *run_summary(result.run),
        *common.skipped(result.run.problems, result.run.import_.path),
        *cut_summary(result.cut),
        "",
        "How often the chosen view truly shows the action (synthetic footage):",
        *(f"  {name:<18}{share:>5.0%}  ({remark})" for name, share, remark in rows),
    ]
