"""Splitting text of any script into words."""

import re
import unicodedata

import regex

_ASCII_WORD = re.compile(r"[a-z0-9]+")
# These scripts put no spaces between words, so each character stands for one, and n-grams do the rest.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_WORD = regex.compile(rf"[[{_UNSPACED}]&&\p{{L}}]\p{{M}}*|(?:[[\p{{L}}\p{{N}}]--[{_UNSPACED}]]\p{{M}}*)+", regex.V1)


def words(text: str) -> list[str]:
    """Give the words in lower case, without punctuation. Accents count, however they are encoded."""
    if text.isascii():
        return _ASCII_WORD.findall(text.lower())
    return list(_WORD.findall(unicodedata.normalize("NFKC", text).casefold()))
