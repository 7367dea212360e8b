"""Scoring many videos: each by itself against its best reference, and then the mean over videos, in percent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self, TypeAlias

import numpy as np

from langview.models.steps import metrics
from langview.models.steps.metrics import Overlap, Rates
from langview.models.steps.segments import Segments, iou

References: TypeAlias = Mapping[str, Sequence[Segments]]
"""For each video, its true steps by each annotator who gave any."""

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
    rates = [metrics.soda_rates(iou(truth.spans, predicted.spans)) for truth in references]
    best = max(range(len(rates)), key=lambda at: rates[at].f1)
    overlaps = [metrics.overlap(truth.spans, predicted.spans) for truth in references]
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
