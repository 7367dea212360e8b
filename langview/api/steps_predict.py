"""`langview.steps_predict`."""

from dataclasses import dataclass

from langview.config import ConfigLike, Overrides
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.models.steps import formats
from langview.models.steps.formats import Results, VideoFilter, split_named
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
            Where it holds no step model, the steps lie between change points, and a captioner summarises them.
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
