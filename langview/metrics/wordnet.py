"""As much of WordNet as NLTK's METEOR asks for. NLTK's own reader takes seconds to start, and refuses Debian's copy."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from langview.metrics import resources

_PARTS = {"n": "noun", "v": "verb", "a": "adj", "r": "adv"}
_DEBIANS = Path("/usr/share/wordnet")


def place() -> Any:
    """Find the database: NLTK's, LangView's or Debian's."""
    import nltk

    for name in ("corpora/wordnet", "corpora/wordnet.zip/wordnet/"):
        try:
            return nltk.data.find(name)
        except LookupError:
            continue
    for folder in (resources.folder("wordnet"), _DEBIANS):
        if (folder / "index.noun").is_file():
            return folder
    raise resources.Missing("WordNet")


@dataclass(frozen=True)
class _Synonym:
    """Stands for both a synset and its one lemma."""

    word: str

    def lemmas(self) -> list["_Synonym"]:
        return [self]

    def name(self) -> str:
        return self.word


class WordNet:
    def __init__(self) -> None:
        from nltk.corpus.reader.wordnet import WordNetCorpusReader

        folder = place()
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
