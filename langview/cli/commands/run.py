"""`langview run`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.commands import finetune, importing, label, report, select, train

if TYPE_CHECKING:
    from langview.api.run import RunResult


def register(app: typer.Typer) -> None:
    app.command("run")(run)


def run(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="The footage: a folder or an s3:// prefix.")],
    work: common.Work,
    sync: common.Sync = None,
    transcribe: common.Transcribe = False,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    prune: importing.Prune = False,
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
    lines = summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def summary(result: "RunResult") -> list[str]:
    return [
        *importing.summary(result.import_),
        *(finetune.summary(result.finetune) if result.finetune else []),
        *label.summary(result.label),
        *train.summary(result.train),
        *select.summary(result.select),
        *report.summary(result.report),
    ]
