"""The commands that serve a page: `review` and `study`."""

import signal
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common

if TYPE_CHECKING:
    from langview.api.review import ReviewResult
    from langview.api.study import StudyResult

Port = Annotated[
    int, typer.Option(min=0, max=65535, metavar="N", help="Any free one unless given.", show_default=False)
]


def _announcing(what: str, as_json: bool) -> Callable[[str], None]:
    def ready(url: str) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):  # from here on, stopping is how the command ends well
            signal.signal(number, signal.default_int_handler)
        print(f"The {what} is at {url} (Ctrl-C ends it).", file=sys.stderr if as_json else sys.stdout, flush=True)

    return ready


def review(
    work: common.Work,
    order: Annotated[
        str | None,
        typer.Option(
            metavar="doubtful|differ|sample|take",
            help="Begin with the least confident clips (the default), those where two runs differ, a blind random "
            "sample, or all by take and time.",
        ),
    ] = None,
    against: Annotated[
        str | None, typer.Option(metavar="RUN", help="Offer the clips where this run, or selector:RUN, differs.")
    ] = None,
    takes: common.Takes = None,
    port: Port = 0,
    name: common.Name = "main",
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Serve a local page on which you watch all views of each clip, and correct its label."""
    ready, settings = _announcing("review", as_json), common.settings_of(config, assignments)
    result = langview.review(
        work, name=name, order=order and order.lower(), against=against, takes=takes, port=port, ready=ready, **settings
    )
    common.finish(result, review_summary(result), as_json=as_json)


def review_summary(result: "ReviewResult") -> list[str]:
    lines, sample = [f"Corrected or confirmed so far: {common.counted(result.corrected, 'clip')}."], result.sample
    if sample.clips:
        low, high = sample.pair_accuracy_interval
        lines.append(
            f"Pair accuracy on {common.counted(sample.clips, 'clip')} of the random sample: "
            f"{sample.pair_accuracy:.1%} ({low:.1%} to {high:.1%})."
        )
    return lines


def study(
    work: common.Work,
    summary_only: Annotated[
        bool, typer.Option("--summary", help="Sum up the answers so far, and serve nothing.")
    ] = False,
    port: Port = 0,
    name: common.Name = "main",
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Serve a local page on which people judge pairs of views, and sum up their answers."""
    ready, settings = _announcing("study", as_json), common.settings_of(config, assignments)
    result = langview.study(work, name=name, summary=summary_only, port=port, ready=ready, **settings)
    common.finish(result, study_summary(result), as_json=as_json)


def study_summary(result: "StudyResult") -> list[str]:
    if not result.comparisons:
        return ["Nobody has answered yet."]
    names_seeds = len({each.seed for each in result.comparisons}) > 1
    table = [["", "win", "loss", "tie", "p", "agreement", "alpha", "pairs", "judges", "same view"]]
    table += [
        [
            f"{each.method} vs {each.against}{f' (seed {each.seed})' if names_seeds else ''}",
            *(f"{share:.1%}" for share in (each.win, each.loss, each.tie)),
            "<0.001" if each.p < 0.001 else f"{each.p:.3f}",
            "-" if each.agreement is None else f"{each.agreement:.1%}",
            "-" if each.alpha is None else f"{each.alpha:.2f}",
            f"{each.pairs:,}",
            f"{each.judges:,}",
            f"{each.same_view:.1%}",
        ]
        for each in result.comparisons
    ]
    lines = common.table(table)
    return [*lines, "p is a sign test over pairs. Clips in which both methods choose the same view are never shown."]
