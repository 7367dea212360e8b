"""The steps of one video as arrays, and how spans overlap."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from langview.records import Split, Step

Floats: TypeAlias = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Segments:
    """Sorted by start. A prediction's span may be empty or reversed, and then overlaps nothing."""

    spans: Floats
    """Steps x (start, end), in seconds."""
    sentences: tuple[str, ...]
    duration: float | None = None
    split: Split | None = None

    @classmethod
    def of(
        cls,
        spans: ArrayLike,
        sentences: Sequence[str] | None = None,
        duration: float | None = None,
        split: Split | None = None,
    ) -> Self:
        spans = np.asarray(spans, np.float64).reshape(-1, 2)
        order = np.argsort(spans[:, 0], kind="stable")
        texts = tuple(sentences[at] for at in order.tolist()) if sentences else ("",) * len(order)
        return cls(spans[order], texts, duration, split)

    @classmethod
    def of_steps(cls, steps: Iterable[Step], duration: float | None = None, split: Split | None = None) -> Self:
        steps = list(steps)
        return cls.of([(step.start, step.end) for step in steps], [step.text for step in steps], duration, split)

    def __len__(self) -> int:
        return len(self.spans)

    def steps(self) -> list[Step]:
        pairs = zip(self.spans.tolist(), self.sentences, strict=True)
        return [Step(start=start, end=end, text=text) for (start, end), text in pairs]


References: TypeAlias = Mapping[str, Sequence[Segments]]
"""For each video, its true steps by each annotator who gave any."""


def lengths(spans: Floats) -> Floats:
    return np.maximum(spans[:, 1] - spans[:, 0], 0)


def intersections(true: Floats, predicted: Floats) -> Floats:
    """Give true x predicted, in seconds."""
    shared: Floats = np.minimum.outer(true[:, 1], predicted[:, 1]) - np.maximum.outer(true[:, 0], predicted[:, 0])
    return np.maximum(shared, 0)


def iou(true: Floats, predicted: Floats) -> Floats:
    """Give true x predicted intersections over unions."""
    shared = intersections(true, predicted)
    return ratio(shared, np.add.outer(lengths(true), lengths(predicted)) - shared)


def ratio(parts: Floats, wholes: Floats) -> Floats:
    """Divide, taking a part of nothing as 0."""
    return np.divide(parts, wholes, out=np.zeros_like(parts), where=wholes > 0)
