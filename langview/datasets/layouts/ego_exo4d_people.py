"""The paper's names for the people in a take: X0, X1 and so on, in order of first mention."""

import re
from collections.abc import Collection, Sequence

_NOUNS = "man|woman|lady|person|boy|girl|child|guy|gentleman|male|female|player|partner|patient|instructor|coach"
_MENTION = re.compile(
    rf"(?P<noun>\b(?i:(?:(?:the|an?) )?(?:{_NOUNS}) ))?(?<![\w#'/-])(?P<letter>[A-Z])(?![\w/-])(?= (?P<after>\w+)|)"
)
_TAG = re.compile(r"#(?:[CO]|unsure)\b ?", re.IGNORECASE)
# A letter is a thing in "the C chord", "vitamin C" and "an O ring".
_BEFORE_A_THING = re.compile(r"\b(?:the|an?|vitamin|note|chord|key of|type|letter|middle) $", re.IGNORECASE)
_AFTER_A_THING = {"major", "minor", "chord", "chords", "sharp", "flat", "clamp", "ring", "shape", "string"}


def rename_people(texts: Sequence[str], subjects: Collection[str] = ()) -> list[str]:
    """Rename the people in one annotator's narrations of a take, which are in order of time.

    The wearer is `C`. Others are a letter after a noun, as in `man X`, and then also that letter alone.
    """
    texts = [_TAG.sub("", text).strip() for text in texts]
    letters = {"C", *subjects}
    for text in texts:
        for match in _MENTION.finditer(text):
            if match["noun"] or (match.start() == 0 and match["letter"] in "OXYZ"):
                letters.add(match["letter"])
    letters -= {"I"}
    numbers: dict[str, int] = {}

    def rename(match: re.Match[str]) -> str:
        letter = match["letter"]
        is_thing = _BEFORE_A_THING.search(match.string, 0, match.start()) or match["after"] in _AFTER_A_THING
        if not match["noun"] and (letter not in letters or letter == "A" or is_thing):
            return match[0]
        return f"X{numbers.setdefault(letter, len(numbers))}"

    return [_MENTION.sub(rename, text) for text in texts]
