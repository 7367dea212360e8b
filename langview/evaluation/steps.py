"""Scoring the steps of many videos, and the uniform baselines.

Each video is scored by itself against its best reference. A figure is the mean over videos, in percent.
"""

import math
import statistics
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple, Self

import numpy as np

from langview.metrics import soda
from langview.metrics.segments import Segments, iou, lengths
from langview.metrics.soda import Overlap, Rates

NOTHING = Segments.of([])


@dataclass(frozen=True)
class Soda:
    precision: float
    recall: float
    f1: float

    @classmethod
    def mean_of(cls, videos: Sequence[Rates]) -> Self:
        return cls(*(100 * fmean(column) for column in zip(*videos, strict=True)))


@dataclass(frozen=True)
class Proposal:
    precision: float
    recall: float


@dataclass(frozen=True)
class Figures:
    soda_d: Soda
    proposal: Proposal
    miou: float
    jaccard: float


@dataclass(frozen=True)
class VideoScore:
    soda_d: Rates
    overlap: Overlap
    truth: Segments
    """The reference that SODA-D is against."""


def score_video(references: Sequence[Segments], predicted: Segments) -> VideoScore:
    rates = [soda.soda_rates(iou(truth.spans, predicted.spans)) for truth in references]
    best = max(range(len(rates)), key=lambda at: rates[at].f1)
    overlaps = [soda.overlap(truth.spans, predicted.spans) for truth in references]
    return VideoScore(rates[best], Overlap(*np.max(overlaps, axis=0).tolist()), references[best])


def figures(videos: Sequence[VideoScore]) -> Figures:
    precision, recall, miou, jaccard = (100 * np.mean([video.overlap for video in videos], axis=0)).tolist()
    return Figures(Soda.mean_of([video.soda_d for video in videos]), Proposal(precision, recall), miou, jaccard)


def oddities(references: Sequence[Segments], predicted: Segments) -> dict[str, int]:
    """Count the predictions that are scored as they stand, though no step could be so."""
    starts, ends = predicted.spans.T
    duration = max((truth.duration for truth in references if truth.duration), default=np.inf)
    found = {"empty": ends == starts, "reversed": ends < starts, "overlong": (ends > duration) | (starts < 0)}
    return {name: int(marks.sum()) for name, marks in found.items()}


def video_row(name: str, score: VideoScore, predicted: Segments, soda_c: Rates | None) -> dict[str, Any]:
    shares = {f"soda_d_{key}": value for key, value in score.soda_d._asdict().items()}
    shares |= {f"soda_c_{key}": value for key, value in soda_c._asdict().items()} if soda_c else {}
    shares |= score.overlap._asdict()
    counts = {"video": name, "true_steps": len(score.truth), "predictions": len(predicted)}
    return counts | {key: 100 * share for key, share in shares.items()}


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
