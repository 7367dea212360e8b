"""`langview finetune`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.finetune import FinetuneResult


def register(app: typer.Typer) -> None:
    app.command("finetune")(finetune)


def finetune(
    work: common.Work,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    refresh: Annotated[bool, typer.Option("--refresh", help="Also learn from takes imported since.")] = False,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Adapt the captioners to the training narrations. `label` then uses them."""
    result = langview.finetune(
        work,
        name=name,
        takes=takes,
        limit=limit,
        refresh=refresh,
        overwrite=overwrite,
        **common.settings_of(config, assignments),
    )
    lines = summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def summary(result: "FinetuneResult") -> list[str]:
    lines = []
    for tuned in result.captioners:
        did = f"Fine-tuned {tuned.name}" if tuned.trained else f"{tuned.name} was already fine-tuned"
        loss = "" if tuned.validation_loss is None else f", with a validation loss of {tuned.validation_loss:.3f}"
        lines += [
            f"{did} ({tuned.method}) on {counted(result.train_examples, 'example')}. "
            f"Kept epoch {tuned.kept_epoch} of {tuned.epochs}{loss}.",
            f"Captioner: {tuned.path}",
        ]
    return lines
