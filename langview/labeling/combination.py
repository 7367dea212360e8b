"""How one take's scores become labels, and the cascade: which views the costly sources need to see.

Scores are clips x sources x views, with NaN where there is none. A source is one scorer with one model.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from langview.labeling.consensus import ROUNDING, RULES, Marks, confidence, lead, top_views
from langview.scores import Scores, weighted_mean


def contenders(combined: Scores, margin: float) -> Marks:
    """Mark the views within `margin` of their clip's leader, in clips where two or more are.

    In a clip of which the cheap sources say nothing, every view is marked.

    Args:
        combined: Clips x views, by the cheap sources alone.
        margin: In the units of `combined`.
    """
    close = top_views(combined, margin)
    in_doubt = close.sum(axis=1, keepdims=True) > 1
    return np.asarray((close & in_doubt) | np.isnan(combined).all(axis=1, keepdims=True))


class Decision(NamedTuple):
    best: Marks
    confidence: NDArray[np.float64]
    weighted: Scores | None
    """None where one scorer's sources were merged by their ranks, or clip by clip."""


@dataclass(frozen=True)
class Source:
    scorer: str = ""
    weight: float = 1.0
    unit: float | None = None
    """How far a score usually lies from its clip's mean."""
    is_costly: bool = False


@dataclass(frozen=True)
class Combination:
    sources: Sequence[Source]
    rule: str = "weighted"
    """`weighted`, or one of `consensus.RULES`."""
    margin: float | None = None
    """That of the cascade, which needs a cheap source. With none, every source sees every view."""

    def cheap_mean(self, scores: Scores) -> Scores:
        """Give clips x views: what the cheap sources make of each view."""
        cheap = [index for index, source in enumerate(self.sources) if not source.is_costly]
        return _weighted(scores[:, cheap], [self.sources[index] for index in cheap])

    def asked(self, scores: Scores) -> Marks:
        """Mark the scores that count. Only those of the cheap sources are looked at."""
        marks = np.ones(scores.shape, bool)
        if self.margin is not None:
            costly = [source.is_costly for source in self.sources]
            marks[:, costly] = contenders(self.cheap_mean(scores), self.margin)[:, None]
        return marks

    def decide(self, scores: Scores) -> Decision:
        """Label each clip. A dropped view gets each costly source's lowest score, and so stays behind the others."""
        if self.rule != "weighted" and len({source.scorer for source in self.sources}) == 1:
            best = RULES[self.rule](scores)
            return Decision(best, confidence(scores, best, [source.unit for source in self.sources]), None)
        scores = np.where(self.asked(scores), scores, np.nan)
        weighted = _weighted(scores, self.sources)
        if self.rule == "weighted":
            best = top_views(weighted, ROUNDING)
        else:
            best = RULES[self.rule](np.where(self._dropped(scores)[:, None], np.nan, scores))
        return Decision(best, lead(weighted, best), weighted)

    def _dropped(self, scores: Scores) -> Marks:
        if self.margin is None:
            return np.zeros(scores.shape[::2], bool)
        cheap = self.cheap_mean(scores)
        return np.asarray(~top_views(cheap, self.margin) & ~np.isnan(cheap))


def _weighted(scores: Scores, sources: Sequence[Source]) -> Scores:
    return weighted_mean(scores, [source.weight for source in sources], [source.unit for source in sources])
