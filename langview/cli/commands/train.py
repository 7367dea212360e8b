"""`langview train`."""

from typing import TYPE_CHECKING

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.train import TrainResult


def register(app: typer.Typer) -> None:
    app.command("train")(train)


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
    lines = summary(result) + common.set_aside(result.problems, work)
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems > 0)


def summary(result: "TrainResult") -> list[str]:
    clips, accuracy = counted(result.train_clips, "clip"), result.measures.get("validation_accuracy")
    done = f"Trained on {clips}" if result.trained else f"The selector is up to date. It was trained on {clips}"
    judged = "No validation clip could judge it."
    if accuracy is not None:
        judged = f"Agreement with the labels on {counted(result.validation_clips, 'validation clip')}: {accuracy:.0%}."
    return [f"{done} (epoch {result.kept_epoch} of {result.epochs} kept). {judged}", f"Selector: {result.path}"]
