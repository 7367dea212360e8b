"""Telling settings apart, where each was run with several seeds.

Both tests weigh differences between means against the seeds' variance, pooled over the settings: three seeds say too
little about each setting's own. Seeds are not paired. Settings that a seed moves alike would then leave next to no
variance, and chance would pass for an effect.
"""

import math
from collections.abc import Sequence
from statistics import fmean
from typing import TypeAlias

Repeats: TypeAlias = Sequence[float]
"""One setting's results, a seed each."""

LEVEL = 0.05
_ROUNDING = 1e-9


def tied_with(best: Repeats, settings: Sequence[Repeats]) -> list[bool]:
    """Mark the settings that Tukey's test cannot tell from `best`, which is one of them.

    The test allows for the best having been picked after the fact. Some setting must have two seeds.
    """
    from scipy.stats import studentized_range

    variance, freedom = _pooled(settings)
    critical = float(studentized_range.ppf(1 - LEVEL, len(settings), freedom)) if variance else 0.0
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


def _pooled(settings: Sequence[Repeats]) -> tuple[float, int]:
    freedom = sum(len(each) - 1 for each in settings)
    return sum((value - fmean(each)) ** 2 for each in settings for value in each) / freedom, freedom
