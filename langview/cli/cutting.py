"""`langview cut`."""

from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted
from langview.errors import InputError
from langview.runtime.progress import log

if TYPE_CHECKING:
    from langview.api.cut import CutResult
    from langview.editing.batch import CutAllResult

_SPAN = "VIEW[@START-END]"
_MOST_WARNINGS = 10
_READY = "The ready selector chose the views, from the pictures alone. Narrations, or --transcribe, guide it better."


def cut(
    take: Annotated[
        str, typer.Argument(metavar="TAKE", help="The folder of one take, or a workspace for all its takes.")
    ],
    out: Annotated[
        str,
        typer.Argument(
            metavar="OUT",
            help="The .mp4, .otio, .fcpxml, .xml or .edl to write. For a workspace: a folder, or {take} in a name.",
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option(metavar="SELECTOR", help="Follow this workspace, selector's folder, name on the Hub, or `ready`."),
    ] = None,
    scores: Annotated[str | None, typer.Option(metavar="FILE", help="Follow these scores; load no model.")] = None,
    steps: Annotated[
        str | None, typer.Option(metavar="FILE|predict", help="Make chapters of these steps, or of predicted ones.")
    ] = None,
    pin: Annotated[list[str] | None, typer.Option(metavar=_SPAN, help="Show this view then. Repeatable.")] = None,
    ban: Annotated[list[str] | None, typer.Option(metavar=_SPAN, help="Never show this view then. Repeatable.")] = None,
    review: Annotated[bool, typer.Option("--review", help="Show all views in a grid, the chosen one marked.")] = False,
    sync: common.Sync = None,
    transcribe: common.Transcribe = False,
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
    """Cut a take into a video or a timeline that shows the best view of each moment.

    With neither --model nor --scores, the views are scored against the take's narrations,
    and by the ready selector wherever there are none.
    The takes of a workspace follow the scores that `label` or `select` left there.
    """
    from langview.config import load_settings
    from langview.workspace import Workspace

    settings = common.settings_of(config, assignments, sync, transcribe)
    if pin or ban:
        given = load_settings(**settings).cut
        settings["overrides"] |= {"cut.pin": [*given.pin, *(pin or ())], "cut.ban": [*given.ban, *(ban or ())]}
    if review:
        settings["overrides"]["cut.review"] = True
    settings |= {"model": model, "scores": scores, "steps": steps, "name": name, "overwrite": overwrite}
    if Workspace.is_at(take):
        if sync or transcribe:
            raise InputError(
                f"{take}: a workspace's takes are cut as imported. Give --sync or --transcribe to `import`."
            )
        cuts = langview.cut_all(take, out, takes=takes, limit=limit, **settings)
        for problem in cuts.failed[:_MOST_WARNINGS]:
            log.warning("%s was not cut: %s", problem.take, problem.reason)
        for problem in [problem for cut in cuts.cuts for problem in cut.problems][:_MOST_WARNINGS]:
            log.warning("%s: %s", problem.take, problem.reason)
        common.finish(cuts, _summary_of_all(cuts, take), as_json=as_json, failed=strict and cuts.problems > 0)
        return
    if takes or limit:
        raise InputError(f"{take}: --takes and --limit choose among a workspace's takes, and this is no workspace.")
    result = langview.cut(take, out, **settings)
    common.finish(result, cut_summary(result), as_json=as_json, failed=strict and result.problems > 0)


def cut_summary(result: "CutResult") -> list[str]:
    views = {shot.view for shot in result.shots}
    sound = "with sound" if result.has_sound else "no sound"
    chapters = f", {counted(len(result.chapters), 'chapter')}" if result.chapters else ""
    return [
        f"Cut {result.duration:,.1f} s into {counted(len(result.shots), 'shot')} of {counted(len(views), 'view')}"
        f" ({result.width}x{result.height}, {result.fps:.4g} fps, {sound}{chapters}).",
        *[_READY] * (result.follows == "ready"),
        *[f"Set aside: {counted(result.problems, 'problem')}. See the warnings."] * bool(result.problems),
        *(f"Chapters: {file}" for file in result.chapter_files),
        *[f"Subtitles: {result.subtitles}"] * bool(result.subtitles),
        f"{'Video' if result.path.lower().endswith('.mp4') else 'Timeline'}: {result.path}",
    ]


def _summary_of_all(result: "CutAllResult", work: str) -> list[str]:
    cuts, kept = result.cuts, len(result.cuts) - result.written
    ready, corrected = sum(cut.follows == "ready" for cut in cuts), sum(len(cut.corrected_shots) for cut in cuts)
    return [
        f"Cut {len(cuts):,} of {counted(result.takes, 'take')} into {counted(sum(cut.shots for cut in cuts), 'shot')}"
        + (f" ({kept:,} up to date already)." if kept else "."),
        *[f"The ready selector chose the views of {counted(ready, 'take')}."] * bool(ready),
        *[f"People's corrections decided {counted(corrected, 'shot')}."] * bool(corrected),
        *common.skipped(result.problems, work),
        f"Cuts: {cuts[0].path}" + (f" and {len(cuts) - 1:,} more" if len(cuts) > 1 else ""),
    ]
