"""Scoring the steps of many videos, and the uniform baselines.

Each video is scored by itself against its best reference. A figure is the mean over videos, in percent.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from langview.errors import InputError, RunError
from langview.io import Location
from langview.metrics import soda
from langview.metrics.segments import References, Segments, iou, lengths
from langview.metrics.soda import Overlap, Rates
from langview.models.steps.formats import Videos, read_predictions, read_references, read_truth, spelt_as_in
from langview.runtime.progress import log

_MOST_PAIRS_UNASKED = 50_000
_MOST_PARTS = 100_000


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
class StepsScoreResult(Figures):
    """The figures are percentages, and means over videos."""

    soda_c: Soda | None
    videos: int
    """Those that were scored."""
    missing: int
    """Videos that have true steps and are not in the predictions. They score 0, unless they are skipped."""
    unknown: int
    """Videos that are only in the predictions."""
    empty_videos: int
    """Videos whose list of predictions is empty. They score 0."""
    predictions: int
    empty: int
    reversed: int
    overlong: int
    """These three count predictions: of no length, ending before they start, and reaching outside the video."""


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


class StepScores:
    """A file of predictions, scored video by video against the true steps."""

    def __init__(
        self,
        source: Location,
        truth: Sequence[Location],
        split: str | None,
        listed: Location | None,
        skip_missing: bool,
    ) -> None:
        every, given = read_references(truth, split, listed), read_predictions(source)
        # A file that spells a video both ways means two videos.
        spelt = {name: spelt_as_in(given, name) for name in every}
        found = {name: given[own] for name, own in spelt.items() if own in given and (own == name or own not in every)}
        if skip_missing and not found:
            example = next(iter(every))
            raise InputError(f"{source}: none of its videos has true steps in {truth[0]}, such as {example!r}.")
        self._found, self._missing, self._unknown = found, len(every) - len(found), len(given) - len(found)
        self.references = {name: every[name] for name in found} if skip_missing else every
        self.predicted = {name: found.get(name, Segments.of([])) for name in self.references}
        self._scores = {name: score_video(own, self.predicted[name]) for name, own in self.references.items()}

    def alignment(self, video: str | None) -> tuple[str, Segments, Segments]:
        """Give the name, the best reference and the predictions of a video, by default the first that has any."""
        name = next(iter(self._found or self._scores)) if video is None else spelt_as_in(self._scores, video)
        if name not in self._scores:
            example = next(iter(self._scores))
            raise InputError(f"{video!r} is not among the videos that are scored, such as {example!r}.")
        return name, self._scores[name].truth, self.predicted[name]

    def by_video(self, soda_c: Sequence[Rates] | None) -> pa.Table:
        rows = []
        for at, (name, score) in enumerate(self._scores.items()):
            shares = {f"soda_d_{key}": value for key, value in score.soda_d._asdict().items()}
            shares |= {f"soda_c_{key}": value for key, value in soda_c[at]._asdict().items()} if soda_c else {}
            shares |= score.overlap._asdict()
            counts = {"video": name, "true_steps": len(score.truth), "predictions": len(self.predicted[name])}
            rows.append(counts | {key: 100 * share for key, share in shares.items()})
        return pa.Table.from_pylist(rows)

    def result(self, soda_c: Sequence[Rates] | None) -> StepsScoreResult:
        malformed = Counter[str]()
        for name, steps in self._found.items():
            malformed.update(_malformed(self.references[name], steps))
        return StepsScoreResult(
            **vars(figures(list(self._scores.values()))),
            soda_c=Soda.mean_of(soda_c) if soda_c else None,
            videos=len(self._scores),
            missing=self._missing,
            unknown=self._unknown,
            empty_videos=sum(not steps for steps in self._found.values()),
            predictions=sum(map(len, self._found.values())),
            empty=malformed["empty"],
            reversed=malformed["reversed"],
            overlong=malformed["overlong"],
        )


def _malformed(references: Sequence[Segments], predicted: Segments) -> dict[str, int]:
    """Count the predictions that are scored as they stand, though no step could be so."""
    starts, ends = predicted.spans.T
    duration = max((truth.duration for truth in references if truth.duration), default=np.inf)
    found = {"empty": ends == starts, "reversed": ends < starts, "overlong": (ends > duration) | (starts < 0)}
    return {name: int(marks.sum()) for name, marks in found.items()}


def soda_c_rates(references: References, predicted: Mapping[str, Segments], insist: bool) -> list[Rates] | None:
    """Give each video's SODA-C. Unless told to insist, give none where it cannot be had in about a minute."""
    sides = predicted.values(), [truth for truths in references.values() for truth in truths]
    if not all(any(any(steps.sentences) for steps in side) for side in sides):
        if insist:
            raise InputError("SODA-C needs sentences, in both the predictions and the true steps.")
        return None
    pairs = soda.sentence_pairs(references, predicted)
    if len(pairs) > _MOST_PAIRS_UNASKED and not insist:
        log.warning(
            "SODA-C is left out, since it would compare %s pairs of sentences. Add --soda-c.", f"{len(pairs):,}"
        )
        return None
    try:
        return soda.soda_c(references, predicted, soda.meteor_of(pairs))
    except RunError as error:
        if insist:
            raise
        log.warning("SODA-C is left out: %s", error)
        return None


class Means(NamedTuple):
    """How many steps a video has, and how long each lasts."""

    steps: int
    seconds: float


BASELINES: dict[str, Callable[[Segments, float, Means], int]] = {
    "mean_count": lambda truth, duration, means: means.steps,
    "mean_length": lambda truth, duration, means: math.ceil(duration / means.seconds),
    "true_count": lambda truth, duration, means: len(truth),
}
"""Each cuts a video into equal parts. They differ only in how many."""


def training_means(truth: Location, train: Location | None, count: int | None, seconds: float | None) -> Means:
    """Fill in what is not given, rounded as the poster has it: 8 steps of 19.6 s on YouCook2."""
    if count is not None and not 1 <= count <= _MOST_PARTS:
        raise InputError(f"the count is {count}, and must be between 1 and {_MOST_PARTS:,}.")
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"a part is to last {seconds} s, and must last more than 0.")
    if count and seconds:
        return Means(count, seconds)
    videos = [steps for steps in (read_truth(train, "train") if train else read_truth(truth)).values() if steps]
    if train is None:
        if not (training := [steps for steps in videos if steps.split == "train"]):
            log.warning("The means are those of %s itself. Give the training steps with --train.", truth)
        videos = training or videos
    length = float(np.concatenate([lengths(steps.spans) for steps in videos]).mean())
    return Means(count or round(fmean(map(len, videos))), seconds or max(0.1, round(length, 1)))


def uniform_steps(baseline: str, references: References, means: Means, truth: Location) -> Videos:
    predicted = {}
    for name, own in references.items():
        if not (duration := next((each.duration for each in own if each.duration), None)):
            raise InputError(f"{truth}: a baseline needs each video's duration, and {name!r} has none.")
        if duration / means.seconds > _MOST_PARTS:
            raise InputError(f"parts of {means.seconds:g} s would cut {name!r} into more than {_MOST_PARTS:,}.")
        edges = np.linspace(0, math.ceil(duration), BASELINES[baseline](own[0], duration, means) + 1)
        predicted[name] = Segments.of(np.column_stack([edges[:-1], edges[1:]]))
    return predicted
