"""The caption metrics by name, over any set of captions."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from langview.metrics import concepts
from langview.metrics.cider import DocumentFrequencies, cider
from langview.metrics.java import ptb_tokenize
from langview.metrics.meteor import meteor15, meteor_nltk
from langview.metrics.resources import MissingResource, find_java
from langview.metrics.words import words


@dataclass(frozen=True)
class Corpus:
    """Captions of clips. A clip may have any number of them."""

    captions: list[str]
    clip_of: list[int]
    """For each caption."""
    references: list[tuple[str, ...]]
    """For each clip."""
    take_of: list[str]
    """For each clip."""

    @functools.cached_property
    def tokenized(self) -> "Corpus":
        flat = iter(ptb_tokenize([text for group in self.references for text in group]))
        references = [tuple(next(flat) for _ in group) for group in self.references]
        return Corpus(ptb_tokenize(self.captions), self.clip_of, references, self.take_of)

    @functools.cached_property
    def parsed(self) -> dict[str, concepts.Concepts]:
        return concepts.concepts_of([*self.captions, *(text for group in self.references for text in group)])

    @property
    def pairs(self) -> tuple[list[str], list[tuple[str, ...]]]:
        return self.captions, [self.references[clip] for clip in self.clip_of]


@dataclass(frozen=True)
class MetricValues:
    title: str
    each: NDArray[np.float64]
    """For each caption."""
    corpus: float | None = None
    """Where the metric's figure for all captions is not their mean."""
    warning: str | None = None


@dataclass
class MetricResults:
    found: dict[str, MetricValues] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def measure(
    corpus: Corpus, metrics: Sequence[str], by: Callable[[Corpus, str], MetricValues] | None = None
) -> MetricResults:
    """Work out the metrics. One that needs what this machine lacks is left out, with a warning."""
    result = MetricResults()
    lacking: dict[str, list[str]] = {}
    for name in metrics:
        try:
            result.found[name] = by(corpus, name) if by else METRICS[name](corpus)
        except MissingResource as missing:
            lacking.setdefault(str(missing), []).append(name)
    result.warnings += [found.warning for found in result.found.values() if found.warning]
    result.warnings += [f"No {', '.join(names)}: {cause}" for cause, names in lacking.items()]
    if len(corpus.references) == 1 and {"cider", "cider_paper"} & set(result.found):
        result.warnings.append("CIDEr is 0 for a single clip, since it weighs words by how few clips have them.")
    return result


def _cider(corpus: Corpus) -> MetricValues:
    try:
        find_java()
    except MissingResource as missing:
        each = cider(*corpus.pairs, DocumentFrequencies.count(corpus.references, words), words)
        warning = f"CIDEr has LangView's own tokenizer, so it may differ a little from pycocoevalcap's: {missing}"
        return MetricValues("CIDEr (own tokens)", each, warning=warning)
    tokenized = corpus.tokenized
    frequencies = DocumentFrequencies.count(tokenized.references, str.split)
    return MetricValues("CIDEr", cider(*tokenized.pairs, frequencies, str.split))


def _cider_paper(corpus: Corpus) -> MetricValues:
    documents: dict[str, list[tuple[str, ...]]] = {}
    rows: dict[str, list[int]] = {}
    for take, group in zip(corpus.take_of, corpus.references, strict=True):
        documents.setdefault(take, []).append(group)
    for row, clip in enumerate(corpus.clip_of):
        rows.setdefault(corpus.take_of[clip], []).append(row)
    captions, references = corpus.pairs
    each = np.zeros(len(captions))
    for take, own in rows.items():
        frequencies = DocumentFrequencies.count(documents[take], str.split)
        each[own] = cider([captions[row] for row in own], [references[row] for row in own], frequencies, str.split) / 10
    return MetricValues("CIDEr (paper)", each)


def _meteor(corpus: Corpus) -> MetricValues:
    scores = meteor15(*corpus.tokenized.pairs)
    return MetricValues("METEOR 1.5", scores.each, scores.corpus)


def _meteor_nltk(corpus: Corpus) -> MetricValues:
    return MetricValues("METEOR (NLTK)", meteor_nltk(*corpus.pairs))


def _iou(title: str, kind: str, corpus: Corpus) -> MetricValues:
    sets = {text: getattr(found, kind) for text, found in corpus.parsed.items()}
    pairs = zip(*corpus.pairs, strict=True)
    each = [concepts.best_iou(sets[caption], [sets[text] for text in group]) for caption, group in pairs]
    return MetricValues(title, np.array(each, np.float64))


METRICS: dict[str, Callable[[Corpus], MetricValues]] = {
    "cider": _cider,
    "meteor": _meteor,
    "cider_paper": _cider_paper,
    "meteor_nltk": _meteor_nltk,
    "v_iou": functools.partial(_iou, "V-IoU", "verbs"),
    "n_iou": functools.partial(_iou, "N-IoU", "nouns"),
    "nc_iou": functools.partial(_iou, "NC-IoU", "chunks"),
}
