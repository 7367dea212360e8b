"""Steps with no step model: equal parts, or change points where the features plainly have some."""

import itertools
import math

import numpy as np

from langview.config.steps import StepsSettings
from langview.metrics.segments import Floats
from langview.models.steps import pooling

# Longer videos have more steps, and longer ones. This is the median of seconds / steps² in YouCook2's training videos.
SECONDS_PER_SQUARED_STEP = 5.0


def untrained_spans(features: pooling.Features, duration: float, settings: StepsSettings) -> Floats:
    if settings.method == "equal":
        return equal_parts(duration, usual_count(duration))
    if len(features) > settings.max_windows:
        features = pooling.resample(features, pooling.evenly(settings.max_windows))
    shortest = max(1, math.ceil(settings.min_seconds / duration * len(features) - 1e-6))
    exact = features.astype(np.float64)
    edges = pooling.change_points(exact, settings.penalty, shortest)
    if settings.method == "auto" and not are_plateaus(exact, edges):
        return equal_parts(duration, usual_count(duration))
    return np.asarray(np.array(pooling.without_pauses(exact, edges)) / len(features) * duration)


def usual_count(duration: float, seconds: float = SECONDS_PER_SQUARED_STEP) -> int:
    return math.ceil(math.sqrt(duration / seconds))


def equal_parts(duration: float, count: int) -> Floats:
    edges = pooling.evenly(count) * duration
    return np.column_stack([edges[:-1], edges[1:]])


def are_plateaus(features: Floats, edges: list[int]) -> bool:
    """Say whether the parts explain most of the variance, and leave noise rather than drift.

    Least squares cuts a slow drift too, at places that mean nothing. What it leaves then resembles its neighbour.
    """
    parts = (features[first:stop] for first, stop in itertools.pairwise(edges))
    rest = np.concatenate([part - part.mean(0) for part in parts])
    left, whole = np.square(rest).sum(), np.square(features - features.mean(0)).sum()
    return bool(left < whole / 2 and (rest[1:] * rest[:-1]).sum() <= left / 2)
