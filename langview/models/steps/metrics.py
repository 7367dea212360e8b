"""The measures of one video, from 0 to 1. Each table is true steps x predictions, both in order of start."""

from typing import NamedTuple

import numpy as np

from langview.models.steps import soda
from langview.models.steps.segments import Floats, intersections, iou, lengths, ratio

THRESHOLDS = (0.3, 0.5, 0.7, 0.9)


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
    matched, (true, predicted) = soda.total(gains), gains.shape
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
