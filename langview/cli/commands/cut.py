"""`langview cut`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.cut import CutResult


def register(app: typer.Typer) -> None:
    app.command("cut")(cut)


def cut(
    take: Annotated[str, typer.Argument(metavar="TAKE", help="The folder of one take.")],
    out: Annotated[str, typer.Argument(metavar="OUT", help="The .mp4 to write: a path or an s3:// address.")],
    model: Annotated[
        str | None, typer.Option(metavar="WORK_OR_FOLDER", help="Follow this trained selector; needs no narrations.")
    ] = None,
    scores: Annotated[str | None, typer.Option(metavar="FILE", help="Follow these scores; load no model.")] = None,
    sync: common.Sync = None,
    transcribe: common.Transcribe = False,
    name: common.Name = "main",
    strict: common.Strict = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Cut a take into one video that shows the best view of each moment.

    With neither --model nor --scores, a captioner scores the views against the take's narrations.
    """
    settings = common.settings_of(config, assignments, sync, transcribe)
    result = langview.cut(take, out, model=model, scores=scores, name=name, **settings)
    common.finish(result, summary(result), as_json=as_json, failed=strict and result.problems > 0)


def summary(result: "CutResult") -> list[str]:
    views = {shot.view for shot in result.shots}
    sound = "with sound" if result.has_sound else "no sound"
    chapters = f", {counted(len(result.chapters), 'chapter')}" if result.chapters else ""
    return [
        f"Cut {result.duration:,.1f} s into {counted(len(result.shots), 'shot')} of {counted(len(views), 'view')}"
        f" ({result.width}x{result.height}, {result.fps:.4g} fps, {sound}{chapters}).",
        *[f"Set aside: {counted(result.problems, 'problem')}. See the warnings."] * bool(result.problems),
        f"Video: {result.path}",
    ]
