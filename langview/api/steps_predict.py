"""`langview.steps_predict`."""

from dataclasses import dataclass

from langview.api.export import existing_run
from langview.config import ConfigLike, Overrides
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.models.steps import formats, predicting
from langview.models.steps.formats import Results, VideoFilter, split_named
from langview.models.steps.predicting import Predictor
from langview.records import Problem
from langview.runtime.progress import log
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
    """Find ordered steps, each with a summary, in `.npy` features, a video, a take's folder or a workspace's takes.

    `model` is a workspace (by default `source`, if that is one), or the folder of a step model or of a selector.
    Where it holds no step model, the steps lie between change points, and a captioner summarises them.
    For a folder of features, `annotations` says which videos to take, and how long each lasts.
    Only with `overwrite` is a file replaced that LangView did not write.
    """
    place, listed = Location.of(source), None if annotations is None else Location.of(annotations)
    file = formats.target(out, formats.PREDICTION_ENDINGS, [place, listed], overwrite)
    if file is not None and file.parent == place and file.stem.casefold() == "steps":
        raise InputError(f"{file}: `import` reads that file as the true steps. Name another file to write.")
    choice = VideoFilter(takes, limit, split_named(split))
    is_workspace = Workspace.is_at(place)
    holds_features = not is_workspace and predicting.holds_features(place)
    if listed is not None and not holds_features:
        raise InputError(f"{place}: --annotations is for .npy features, and there are none here.")
    if split is not None and not is_workspace and listed is None:
        raise InputError("--split is for a workspace, or for features with --annotations.")

    if is_workspace and model is None:
        settings = settings_for_run(Workspace.open(place).run(name), config, overrides, stage="steps")
    else:
        settings = settings_for_hardware(config, overrides)
    model = place if model is None and is_workspace else model
    if model is not None and Workspace.is_at(model):
        existing_run(Workspace.open(model), name)
    predictor = Predictor(settings, model, name)
    if predictor.card is None:
        log.info("There is no step model, so the steps lie between change points.")
    if holds_features:
        videos, problems = predicting.of_features(predictor, place, listed, choice, settings)
    elif is_workspace:
        videos, problems = predicting.of_workspace(predictor, Workspace.open(place), choice, settings)
    else:
        videos, problems = predicting.of_footage(predictor, place, settings)
    if not videos:
        raise InputError(problems[0].reason)
    results = formats.as_results(videos)
    if file is not None:
        formats.write_predictions(file, results)
    return StepsPredictResult(results, predictor.card is not None, tuple(problems), file.uri if file else None)
