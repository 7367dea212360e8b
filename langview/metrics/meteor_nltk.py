"""NLTK's METEOR, which the LangView paper reports. It runs about twice as high as METEOR 1.5."""

import functools
from collections.abc import Sequence
from types import SimpleNamespace

import numpy as np
from numpy.typing import NDArray

from langview.metrics.wordnet import WordNet


def meteor_nltk(captions: Sequence[str], references: Sequence[Sequence[str]]) -> NDArray[np.float64]:
    """Score each caption against the best of its references, from 0 to 1. Words are split at white space."""
    from nltk.stem.porter import PorterStemmer
    from nltk.translate.meteor_score import single_meteor_score

    wordnet, stemmer = WordNet(), SimpleNamespace(stem=functools.cache(PorterStemmer().stem))

    @functools.cache
    def score(caption: str, reference: str) -> float:
        return float(single_meteor_score(reference.split(), caption.split(), stemmer=stemmer, wordnet=wordnet))

    pairs = zip(captions, references, strict=True)
    return np.array([max((score(caption, text) for text in group), default=0.0) for caption, group in pairs])
