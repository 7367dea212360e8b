"""`langview.steps_baseline`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from langview.errors import InputError
from langview.evaluation import steps
from langview.evaluation.steps import BASELINES, Figures, Means, means_of, uniform
from langview.io import Location, PathLike
from langview.models.steps import formats
from langview.models.steps.formats import locations, read_references, read_truth
from langview.runtime.progress import log

_MOST_PARTS = 100_000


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

    `count` and `seconds` are by default the means over the steps in `train`, or else over the train split of `truth`.
    `split`, and the list in the file `videos`, choose the videos. The folder `out` gets each baseline's predictions.
    Only with `overwrite` is a file replaced that LangView did not write.
    """
    if count is not None and not 1 <= count <= _MOST_PARTS:
        raise InputError(f"the count is {count}, and must be between 1 and {_MOST_PARTS:,}.")
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"a part is to last {seconds} s, and must last more than 0.")
    files = locations(truth)
    inputs = [*files, *(Location.of(path) for path in (train, videos) if path is not None)]
    paths = {} if out is None else {name: Location.of(out) / f"{name}.json" for name in BASELINES}
    targets = {name: formats.target(path, [".json"], inputs, overwrite) for name, path in paths.items()}
    references = read_references(files, split, None if videos is None else Location.of(videos))
    if count is None or seconds is None:
        found = _means(files[0], None if train is None else Location.of(train))
        count, seconds = count or found.steps, seconds or found.seconds

    durations = {name: next((each.duration for each in own if each.duration), 0.0) for name, own in references.items()}
    for name, duration in durations.items():
        if not duration:
            raise InputError(f"{files[0]}: a baseline needs each video's duration, and {name!r} has none.")
        if duration / seconds > _MOST_PARTS:
            raise InputError(f"parts of {seconds:g} s would cut {name!r} into more than {_MOST_PARTS:,}.")
    figures = {}
    for baseline, parts in BASELINES.items():
        predicted = {
            name: uniform(duration, parts(references[name][0], duration, Means(count, seconds)))
            for name, duration in durations.items()
        }
        figures[baseline] = steps.figures([steps.score_video(references[name], predicted[name]) for name in references])
        if target := targets.get(baseline):
            formats.write_predictions(target, formats.as_results(predicted))
    return StepsBaselineResult(figures, count, seconds, len(references))


def _means(truth: Location, train: Location | None) -> Means:
    if train is not None:
        return means_of(read_truth(train, "train").values())
    videos = read_truth(truth).values()
    if training := [steps for steps in videos if steps and steps.split == "train"]:
        return means_of(training)
    log.warning("The means are those of %s itself. Give the training steps with --train.", truth)
    return means_of(videos)
