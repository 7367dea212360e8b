"""Intervals, tests and agreement between judges.

A take's clips are not independent, so `intervals` and `p_values` resample whole takes. They and `means` take
takes x columns: the sum of a take's values, and the number of them.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Votes = NDArray[np.int64]
"""Pairs x 3: how many judges gave a win, a loss and a tie."""

_DRAWS_AT_ONCE = 500


def means(sums: Array, counts: Array) -> Array:
    return _ratio(sums.sum(axis=0), counts.sum(axis=0))


def intervals(sums: Array, counts: Array, resamples: int, seed: int) -> Array:
    """Give columns x (low, high) at 95%, or NaN for a column with fewer than two takes.

    The percentiles of a bootstrap lie too close together for few takes. These are widened as Student's t is
    (Hesterberg's expanded percentile interval), which changes next to nothing for many.
    """
    from scipy.special import ndtr, stdtrit

    random, takes = np.random.default_rng(seed), len(sums)
    draws = (random.multinomial(takes, np.full(takes, 1 / takes), size).astype(float) for size in _batches(resamples))
    resampled = np.concatenate([_ratio(times @ sums, times @ counts) for times in draws])
    result = np.full((sums.shape[1], 2), np.nan)
    for column, used in enumerate((counts > 0).sum(axis=0).tolist()):
        if used > 1:
            tail = ndtr(np.sqrt(used / (used - 1)) * stdtrit(used - 1, 0.025))
            result[column] = np.nanquantile(resampled[:, column], [tail, 1 - tail])
    return result


def p_values(sums: Array, counts: Array, resamples: int, seed: int) -> Array:
    """Test whether differences between two methods have mean 0, by swapping the methods within whole takes.

    The test is two-sided, and exact where there are no more ways to swap than resamples. NaN with one take.
    """
    random, takes = np.random.default_rng(seed), len(sums)
    exact = takes < 64 and 2**takes <= resamples
    if exact:
        swaps = iter([np.array(list(itertools.product((1.0, -1.0), repeat=takes)))])
    else:
        swaps = (random.choice((1.0, -1.0), (size, takes)) for size in _batches(resamples))
    observed = np.abs(sums.sum(axis=0)) - 1e-9 * np.abs(sums).sum(axis=0)
    as_large = np.sum([(np.abs(signs @ sums) >= observed).sum(axis=0) for signs in swaps], axis=0)
    p = as_large / 2**takes if exact else (as_large + 1) / (resamples + 1)
    return np.where((counts > 0).sum(axis=0) > 1, p, np.nan)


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


def _batches(total: int) -> Iterator[int]:
    return (min(_DRAWS_AT_ONCE, total - first) for first in range(0, total, _DRAWS_AT_ONCE))


def _ratio(sums: Array, counts: Array) -> Array:
    return np.asarray(np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0))
