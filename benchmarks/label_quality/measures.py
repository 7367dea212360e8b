"""From scored trials to figures."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.label_quality.parts import Trial
from langview.labeling.consensus import RULES, confidence
from langview.scores import standardised_means

_Z = 1.96


@dataclass(frozen=True)
class Outcome:
    """What became of one trial."""

    clip: tuple[str, int]
    wins: float
    """Pairs in which the good view scored higher, a tie counting a half."""
    pairs: int
    right: float
    """The share of the label's views that are good."""
    tied: bool
    confidence: float


def outcomes(trials: Sequence[Trial], scores: Mapping[Trial, NDArray[np.float64]], rule: str) -> list[Outcome]:
    """Label each take's trials as LangView labels its clips. A trial's scores are captioners x its views."""
    by_take: dict[str, list[Trial]] = defaultdict(list)
    for trial in trials:
        by_take[trial.take].append(trial)
    found = []
    for own in by_take.values():
        stacked = np.stack([scores[trial] for trial in own])
        best = RULES[rule](stacked)
        # A vote only names winners, so several captioners' views are ranked by their mean standardised score.
        ranked = standardised_means(stacked).round(9)
        for trial, marks, ranks, sure in zip(own, best, ranked, confidence(stacked, best), strict=True):
            good, poor = np.isin(trial.views, trial.good), np.isin(trial.views, trial.poor)
            wins = (1 + np.sign(ranks[good, None] - ranks[poor])) / 2
            right, tied = float(good[marks].mean()), bool(marks.sum() > 1)
            found.append(Outcome((trial.take, trial.clip), float(wins.sum()), wins.size, right, tied, float(sure)))
    return found


def pair_accuracy(found: Sequence[Outcome]) -> tuple[float, float, float]:
    """Give the accuracy and its 95% Wilson interval.

    A clip's pairs share a narration and frames, so they count for less than their number: for as many
    independent ones as would vary as much from clip to clip, and at least one each.
    """
    by_clip: dict[tuple[str, int], NDArray[np.float64]] = defaultdict(lambda: np.zeros(2))
    for outcome in found:
        by_clip[outcome.clip] += outcome.wins, outcome.pairs
    wins, pairs = np.array(list(by_clip.values())).T
    share, clips = float(wins.sum() / pairs.sum()), len(by_clip)
    variance = ((wins - share * pairs) ** 2).sum() / pairs.sum() ** 2 * clips / max(1, clips - 1)
    count = float(np.clip(share * (1 - share) / variance, clips, max(clips, pairs.sum()))) if variance else clips
    return share, *wilson(share, count)


def wilson(share: float, count: float) -> tuple[float, float]:
    centre = share + _Z**2 / (2 * count)
    reach = _Z * math.sqrt(share * (1 - share) / count + _Z**2 / (4 * count**2))
    return max(0.0, (centre - reach) / (1 + _Z**2 / count)), min(1.0, (centre + reach) / (1 + _Z**2 / count))


def halves(found: Sequence[Outcome]) -> tuple[list[Outcome], list[Outcome]]:
    """Give the more confident half of the labels, and the rest."""
    ordered = sorted(found, key=lambda outcome: -outcome.confidence)
    return ordered[: len(ordered) // 2], ordered[len(ordered) // 2 :]
