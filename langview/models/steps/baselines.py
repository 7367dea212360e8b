"""The uniform baselines: equal parts of each video. They differ only in how many."""

import math
import statistics
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from langview.models.steps.segments import Segments, lengths


class Means(NamedTuple):
    """Of the training videos, rounded as the poster has them: 8 steps of 19.6 s on YouCook2."""

    steps: int
    seconds: float


def means_of(videos: Iterable[Segments]) -> Means:
    videos = [steps for steps in videos if len(steps)]
    seconds = float(np.concatenate([lengths(steps.spans) for steps in videos]).mean())
    return Means(round(statistics.fmean(map(len, videos))), max(0.1, round(seconds, 1)))


BASELINES: dict[str, Callable[[Segments, float, Means], int]] = {
    "mean_count": lambda truth, duration, means: means.steps,
    "mean_length": lambda truth, duration, means: math.ceil(duration / means.seconds),
    "true_count": lambda truth, duration, means: len(truth),
}


def uniform(duration: float, count: int) -> Segments:
    edges = np.linspace(0, math.ceil(duration), count + 1)
    return Segments.of(np.column_stack([edges[:-1], edges[1:]]))
