"""The caption head's words, and their numbers."""

from collections import Counter
from collections.abc import Iterable, Sequence

from langview.metrics.words import words

END, UNKNOWN, FIRST_WORD = 0, 1, 2
"""`END` also begins a sentence."""
MAX_WORDS = 30
_MAX_VOCABULARY = 5000


def common_words(sentences: Iterable[str]) -> tuple[str, ...]:
    counts = Counter(word for sentence in sentences for word in words(sentence))
    return tuple(word for word, _ in counts.most_common(_MAX_VOCABULARY))


class Vocabulary:
    def __init__(self, known: Sequence[str]) -> None:
        self._words = known
        self._numbers = {word: number for number, word in enumerate(known, FIRST_WORD)}

    def encode(self, sentence: str) -> list[int]:
        """A step with no words has no end either, so it teaches the head nothing."""
        numbers = [self._numbers.get(word, UNKNOWN) for word in words(sentence)[:MAX_WORDS]]
        return [*numbers, END] if numbers else []

    def decode(self, numbers: Sequence[int]) -> str:
        text = ""
        for word in (self._words[number - FIRST_WORD] for number in numbers[: [*numbers, END].index(END)]):
            # A script without spaces is one whose words come apart again with none between them.
            is_unspaced = words(text[-1:] + word) == [text[-1:], word] and not (text[-1:].isascii() or word.isascii())
            text += word if is_unspaced or not text else f" {word}"
        return text
