"""The figures of a pairwise study. `votes` is pairs x 3: how many judges gave a win, a loss and a tie."""

import math

import numpy as np
from numpy.typing import NDArray

Votes = NDArray[np.int64]


def sign_test(votes: Votes) -> float:
    """Give the exact two-sided p of the pairs' verdicts, each by its judges' majority. Level pairs are left out.

    Judges who see the same pair are not independent, so counting each answer would overstate the evidence.
    """
    won, lost = int((votes[:, 0] > votes[:, 1]).sum()), int((votes[:, 0] < votes[:, 1]).sum())
    tail = sum(math.comb(won + lost, count) for count in range(min(won, lost) + 1))
    return min(1.0, 2 * tail / (1 << (won + lost)))


def agreement(votes: Votes) -> float | None:
    """Give how often two judges of one pair answer alike, averaged over the pairs that several have judged."""
    shared = votes[votes.sum(axis=1) > 1]
    judges = shared.sum(axis=1)
    return float(((shared * (shared - 1)).sum(axis=1) / (judges * (judges - 1))).mean()) if len(shared) else None


def krippendorff_alpha(votes: Votes) -> float | None:
    """Give nominal alpha: 1 where all agree, 0 at chance. It is undefined where every answer is the same."""
    shared = votes[votes.sum(axis=1) > 1]
    judges, totals = shared.sum(axis=1), shared.sum(axis=0)
    observed = ((judges**2 - (shared**2).sum(axis=1)) / (judges - 1)).sum()
    expected = totals.sum() ** 2 - (totals**2).sum()
    return float(1 - (totals.sum() - 1) * observed / expected) if expected else None
