"""SODA-C: SODA's table on IoU x METEOR. Only pairs that overlap are put to METEOR, and all in one call."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

import numpy as np

from langview.metrics.meteor15 import meteor15
from langview.metrics.ptb import ptb_tokenize
from langview.models.steps.metrics import Rates, soda_rates
from langview.models.steps.scoring import References
from langview.models.steps.segments import Floats, Segments, iou

Pair: TypeAlias = tuple[str, str]
"""A true sentence and a predicted one."""

_NOT_ASCII = re.compile(r"[^\x00-\x7f]")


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
