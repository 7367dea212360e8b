"""`langview steps`: score, baseline, train, sweep and predict."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

import langview
from langview.cli import common
from langview.cli.common import counted
from langview.cli.training import DryRun, sweep_summary
from langview.runtime.progress import log

if TYPE_CHECKING:
    from langview.evaluation.steps import Figures, StepsScoreResult
    from langview.records import Problem

Truth = Annotated[
    list[str], typer.Argument(metavar="TRUTH...", help="The true steps: a file from each annotator, or a workspace.")
]
Split = Annotated[str | None, typer.Option("--split", metavar="SPLIT", help="Only the videos of train, val or test.")]
Videos = Annotated[str | None, typer.Option("--videos", metavar="FILE", help="Only these videos, one to a line.")]
Limit = Annotated[int | None, typer.Option("--limit", metavar="N", min=1, help="Only the first N videos.")]
Features = Annotated[
    str | None, typer.Option("--features", metavar="FOLDER", help="Learn from .npy files, and not from WORK's takes.")
]
Annotations = Annotated[str | None, typer.Option("--annotations", metavar="FILE", help="The steps of those videos.")]
Validation = Annotated[
    str | None, typer.Option("--validation", metavar="FILE", help="The steps of the videos to validate on.")
]
_PROBLEMS_SHOWN = 5


def score(
    predictions: Annotated[str, typer.Argument(metavar="PREDICTIONS", help="The predicted steps.")],
    truth: Truth,
    skip_missing: Annotated[
        bool, typer.Option("--skip-missing", help="Leave out the videos with no predictions, which otherwise score 0.")
    ] = False,
    soda_c: Annotated[
        bool | None,
        typer.Option("--soda-c/--no-soda-c", help="Score the sentences too. By default, if there are any, and Java."),
    ] = None,
    split: Split = None,
    videos: Videos = None,
    per_video: Annotated[
        str | None, typer.Option("--per-video", metavar="FILE", help="Write a row per video: .csv, .jsonl or .parquet.")
    ] = None,
    plot: Annotated[
        str | None, typer.Option("--plot", metavar="FILE", help="Draw one video's alignment: .png, .svg or .pdf.")
    ] = None,
    video: Annotated[str | None, typer.Option("--video", metavar="NAME", help="The video to draw.")] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with status 1 if a video is missing, or a prediction is odd.")
    ] = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Score predicted steps by SODA-D, SODA-C and overlap."""
    common.check_settings(config, assignments)
    result = langview.steps_score(
        predictions,
        truth,
        skip_missing=skip_missing,
        soda_c=soda_c,
        split=split,
        videos=videos,
        per_video=per_video,
        plot=plot,
        video=video,
        overwrite=overwrite,
    )
    odd = result.missing + result.empty_videos + result.empty + result.reversed + result.overlong
    common.finish(result, score_lines(result, skip_missing), as_json=as_json, failed=strict and odd > 0)


