"""The gain over a baseline against how common a clip's concepts are in training (the paper's Figure 8)."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

from langview.evaluation import statistics
from langview.evaluation.ranking import Array
from langview.evaluation.record import FrequencyBin
from langview.evaluation.tabulating import interval

_BINS = 8


def rarest_counts(clips: Sequence[set[str]], counts: Counter[str]) -> Array:
    """Give each clip the count of its rarest concept, or NaN where it has none.

    The commonest would say little: nearly every narration has a word like `hand`.
    """
    return np.array([min((counts[concept] for concept in own), default=np.nan) for own in clips], np.float64)


def gain_by_count(
    gains: Array, counts: Array, take_of: NDArray[np.int64], resamples: int, seed: int
) -> tuple[list[FrequencyBin], float | None]:
    """Sort clips into bins of about equal size, the commonest first, and give Spearman's correlation."""
    known = ~np.isnan(gains + counts)
    gains, counts, take_of = gains[known], counts[known], np.unique(take_of[known], return_inverse=True)[1]
    if not len(gains):
        return [], None
    edges = np.unique(np.quantile(counts, np.arange(1, _BINS + 1) / _BINS, method="inverted_cdf"))
    bin_of = np.searchsorted(edges, counts)
    sums, clips = np.zeros((2, take_of.max() + 1, len(edges)))
    np.add.at(sums, (take_of, bin_of), gains)
    np.add.at(clips, (take_of, bin_of), 1)
    means, ends = statistics.means(sums, clips), statistics.intervals(sums, clips, resamples, seed)
    bins = [
        FrequencyBin(
            least=int(counts[bin_of == index].min()),
            most=int(edges[index]),
            clips=int(clips[:, index].sum()),
            gain=means[index],
            interval=interval(ends[index]),
        )
        for index in reversed(range(len(edges)))
    ]
    return bins, float(spearmanr(counts, gains).statistic) if np.ptp(counts) and np.ptp(gains) else None
