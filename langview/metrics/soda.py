"""SODA (Fujita et al., 2020), and the overlap measures reported beside it, for one video and from 0 to 1.

SODA takes the best one-to-one matching that keeps both lists in order: by IoU for SODA-D, and by IoU x METEOR for
SODA-C. Each table is true steps x predictions, both in order of start.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from langview.metrics.java import ptb_tokenize
from langview.metrics.meteor import meteor15
from langview.metrics.segments import Floats, References, Segments, intersections, iou, lengths, ratio

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)
Pair: TypeAlias = tuple[str, str]
"""A true sentence and a predicted one."""

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


def soda_table(gains: Floats) -> Floats:
    """Fill S[i,j] = max(S[i-1,j], S[i,j-1], S[i-1,j-1] + gains[i,j]), below and right of a border of zeros.

    The move from the left is a running maximum along the row, so a row is one array operation.
    """
    best = np.zeros((gains.shape[0] + 1, gains.shape[1] + 1))
    for row, gain in enumerate(gains):
        np.maximum.accumulate(np.maximum(best[row, 1:], best[row, :-1] + gain), out=best[row + 1, 1:])
    return best


def matched_gain(gains: Floats) -> float:
    return float(soda_table(gains if gains.shape[0] <= gains.shape[1] else gains.T)[-1, -1])


def matched_pairs(gains: Floats) -> list[tuple[int, int]]:
    """Trace the best matching back, as rows and columns. A pair that gains nothing is left out."""
    best, found = soda_table(gains), []
    row, column = gains.shape
    while row and column:
        if best[row, column] == best[row, column - 1]:
            column -= 1
        elif best[row, column] == best[row - 1, column]:
            row -= 1
        else:
            row, column = row - 1, column - 1
            found.append((row, column))
    return found[::-1]


class Rates(NamedTuple):
    precision: float
    recall: float
    f1: float


class Overlap(NamedTuple):
    """The measures that match nothing one to one, and so reward a flood of predictions."""

    proposal_precision: float
    proposal_recall: float
    miou: float
    jaccard: float


def soda_rates(gains: Floats) -> Rates:
    """Give SODA-D from a table of IoU, or SODA-C from one of IoU x METEOR."""
    if not gains.size:
        return Rates(0.0, 0.0, 0.0)
    matched, (true, predicted) = matched_gain(gains), gains.shape
    return Rates(matched / predicted, matched / true, 2 * matched / (true + predicted))


def proposal_rates(ious: Floats, thresholds: tuple[float, ...] = THRESHOLDS) -> tuple[float, float]:
    """Give the shares of the predictions, and of the true steps, that have any IoU strictly above a threshold."""
    precision, recall = (float(np.greater.outer(ious.max(axis), thresholds).mean()) for axis in (0, 1))
    return precision, recall


def mean_best(overlaps: Floats) -> float:
    return float(overlaps.max(1).mean())


def overlap(true: Floats, predicted: Floats) -> Overlap:
    ious = iou(true, predicted)
    if not ious.size:
        return Overlap(0.0, 0.0, 0.0, 0.0)
    inside = ratio(intersections(true, predicted), lengths(predicted))
    return Overlap(*proposal_rates(ious), mean_best(ious), mean_best(inside))


def sentence_pairs(references: References, predictions: Mapping[str, Segments]) -> set[Pair]:
    return {
        pair
        for name, truths in references.items()
        for truth in truths
        for _, _, pair in _overlapping(truth, predictions[name], iou(truth.spans, predictions[name].spans))
    }


def meteor_of(pairs: set[Pair]) -> dict[Pair, float]:
    """As the reference scorer has it: all but ASCII is blanked, and the prediction stands as METEOR's reference."""
    ordered, texts = sorted(pairs), sorted({text for pair in pairs for text in pair})
    if not ordered:
        return {}
    tokens = dict(zip(texts, ptb_tokenize([_NOT_ASCII.sub(" ", text) for text in texts]), strict=True))
    scores = meteor15([tokens[true] for true, _ in ordered], [[tokens[predicted]] for _, predicted in ordered])
    return dict(zip(ordered, scores.each.tolist(), strict=True))


def soda_c(references: References, predictions: Mapping[str, Segments], meteor: Mapping[Pair, float]) -> list[Rates]:
    """Score each video against the reference that suits it best."""

    def rates(truth: Segments, predicted: Segments) -> Rates:
        ious = iou(truth.spans, predicted.spans)
        gains = np.zeros_like(ious)
        for row, column, pair in _overlapping(truth, predicted, ious):
            gains[row, column] = ious[row, column] * meteor[pair]
        return soda_rates(gains)

    return [
        max((rates(truth, predictions[name]) for truth in truths), key=lambda found: found.f1)
        for name, truths in references.items()
    ]


def _overlapping(truth: Segments, predicted: Segments, ious: Floats) -> Iterator[tuple[int, int, Pair]]:
    if any(predicted.sentences):
        for row, column in np.argwhere(ious).tolist():
            if all(pair := (truth.sentences[row], predicted.sentences[column])):
                yield row, column, pair
