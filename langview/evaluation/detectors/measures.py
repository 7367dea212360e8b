"""What each detector baseline makes of one frame's detections. Places are shares of the frame's width and height."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

BORDER = 0.0625
"""The paper's: a pixel within this share of the frame's size from an edge is near the border."""
_HANDS = 2
_WRISTS = [9, 10]
_HAND_REACH = 0.03
_BARELY_FOUND = 0.1


@dataclass(frozen=True)
class Boxes:
    corners: Array
    """Boxes x (left, top, right, bottom)."""
    confidence: Array

    @classmethod
    def none(cls) -> "Boxes":
        return cls(np.zeros((0, 4)), np.zeros(0))

    @classmethod
    def joined(cls, parts: list["Boxes"]) -> "Boxes":
        return cls(np.vstack([part.corners for part in parts]), np.hstack([part.confidence for part in parts]))

    def __len__(self) -> int:
        return len(self.confidence)

    def surest(self, count: int) -> "Boxes":
        order = np.argsort(-self.confidence, kind="stable")[:count]
        return Boxes(self.corners[order], self.confidence[order])


def hand_object(hands: Boxes, things: Boxes) -> float:
    """Average the confidence in two hands and in a thing that each touches. What is not found counts 0."""
    hands = hands.surest(_HANDS)
    held = (_touches(hands, things) * things.confidence).max(axis=1, initial=0.0)
    return float(hands.confidence.sum() + held.sum()) / (2 * _HANDS)


def with_wrists(hands: Boxes, people: Array) -> Boxes:
    """Add a barely found hand at each visible wrist that has none. A box detector misses hands that are far off."""
    for wrist in people[:, _WRISTS][_in_sight(people)[:, _WRISTS]]:
        one = Boxes(np.array([[*wrist - _HAND_REACH, *wrist + _HAND_REACH]]), np.array([_BARELY_FOUND]))
        if not _touches(one, hands).any():
            hands = Boxes.joined([hands, one])
    return hands


def joint_count(people: Array) -> float:
    """Count the visible joints of the person who shows most. `people` is people x joints x 2, NaN where hidden."""
    return float(_in_sight(people).sum(axis=1).max(initial=0))


def body_area(people: Array) -> float:
    """Give the largest share of the frame that a box round one person's visible joints takes."""
    bodies = (joints[seen] for joints, seen in zip(people, _in_sight(people), strict=True) if seen.any())
    return max((float(np.ptp(joints, axis=0).prod()) for joints in bodies), default=0.0)


def foreground(mask: NDArray[np.bool_]) -> tuple[float, float]:
    """Give the share of the frame that is foreground, and the share that is foreground near the border."""
    rows, columns = (round(side * BORDER) for side in mask.shape)
    inside = mask[rows : mask.shape[0] - rows, columns : mask.shape[1] - columns]
    return float(mask.mean()), float(mask.sum() - inside.sum()) / mask.size


def _touches(first: Boxes, second: Boxes) -> NDArray[np.bool_]:
    ours, theirs = first.corners[:, None], second.corners[None]
    return np.asarray((np.minimum(ours, theirs)[..., 2:] >= np.maximum(ours, theirs)[..., :2]).all(axis=-1))


def _in_sight(people: Array) -> NDArray[np.bool_]:
    """A pose model also guesses at joints beyond the frame."""
    return np.asarray(((people >= 0) & (people <= 1)).all(axis=-1))
