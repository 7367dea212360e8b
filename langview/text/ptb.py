"""The Penn Treebank tokenizer, as pycocoevalcap runs it."""

import re
from collections.abc import Sequence

from langview.text import java

# pycocoevalcap's list also names the brackets, but in capitals, which never match text in lower case.
_PUNCTUATION = frozenset(["''", "'", "``", "`", ".", "?", "!", ",", ":", "-", "--", "...", ";"])
_BREAKS = re.compile(r"[\x00-\x1f\x7f\x85\u2028\u2029]")
# A tag, a telephone number or a fraction may run over a line break. None runs over this line between two texts.
_FENCE = "> <"


def ptb_tokenize(texts: Sequence[str]) -> list[str]:
    """Give each text in lower case, without punctuation, and with one space between tokens. Java starts once."""
    lines = {text: _BREAKS.sub(" ", text).strip() for text in texts}
    distinct = [line for line in dict.fromkeys(lines.values()) if line]
    found = dict(zip(distinct, _tokenized(distinct), strict=True)) if distinct else {}
    return [found.get(lines[text], "") for text in texts]


def _tokenized(lines: list[str]) -> list[str]:
    corenlp = java.jar("tokenizer/stanford-corenlp-3.4.1.jar")
    arguments = ["-cp", corenlp, "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    with java.running("The PTB tokenizer", arguments) as process:
        given = "".join(f"{line}\n{_FENCE}\n" for line in lines)
        printed = process.communicate(given.encode(errors="replace"))[0].decode(errors="replace").split("\n")
        if len(printed) != 2 * len(lines) + 1:
            raise EOFError
    return [
        " ".join(token for token in line.rstrip().split(" ") if token not in _PUNCTUATION) for line in printed[:-1:2]
    ]
