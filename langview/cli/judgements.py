"""The commands that take people's word on the labels: `correct` and `compare`."""

import shlex
from typing import TYPE_CHECKING, Annotated

import typer

import langview
from langview.cli import common
from langview.cli.common import counted

if TYPE_CHECKING:
    from langview.api.judgements import CompareResult
    from langview.workspace.corrections import CorrectionStatus

_UNUSED_SHOWN = 10


def correct(
    work: common.Work,
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="Rows of take, start, end, best, or clip_id, best; or edited `labels`."),
    ],
    withdraw: Annotated[
        bool, typer.Option("--withdraw", help="Take back the corrections of the file's clips.")
    ] = False,
    name: Annotated[
        str, typer.Option("--name", help="The run that an export came from, where it lacks model_best.")
    ] = "main",
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Store corrections, which override the labels of every run."""
    result = langview.correct(work, file, withdraw=withdraw, name=name, **common.settings_of(config, assignments))
    done = [f"Corrected {counted(result.corrected, 'clip')}."] * (not withdraw)
    done += [f"Withdrew {counted(result.withdrawn, 'correction')}."] * bool(withdraw or result.withdrawn)
    done += [f"{counted(result.unchanged, 'row')} changed nothing."] * bool(result.unchanged)
    lines = [" ".join(done), *corrections_summary(result.corrections)]
    if result.corrected or result.withdrawn:
        lines.append(f"Exports follow at once. Run `langview train {shlex.quote(work)}` and `cut` again to use them.")
    common.finish(result, lines, as_json=as_json)


def corrections_summary(status: "CorrectionStatus") -> list[str]:
    if not status.unused:
        return [f"Corrections: {status.in_use:,} in use"] * bool(status.in_use)
    more = len(status.unused) - _UNUSED_SHOWN
    return [
        f"Corrections: {status.in_use:,} in use, {len(status.unused):,} kept but not in use",
        *(f"  {clip}: {why}" for clip, why in list(status.unused.items())[:_UNUSED_SHOWN]),
        *[f"  and {more:,} more, which `langview export WORK corrections` lists"] * (more > 0),
    ]


def compare(
    work: common.Work,
    judgements: Annotated[
        str | None,
        typer.Option(
            "--judgements", metavar="FILE", help="Rows of take, start, end, good, poor. Otherwise the workspace's own."
        ),
    ] = None,
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the clips in which the runs differ.")
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option("--only", metavar="RUN", help="Only this run, or a method such as labels:main. Repeatable."),
    ] = None,
    takes: common.Takes = None,
    split: Annotated[
        str | None, typer.Option("--split", metavar="train|val|test", help="Only the judgements in this split.")
    ] = None,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Measure the runs against people's judgements, and against each other."""
    settings = common.settings_of(config, assignments)
    result = langview.compare(
        work, judgements, out=output, only=only or (), takes=takes, split=split, overwrite=overwrite, **settings
    )
    parts = [_accuracy(result), _by_source(result), _agreement(result)]
    parts.append([f"Wrote the {counted(result.differ, 'clip')} in which they differ to {output}"] * bool(output))
    common.finish(result, [line for part in parts if part for line in ("", *part)][1:], as_json=as_json)


def _accuracy(result: "CompareResult") -> list[str]:
    from langview.evaluation.methods import DATASET_BEST, DATASET_BEST_NOTE

    if not result.methods:
        return ["No clip is judged. Give --judgements FILE, or judge a sample in `langview review`."]
    sources = ", ".join(f"{source} {count:,}" for source, count in result.judgements.items())
    rows = [
        [
            name,
            _share(each.pair_accuracy, each.pair_accuracy_interval),
            _share(each.poor_first, each.poor_first_interval),
            f"{each.clips:,}",
            f"{each.takes:,}",
        ]
        for name, each in result.methods.items()
    ]
    lines = [
        f"Against {counted(sum(result.judgements.values()), 'judgement')} ({sources}), with 95% intervals over takes:",
        *common.table([["", "pair accuracy", "poor first", "clips", "takes"], *rows]),
    ]
    lines += [f"{DATASET_BEST}: {DATASET_BEST_NOTE}."] * (DATASET_BEST in result.methods)
    if len({each.clips for name, each in result.methods.items() if not name.startswith("view:")}) > 1:
        lines.append("The rows rest on different clips. --takes and --split narrow them.")
    if result.in_train_split and any(name.startswith("selector:") for name in result.methods):
        lines.append(f"{result.in_train_split:,} are in the train split. --split leaves out what a selector has seen.")
    return lines


def _by_source(result: "CompareResult") -> list[str]:
    if len(result.by_source) < 2:
        return []
    sources = result.by_source.values()
    rows = [
        [name, *(f"{of[name].pair_accuracy:.1%} of {of[name].clips:,}" if name in of else "-" for of in sources)]
        for name in dict.fromkeys([*result.methods, *(name for of in sources for name in of)])
        if not name.startswith("view:")  # most cameras are in one source only
    ]
    return ["Pair accuracy and clips, by source:", *common.table([["", *result.by_source], *rows])]


def _agreement(result: "CompareResult") -> list[str]:
    rows = [
        [f"{each.one} and {each.other}", _share(each.share, each.interval), f"{each.clips:,}", f"{each.differ:,}"]
        for each in result.agreement
    ]
    return common.table([["", "agree", "clips", "differ"], *rows]) if rows else []


def _share(share: float, interval: tuple[float, float]) -> str:
    return f"{share:.1%} " + f"({100 * interval[0]:.0f}-{100 * interval[1]:.0f})".ljust(8)
