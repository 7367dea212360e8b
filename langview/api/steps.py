"""`langview.steps_predict`, `langview.steps_score` and `langview.steps_baseline`."""

from collections.abc import Sequence
from dataclasses import dataclass

from langview.config import ConfigLike, Overrides
from langview.errors import InputError
from langview.evaluation import steps
from langview.evaluation.alignment import PICTURE_ENDINGS, alignment_picture
from langview.evaluation.steps import Figures, StepScores, StepsScoreResult, soda_c_rates
from langview.io import Location, PathLike, provenance
from langview.models.steps import formats
from langview.models.steps.formats import Results, VideoFilter, locations, read_references, split_named
from langview.models.steps.predicting import Predictor, check_source
from langview.records import Problem
from langview.workspace import Workspace
from langview.workspace.settings import settings_for_hardware, settings_for_run


@dataclass(frozen=True)
class StepsPredictResult:
    results: Results
    """By video, each step's `timestamp` and `sentence`, as in ActivityNet Captions."""
    trained: bool
    """Whether a step model found them."""
    set_aside: tuple[Problem, ...]
    path: str | None


def steps_predict(
    source: PathLike,
    out: "PathLike | None" = None,
    *,
    model: "PathLike | None" = None,
    annotations: "PathLike | None" = None,
    split: str | None = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> StepsPredictResult:
    """Find ordered steps, each with a summary.

    Args:
        source: `.npy` features or a folder of them, a video, a take's folder, or a workspace.
        out: A file to write: ActivityNet Captions' JSON, or a table.
        model: A workspace (by default `source`, if that is one), or the folder of a step model or of a selector.
            Where it holds no step model, the steps follow `steps.method`, and a captioner summarises them.
        annotations: For features, says which videos to take, and how long each lasts.
        split: Only this split of a workspace, or of `annotations`.
        name: The run whose model is used.
        takes: Only the videos whose names match this glob.
        limit: At most this many videos.
        overwrite: Replace a file that LangView did not write.
        config: A preset's name, a YAML file, a mapping, or settings.
        overrides: Settings by dotted name, applied last.

    Returns:
        The steps of each video, and the videos that were skipped.

    Raises:
        InputError: The source, the model or a setting is wrong, no video can be read, or `out` may not be replaced.
        RunError: A model could not be fetched or run.
    """
    place, listed = Location.of(source), None if annotations is None else Location.of(annotations)
    file = formats.target(out, formats.PREDICTION_ENDINGS, [place, listed], overwrite)
    if file is not None and file.parent == place and file.stem.casefold() == "steps":
        raise InputError(f"{file}: `import` reads that file as the true steps. Name another file to write.")
    chosen = VideoFilter(takes, limit, split_named(split))
    check_source(place, listed, chosen)
    is_workspace = Workspace.is_at(place)
    if is_workspace and model is None:
        settings = settings_for_run(Workspace.open(place).run(name), config, overrides, stage="steps")
    else:
        settings = settings_for_hardware(config, overrides)
    model = place if model is None and is_workspace else model
    if model is not None and Workspace.is_at(model):
        Workspace.open(model).existing_run(name)
    predictor = Predictor(settings, model, name)
    videos, problems = predictor.of_source(place, listed, chosen)
    results = formats.as_results(videos)
    if file is not None:
        formats.write_predictions(file, results)
    return StepsPredictResult(results, predictor.card is not None, tuple(problems), file.uri if file else None)


def steps_score(
    predictions: PathLike,
    truth: "PathLike | Sequence[PathLike]",
    *,
    skip_missing: bool = False,
    soda_c: bool | None = None,
    split: str | None = None,
    videos: "PathLike | None" = None,
    per_video: "PathLike | None" = None,
    plot: "PathLike | None" = None,
    video: str | None = None,
    overwrite: bool = False,
) -> StepsScoreResult:
    """Score predicted steps against true steps.

    Args:
        predictions: A file of steps: ActivityNet Captions' JSON, YouCook2's, or a table.
        truth: One or more files of true steps, or a workspace.
        skip_missing: Leave out the videos that have no predictions, which otherwise score 0.
        soda_c: Whether to give SODA-C, which needs Java. By default, where it can be had in about a minute.
        split: Only the videos of this split.
        videos: Only the videos that this file lists, one to a line.
        per_video: A table to write, with a row for each video.
        plot: A picture to write, of how the predictions of `video` align with its true steps.
        video: By default, the first.
        overwrite: Replace a file that LangView did not write.

    Returns:
        The means over videos in percent, and counts of what was missing or malformed.

    Raises:
        InputError: A file is wrong or may not be replaced, or there is no video to score.
        RunError: `soda_c` is true, and Java is missing or fails.
    """
    source, files, listed = Location.of(predictions), locations(truth), None if videos is None else Location.of(videos)
    table = formats.target(per_video, formats.TABLE_ENDINGS, [source, *files, listed], overwrite)
    picture = formats.target(plot, PICTURE_ENDINGS, [], overwrite)
    if video is not None and picture is None:
        raise InputError("--video chooses the video of --plot, so give both.")
    scores = StepScores(source, files, split, listed, skip_missing)
    if picture is not None:
        provenance.write_bytes(picture, alignment_picture(*scores.alignment(video), picture.suffix))
    by_captions = None if soda_c is False else soda_c_rates(scores.references, scores.predicted, insist=bool(soda_c))
    if table is not None:
        formats.write_table(table, scores.by_video(by_captions))
    return scores.result(by_captions)


@dataclass(frozen=True)
class StepsBaselineResult:
    baselines: dict[str, Figures]
    """For `mean_count`, `mean_length` and `true_count`, in percent."""
    count: int
    seconds: float
    """The mean number of steps and their mean length, as used."""
    videos: int


def steps_baseline(
    truth: "PathLike | Sequence[PathLike]",
    *,
    train: "PathLike | None" = None,
    count: int | None = None,
    seconds: float | None = None,
    split: str | None = None,
    videos: "PathLike | None" = None,
    out: "PathLike | None" = None,
    overwrite: bool = False,
) -> StepsBaselineResult:
    """Score the three ways of cutting each video into equal parts.

    Args:
        truth: One or more files of true steps, or a workspace.
        train: The steps that give the default `count` and `seconds`. Without it, the train split of `truth` does.
        count: The number of parts, for `mean_count`.
        seconds: The length of a part, for `mean_length`.
        split: Only the videos of this split.
        videos: Only the videos that this file lists, one to a line.
        out: A folder that gets each baseline's predictions.
        overwrite: Replace a file that LangView did not write.

    Returns:
        Each baseline's figures, and the count and length that were used.

    Raises:
        InputError: A file or a number is wrong, a video has no duration, or a file may not be replaced.
    """
    files = locations(truth)
    training, listed = (None if path is None else Location.of(path) for path in (train, videos))
    paths = {} if out is None else {name: Location.of(out) / f"{name}.json" for name in steps.BASELINES}
    inputs = [*files, training, listed]
    targets = {name: formats.target(path, [".json"], inputs, overwrite) for name, path in paths.items()}
    references = read_references(files, split, listed)
    means, figures = steps.training_means(files[0], training, count, seconds), {}
    for baseline in steps.BASELINES:
        predicted = steps.uniform_steps(baseline, references, means, files[0])
        figures[baseline] = steps.figures([steps.score_video(references[name], predicted[name]) for name in references])
        if target := targets.get(baseline):
            formats.write_predictions(target, formats.as_results(predicted))
    return StepsBaselineResult(figures, means.steps, means.seconds, len(references))
