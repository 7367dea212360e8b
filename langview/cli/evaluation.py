"""The commands that measure quality: `evaluate`, `score` and `study`."""

import signal
import sys
from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common

if TYPE_CHECKING:
    from langview.api.study import StudyResult


def evaluate(
    work: Annotated[str | None, typer.Argument(metavar="WORK", help="The workspace, unless --scores is given.")] = None,
    scores: Annotated[
        str | None, typer.Option("--scores", metavar="FILE", help="Compare by these scores, and load no model.")
    ] = None,
    format: Annotated[str | None, typer.Option(metavar="text|json|csv|latex", help="Text unless given.")] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Also write the table here.")
    ] = None,
    name: Annotated[str, typer.Option("--name", help="The run that is tested against all other rows.")] = "main",
    takes: common.Takes = None,
    limit: common.Limit = None,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Compare the runs with every baseline, in one table."""
    from langview.evaluation.formats import FORMATS, as_text

    format = format and format.lower()
    if as_json and output is None and format not in (None, "json"):
        raise langview.InputError(f"--json and --format {format} both want standard output. Add --output FILE.")
    settings = common.settings_of(config, assignments)
    table = langview.evaluate(
        work,
        scores=scores,
        out=output,
        format=format,
        name=name,
        takes=takes,
        limit=limit,
        overwrite=overwrite,
        **settings,
    )
    failed = strict and table.problems > 0
    if output is None and format in ("json", "csv", "latex"):
        with common.printing():
            sys.stdout.write(FORMATS[format](table))
        raise typer.Exit(int(failed))
    lines = as_text(table) + common.set_aside(table.problems, work or "") + [f"Wrote {output}"] * bool(output)
    common.finish(table, lines, as_json=as_json, failed=failed)


def score(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="CSV, JSON Lines or Parquet, with the columns caption and references.")
    ],
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Measure captions against their references."""
    result = langview.score(file, **common.settings_of(config, assignments))
    lines = [f"{title:<20}{getattr(result, name):.4f}" for name, title in result.titles.items()]
    common.finish(result, [f"{common.counted(result.captions, 'caption')}.", *lines], as_json=as_json)


def study(
    work: common.Work,
    summary_only: Annotated[
        bool, typer.Option("--summary", help="Sum up the answers so far, and serve nothing.")
    ] = False,
    port: Annotated[
        int, typer.Option(min=0, max=65535, metavar="N", help="Any free one unless given.", show_default=False)
    ] = 0,
    name: common.Name = "main",
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Serve a local page on which people judge pairs of views, and sum up their answers."""

    def ready(url: str) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):  # from here on, stopping is how the command ends well
            signal.signal(number, signal.default_int_handler)
        print(f"The study is at {url} (Ctrl-C ends it).", file=sys.stderr if as_json else sys.stdout, flush=True)

    settings = common.settings_of(config, assignments)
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
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    lines = ["  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in table]
    return [*lines, "p is a sign test over pairs. Clips in which both methods choose the same view are never shown."]