def baseline(
    truth: Truth,
    train: Annotated[
        str | None, typer.Option("--train", metavar="FILE", help="The training steps, whose means the baselines use.")
    ] = None,
    count: Annotated[int | None, typer.Option("--count", metavar="N", help="In place of the mean count.")] = None,
    seconds: Annotated[
        float | None, typer.Option("--seconds", metavar="S", help="In place of the mean length.")
    ] = None,
    split: Split = None,
    videos: Videos = None,
    out: Annotated[str | None, typer.Option("--out", metavar="FOLDER", help="Write the predictions there.")] = None,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Score the three ways of cutting a video into equal parts."""
    common.check_settings(config, assignments)
    result = langview.steps_baseline(
        truth, train=train, count=count, seconds=seconds, split=split, videos=videos, out=out, overwrite=overwrite
    )
    titles = counted(result.count, "part"), f"Parts of {result.seconds:g} s", "The true count"
    lines = baseline_lines(dict(zip(titles, result.baselines.values(), strict=True)))
    common.finish(result, [*lines, f"In percent, over {counted(result.videos, 'video')}."], as_json=as_json)


def train(
    work: common.Work,
    features: Features = None,
    annotations: Annotations = None,
    validation: Validation = None,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: Limit = None,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Fit a step model to a workspace's takes, or to feature files."""
    files = {"features": features, "annotations": annotations, "validation": validation}
    options: dict[str, Any] = files | common.settings_of(config, assignments)
    result = langview.steps_train(work, name=name, takes=takes, limit=limit, overwrite=overwrite, **options)
    done = "Trained" if result.trained else "Up to date: trained"
    lines = [
        f"{done} on {counted(result.train_videos, 'video')}; epoch {result.kept_epoch} of {result.epochs} is kept."
    ]
    if (f1 := result.measures.get("validation_soda_d")) is not None:
        lines.append(f"SODA-D F1 is {f1:.2f} on {counted(result.validation_videos, 'validation video')}.")
    lines += [*each_skipped(result.set_aside), f"Step model: {result.path}"]
    common.finish(result, lines, as_json=as_json, failed=strict and bool(result.set_aside))


def sweep(
    work: common.Work,
    features: Features = None,
    annotations: Annotations = None,
    validation: Validation = None,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: Limit = None,
    dry_run: DryRun = False,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Search the settings of the step model, and keep the best model."""
    files = {"features": features, "annotations": annotations, "validation": validation}
    options: dict[str, Any] = files | common.settings_of(config, assignments)
    result = langview.steps_sweep(
        work, name=name, takes=takes, limit=limit, overwrite=overwrite, dry_run=dry_run, **options
    )
    lines = sweep_summary(result, "videos", "Step model")
    common.finish(result, lines, as_json=as_json, failed=strict and result.problems + result.failed > 0)


def predict(
    source: Annotated[
        str, typer.Argument(metavar="SOURCE", help="A video, a take's folder, a workspace, or .npy features.")
    ],
    out: Annotated[
        str | None, typer.Argument(metavar="[OUT]", help="A file to write: .json, .csv, .jsonl or .parquet.")
    ] = None,
    model: Annotated[
        str | None, typer.Option("--model", metavar="WORK", help="A workspace, or a step model's or selector's folder.")
    ] = None,
    annotations: Annotated[
        str | None, typer.Option("--annotations", metavar="FILE", help="For features: which videos, and how long.")
    ] = None,
    split: Split = None,
    name: common.Name = "main",
    takes: common.Takes = None,
    limit: Limit = None,
    strict: common.Strict = False,
    overwrite: common.Overwrite = False,
    config: common.Config = None,
    assignments: common.Set = None,
    as_json: common.Json = False,
    verbose: common.Verbose = False,
) -> None:
    """Find ordered steps, each with a summary."""
    given = {"model": model, "annotations": annotations, "split": split, "overwrite": overwrite}
    options: dict[str, Any] = given | common.settings_of(config, assignments)
    result = langview.steps_predict(source, out, name=name, takes=takes, limit=limit, **options)
    lines = []
    for video, steps in result.results.items() if result.path is None or len(result.results) == 1 else []:
        lines += [
            video,
            *("{:9.2f} {:9.2f}  {}".format(*step["timestamp"], step["sentence"]).rstrip() for step in steps),
        ]
    if result.path is not None:
        found = counted(sum(map(len, result.results.values())), "step")
        lines.append(f"Wrote {found} of {counted(len(result.results), 'video')} to {result.path}")
    common.finish(
        result, lines + each_skipped(result.set_aside), as_json=as_json, failed=strict and bool(result.set_aside)
    )


def score_lines(result: "StepsScoreResult", skip_missing: bool) -> Iterator[str]:
    yield f"{'':9}{'precision':>10}{'recall':>8}{'F1':>8}"
    for title, rates in ("SODA-D", result.soda_d), ("SODA-C", result.soda_c):
        if rates is not None:
            yield f"{title:9}{rates.precision:10.2f}{rates.recall:8.2f}{rates.f1:8.2f}"
    yield f"{'Proposals':9}{result.proposal.precision:10.2f}{result.proposal.recall:8.2f}"
    yield (
        f"mIoU {result.miou:.2f}, Jaccard {result.jaccard:.2f}. "
        f"In percent, over {counted(result.videos, 'video')} with {counted(result.predictions, 'prediction')}."
    )
    fate = "left out" if skip_missing else "scored as 0 (--skip-missing leaves them out)"
    for count, noun, words in (
        (result.missing, "video", f"missing from the predictions: {fate}"),
        (result.empty_videos, "video", "with an empty list of predictions: scored as 0"),
        (result.unknown, "video", "in the predictions and not among the true ones: ignored"),
        (result.reversed, "prediction", "reversed: counted, and matched to nothing"),
        (result.empty, "prediction", "of no length: counted, and matched to nothing"),
        (result.overlong, "prediction", "reaching outside the video: scored uncut"),
    ):
        if count:
            yield f"{counted(count, noun)} {words}."


def baseline_lines(rows: Mapping[str, "Figures"]) -> Iterator[str]:
    width = max(map(len, rows))
    yield f"{'':{width}}  SODA-D precision  recall      F1    mIoU  Jaccard"
    for title, row in rows.items():
        rates = f"{row.soda_d.precision:18.2f}{row.soda_d.recall:8.2f}{row.soda_d.f1:8.2f}"
        yield f"{title:{width}}{rates}{row.miou:8.2f}{row.jaccard:9.2f}"


def each_skipped(problems: Sequence["Problem"]) -> list[str]:
    """Warn of the first few, and give the summary's line on them all."""
    for problem in problems[:_PROBLEMS_SHOWN]:
        log.warning(
            "%s", problem.reason if problem.view is None else f"{problem.take}, {problem.view}: {problem.reason}"
        )
    return [f"Set aside: {counted(len(problems), 'problem')}. --json lists them."] * bool(problems)
