"""Telling many settings apart, by their seeds or by the takes on which all were measured.

The tests over seeds weigh differences between means against the seeds' variance, pooled over the settings: three seeds
say too little about each setting's own. Seeds are not paired. Settings that a seed moves alike would then leave next to
no variance, and chance would pass for an effect.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from statistics import fmean
from typing import TypeAlias

import numpy as np

from langview.metrics.significance import Array

Repeats: TypeAlias = Sequence[float]
"""One setting's results, a seed each."""

LEVEL = 0.05
_ROUNDING = 1e-9
_SWAPS = 2048


def tied_with(best: Repeats, settings: Sequence[Repeats]) -> list[bool]:
    """Mark the settings that Tukey's test cannot tell from `best`, which is one of them.

    The test allows for the best having been picked after the fact. Some setting must have two seeds.
    """
    variance, freedom = _pooled(settings)
    critical = _critical_range(len(settings), freedom) if variance else 0.0
    return [
        abs(fmean(best) - fmean(each))
        <= critical * math.sqrt(variance / 2 * (1 / len(best) + 1 / len(each))) + _ROUNDING
        for each in settings
    ]


def effect_p_value(groups: Sequence[Sequence[Repeats]]) -> float | None:
    """Test by F whether a key has no effect, whatever the others are. A group's settings differ in that key alone.

    None where no group has two settings.
    """
    from scipy.special import fdtrc

    variance, freedom = _pooled([each for group in groups for each in group])
    contrasts = sum(len(group) - 1 for group in groups)
    if not contrasts:
        return None
    centres = [fmean(value for each in group for value in each) for group in groups]
    between = sum(
        len(each) * (fmean(each) - centre) ** 2 for group, centre in zip(groups, centres, strict=True) for each in group
    )
    if between <= _ROUNDING**2:
        return 1.0
    return float(fdtrc(contrasts, freedom, between / contrasts / variance)) if variance else 0.0


def p_values_over_takes(sums: Array) -> Array:
    """Give settings x settings: the p of two being level, from takes x settings of summed results.

    Each pair's difference is set against the largest of any pair when the signs of whole takes are swapped (Westfall
    and Young's max-T), which allows for the number of pairs. It is exact up to 11 takes, and 5 can show nothing.
    """
    takes, count = sums.shape
    if 2**takes <= _SWAPS:
        signs = np.array(list(itertools.product((1.0, -1.0), repeat=takes)))
    else:
        signs = np.vstack([np.ones(takes), np.random.default_rng(0).choice((1.0, -1.0), (_SWAPS - 1, takes))])
    totals, largest, observed = signs @ sums, np.zeros(len(signs)), np.zeros((count, count))
    for one in range(count):
        spread = np.linalg.norm(sums - sums[:, [one]], axis=0)
        swapped = np.abs(totals - totals[:, [one]]) / np.where(spread > _ROUNDING, spread, np.inf)
        observed[one], largest = swapped[0], np.maximum(largest, swapped.max(axis=1))
    return np.asarray(1 - np.searchsorted(np.sort(largest), observed - _ROUNDING) / len(signs), np.float64)


@functools.cache
def _critical_range(settings: int, freedom: int) -> float:
    from scipy.stats import studentized_range

    return float(studentized_range.ppf(1 - LEVEL, settings, freedom))


def _pooled(settings: Sequence[Repeats]) -> tuple[float, int]:
    freedom = sum(len(each) - 1 for each in settings)
    return sum((value - fmean(each)) ** 2 for each in settings for value in each) / freedom, freedom
