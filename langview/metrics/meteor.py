"""METEOR in two versions: 1.5 (Denkowski and Lavie, 2014), as in pycocoevalcap, and NLTK's.

The LangView paper reports NLTK's, which runs about twice as high.
"""

import contextlib
import functools
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from langview.metrics import java, resources

_PARTS = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}


@dataclass(frozen=True)
class MeteorScores:
    each: NDArray[np.float64]
    """From 0 to 1, for each caption."""
    corpus: float
    """Of the matches of all captions together. This is pycocoevalcap's figure, and not the mean of `each`."""


def meteor15(captions: Sequence[str], references: Sequence[Sequence[str]]) -> MeteorScores:
    """Score each caption against the best of its references. Both should have been through `ptb_tokenize`.

    Each call starts Java and loads a table of paraphrases, which takes 10 to 25 s: pass all the pairs at once.
    """
    questions = [
        " ||| ".join(["SCORE", *map(_field, group or [""]), _field(caption)])
        for caption, group in zip(captions, references, strict=True)
    ]
    if not questions:
        return MeteorScores(np.zeros(0), 0.0)
    distinct = list(dict.fromkeys(questions))
    arguments = ["-Xmx2G", "-jar", java.jar("meteor/meteor-1.5.jar"), "-", "-", "-stdio", "-l", "en", "-norm"]
    with java.running("METEOR 1.5", arguments) as process:
        matches = dict(zip(distinct, _ask(process, distinct, len(distinct)), strict=True))
        *each, corpus = _ask(
            process, [" ||| ".join(["EVAL", *map(matches.__getitem__, questions)])], len(questions) + 1
        )
    return MeteorScores(np.array(each, np.float64), float(corpus))


def _field(text: str) -> str:
    """Take out what the program's protocol would read as the end of a field or of a line."""
    return " ".join(text.replace("|||", "").split())


def _ask(process: "subprocess.Popen[bytes]", lines: list[str], answers: int) -> list[str]:
    sink, source = process.stdin, process.stdout
    assert sink and source

    def feed() -> None:
        with contextlib.suppress(OSError, ValueError):  # the reader reports a program that has ended
            sink.write("".join(f"{line}\n" for line in lines).encode(errors="replace"))
            sink.flush()

    # With one thread, both pipes would fill and each side wait for the other.
    threading.Thread(target=feed, daemon=True).start()
    found = [source.readline().decode(errors="replace").strip() for _ in range(answers)]
    if not all(found):
        raise EOFError
    return found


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


@dataclass(frozen=True)
class _Synonym:
    """Stands for both a synset and its one lemma."""

    word: str

    def lemmas(self) -> list["_Synonym"]:
        return [self]

    def name(self) -> str:
        return self.word


class WordNet:
    """As much as NLTK's METEOR asks for. NLTK's own reader takes seconds to start, and refuses Debian's copy."""

    def __init__(self) -> None:
        from nltk.corpus.reader.wordnet import WordNetCorpusReader

        folder = resources.find_wordnet()
        self._endings = WordNetCorpusReader.MORPHOLOGICAL_SUBSTITUTIONS
        self._data = {part: _read(folder, f"data.{name}") for part, name in _PARTS.items()}
        self._index = {part: _by_first_word(_read(folder, f"index.{name}")) for part, name in _PARTS.items()}
        self._irregular = {part: _by_first_word(_read(folder, f"{name}.exc")) for part, name in _PARTS.items()}
        self.synsets = functools.cache(self._synonyms)

    def _synonyms(self, word: str) -> list[_Synonym]:
        word, found = word.lower(), set()
        for part in _PARTS:
            regular = [word.removesuffix(old) + new for old, new in self._endings[part] if word.endswith(old)]
            for form in (word, *(self._irregular[part].get(word, "").split() or regular)):
                if fields := self._index[part].get(form, "").split():
                    for offset in fields[-int(fields[1]) :]:
                        found.update(self._words_at(part, int(offset)))
        return [_Synonym(synonym) for synonym in sorted(found)]

    def _words_at(self, part: str, offset: int) -> list[str]:
        fields = self._data[part][offset : self._data[part].index(b"|", offset)].decode().split()
        return [word.partition("(")[0] for word in fields[4 : 4 + 2 * int(fields[3], 16) : 2]]


def _read(folder: Any, name: str) -> bytes:
    with (folder / name).open("rb") if isinstance(folder, Path) else folder.join(name).open() as file:
        return bytes(file.read())


def _by_first_word(file: bytes) -> dict[str, str]:
    return dict(line.partition(" ")[::2] for line in file.decode().splitlines() if not line.startswith(" "))
