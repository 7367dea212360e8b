"""CIDEr-D (Vedantam et al., 2015) as pycocoevalcap computes it, on sparse matrices.

Document frequencies are an argument, so a score never depends on what else is in the batch.
An n-gram is known by a 64-bit hash: millions of them then take tens of megabytes.
"""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from langview.metrics.words import words

Splitter = Callable[[str], list[str]]

_LONGEST = 4
_SIGMA = 6.0
_DOCUMENTS_AT_ONCE = 20_000


@dataclass(frozen=True)
class DocumentFrequencies:
    """In how many documents each n-gram occurs. A document is the references of one clip."""

    ngrams: NDArray[np.uint64]
    """Sorted."""
    counts: NDArray[np.int64]
    documents: int

    @classmethod
    def count(cls, documents: Iterable[Sequence[str]], split: Splitter = words) -> "DocumentFrequencies":
        ngrams, counts, total = np.empty(0, np.uint64), np.empty(0, np.int64), 0
        stream = iter(documents)
        while batch := list(itertools.islice(stream, _DOCUMENTS_AT_ONCE)):
            rows: dict[str, int] = {}
            texts = [rows.setdefault(text, len(rows)) for document in batch for text in document]
            found = _Ngrams([split(text) for text in rows])
            owner = np.repeat(np.arange(len(batch)), [len(document) for document in batch])
            has_text = sparse.csr_array((np.ones(len(texts)), (owner, texts)), shape=(len(batch), len(rows)))
            in_batch = np.bincount((has_text @ found.matrix()).indices, minlength=len(found.hashes))
            ngrams, merged = np.unique(np.concatenate([ngrams, found.hashes]), return_inverse=True)
            counts = np.bincount(merged, np.concatenate([counts, in_batch]), len(ngrams)).astype(np.int64)
            total += len(batch)
        return cls(ngrams, counts, total)

    def weights(self, ngrams: NDArray[np.uint64]) -> NDArray[np.float64]:
        """Give inverse document frequencies. An n-gram that was never seen counts as seen once."""
        counts = np.ones(len(ngrams))
        if len(self.ngrams):
            places = np.searchsorted(self.ngrams, ngrams).clip(max=len(self.ngrams) - 1)
            counts = np.where(self.ngrams[places] == ngrams, self.counts[places], 1.0)
        return np.asarray(np.log(max(self.documents, 1)) - np.log(counts))


def cider(
    captions: Sequence[str],
    references: Sequence[Sequence[str]],
    frequencies: DocumentFrequencies,
    split: Splitter = words,
) -> NDArray[np.float64]:
    """Score each caption against its references, from 0 to 10."""
    rows: dict[str, int] = {}
    sizes = np.array([len(group) for group in references], np.int64)
    theirs = np.array([rows.setdefault(text, len(rows)) for group in references for text in group], np.int64)
    ours = np.repeat(np.array([rows.setdefault(text, len(rows)) for text in captions], np.int64), sizes)
    found = _Ngrams([split(text) for text in rows])
    if not len(found.hashes) or not len(theirs):
        return np.zeros(len(captions))

    vectors = found.matrix()
    vectors.data *= frequencies.weights(found.hashes)[vectors.indices]
    by_order = np.eye(_LONGEST)[found.orders]
    norms = np.sqrt(vectors.power(2) @ by_order)
    reference_vectors = vectors[theirs]
    overlap = vectors[ours].minimum(reference_vectors).multiply(reference_vectors) @ by_order
    scale = norms[ours] * norms[theirs]
    similarity = np.divide(overlap, scale, out=np.zeros_like(overlap), where=scale > 0).mean(axis=1)

    bigrams = np.maximum(found.lengths - 1, 0)  # the reference implementation's measure of length
    similarity *= np.exp(-((bigrams[ours] - bigrams[theirs]) ** 2) / (2 * _SIGMA**2))
    totals = np.bincount(np.repeat(np.arange(len(captions)), sizes), similarity, len(captions))
    return np.asarray(10 * totals / np.maximum(sizes, 1))


class _Ngrams:
    """Every n-gram of several texts."""

    def __init__(self, texts: Sequence[list[str]]) -> None:
        self.lengths = np.array([len(text) for text in texts], np.int64)
        tokens = np.fromiter(map(_hash, itertools.chain.from_iterable(texts)), np.uint64, int(self.lengths.sum()))
        text_of = np.repeat(np.arange(len(texts)), self.lengths)
        hashes, owners = [], []
        running = tokens
        for order in range(_LONGEST):
            whole = text_of[: len(running)] == text_of[order:]
            hashes.append(running[whole])
            owners.append(text_of[order:][whole])
            running = _mixed(running[:-1]) + tokens[order + 1 :]
        self.hashes, self._columns = np.unique(np.concatenate(hashes), return_inverse=True)
        self.orders = np.zeros(len(self.hashes), np.int64)
        self.orders[self._columns] = np.repeat(np.arange(_LONGEST), [len(part) for part in hashes])
        self._texts = np.concatenate(owners)

    def matrix(self) -> sparse.csr_array:
        """Count the n-grams of each text."""
        entries = np.ones(len(self._texts)), (self._texts, self._columns)
        return sparse.csr_array(entries, shape=(len(self.lengths), len(self.hashes)))


# Workspaces store these hashes, so the next two functions are part of the format.
@functools.lru_cache(maxsize=1 << 16)
def _hash(word: str) -> int:
    return int.from_bytes(hashlib.blake2b(word.encode(errors="replace"), digest_size=8).digest(), "little")


def _mixed(hashes: NDArray[np.uint64]) -> NDArray[np.uint64]:
    return (hashes ^ (hashes >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
