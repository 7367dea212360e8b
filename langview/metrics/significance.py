"""Means over clips, with intervals and tests that resample whole takes, since a take's clips are not independent.

Each function takes takes x columns: the sum of a take's values, and the number of them.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

Array = NDArray[np.float64]

_DRAWS_AT_ONCE = 500


def means(sums: Array, counts: Array) -> Array:
    return _ratio(sums.sum(axis=0), counts.sum(axis=0))


def intervals(sums: Array, counts: Array, resamples: int, seed: int) -> Array:
    """Give columns x (low, high) at 95%, or NaN for a column with fewer than two takes.

    The percentiles of a bootstrap lie too close together for few takes. These are widened as Student's t is
    (Hesterberg's expanded percentile interval), which changes next to nothing for many.
    """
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


def _batches(total: int) -> Iterator[int]:
    return (min(_DRAWS_AT_ONCE, total - first) for first in range(0, total, _DRAWS_AT_ONCE))


def _ratio(sums: Array, counts: Array) -> Array:
    return np.asarray(np.divide(sums, counts, out=np.full(sums.shape, np.nan), where=counts > 0))
