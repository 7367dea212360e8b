"""`langview.steps_baseline`."""

from collections.abc import Sequence
from dataclasses import dataclass

from langview.evaluation import steps
from langview.evaluation.steps import Figures
from langview.io import Location, PathLike
from langview.models.steps import formats
from langview.models.steps.formats import locations, read_references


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
