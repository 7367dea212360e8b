"""The verbs, nouns and noun chunks of English text, by spaCy, and how far two texts share them."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from langview.metrics import resources

_LONGEST_TEXT = 10_000


@dataclass(frozen=True, slots=True)
class Concepts:
    """In lower case, and without stop words."""

    verbs: frozenset[str]
    """Lemmas, like the nouns."""
    nouns: frozenset[str]
    chunks: frozenset[str]
    """Nouns with their modifiers, as written."""


def concepts_of(texts: Iterable[str]) -> dict[str, Concepts]:
    """Parse each distinct text once."""
    distinct = list(dict.fromkeys(texts))
    lines = (" ".join(text[:_LONGEST_TEXT].encode(errors="replace").decode().split()) for text in distinct)
    documents = _parser(resources.find_spacy_model()).pipe(lines, batch_size=256)
    return dict(zip(distinct, map(_concepts, documents), strict=True))


def best_iou(ours: frozenset[str], references: Sequence[frozenset[str]]) -> float:
    """Give the intersection over the union with the reference that fits best. An empty union gives 0."""
    return max((len(ours & theirs) / len(ours | theirs) for theirs in references if theirs), default=0.0)


@functools.cache
def _parser(where: str) -> Any:
    import spacy

    return spacy.load(where, exclude=["ner"])


def _concepts(document: Any) -> Concepts:
    def lemmas(part: str) -> frozenset[str]:
        return frozenset(token.lemma_.lower() for token in document if token.pos_ == part and not token.is_stop)

    chunks = (" ".join(token.lower_ for token in chunk if not token.is_stop) for chunk in document.noun_chunks)
    return Concepts(lemmas("VERB"), lemmas("NOUN"), frozenset(filter(None, chunks)))
