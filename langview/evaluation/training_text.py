"""The concepts of the training narrations.

They give the things for the detectors to find, and the gain against how common a concept is (the paper's Figure 8).
"""

import functools
import heapq
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import spearmanr

from langview.evaluation.methods import Array
from langview.evaluation.record import FrequencyBin
from langview.evaluation.tabulating import interval
from langview.keys import digest
from langview.metrics import significance
from langview.metrics.concepts import Concepts, concepts_of
from langview.metrics.resources import MissingResource
from langview.metrics.words import words
from langview.workspace import Workspace

MOST_NARRATIONS = 50_000
KINDS = ("verb", "noun", "pair")

_MOST_THINGS = 100
_PEOPLE_AND_THEIR_PARTS = frozenset(
    """person people man woman boy girl lady guy body hand finger thumb palm wrist arm elbow shoulder head face
    leg knee foot hip waist left right""".split()  # noqa: SIM905
)
_BINS = 8


def concepts_by_kind(narrations: Iterable[Concepts]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {kind: set() for kind in KINDS}
    for parsed in narrations:
        found["verb"] |= parsed.verbs
        found["noun"] |= parsed.nouns
        found["pair"] |= set(map(" ".join, itertools.product(parsed.verbs, parsed.nouns)))
    return found


class TrainingText:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    @functools.cached_property
    def narrations(self) -> list[str]:
        """Give those of the train split, or a sample that a hash of each one's place chooses."""
        keyed = (
            (digest(take.name, clip.start, index), text)
            for take in self._workspace.takes()
            for clip in take.clips
            if clip.split == "train"
            for index, text in enumerate(clip.narrations)
        )
        return [text for _, text in heapq.nsmallest(MOST_NARRATIONS, keyed)]

    @functools.cached_property
    def counts(self) -> dict[str, Counter[str]]:
        """By kind, in how many narrations each concept occurs."""
        parsed = concepts_of(self.narrations)
        counts: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}
        for text in self.narrations:
            for kind, found in concepts_by_kind([parsed[text]]).items():
                counts[kind].update(found)
        return counts

    def vocabulary(self) -> tuple[tuple[str, ...], list[str]]:
        """Give the commonest things, and any warning. They are frozen, so that a new take reruns no detector."""
        frozen = self._workspace.frozen
        if stored := frozen.peek("evaluate/nouns"):
            return tuple(stored), []
        if not self.narrations:
            return (), ["No training narration names a thing to detect. List some in `evaluate.vocabulary`."]
        try:
            return tuple(frozen.value("evaluate/nouns", lambda: _commonest(self.counts["noun"]))), []
        except MissingResource as missing:
            warning = f"The detectors looked for the narrations' commonest words, and not only for nouns: {missing}"
            return tuple(frozen.value("evaluate/words", self._commonest_words)), [warning]

    def _commonest_words(self) -> list[str]:
        from spacy.lang.en.stop_words import STOP_WORDS

        return _commonest(Counter(word for text in self.narrations for word in set(words(text)) - STOP_WORDS))


def _commonest(counts: Counter[str]) -> list[str]:
    """Leave out people, who are looked for anyway, and the letters that stand for them."""
    things = (word for word in counts if len(word) > 1 and word.removesuffix("s") not in _PEOPLE_AND_THEIR_PARTS)
    return sorted(filter(str.isalpha, things), key=lambda word: (-counts[word], word))[:_MOST_THINGS]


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
    means, ends = significance.means(sums, clips), significance.intervals(sums, clips, resamples, seed)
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
