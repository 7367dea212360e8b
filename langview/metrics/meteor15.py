"""METEOR 1.5 (Denkowski and Lavie, 2014): the Java program that pycocoevalcap ships, fed without a wait per line."""

import contextlib
import subprocess
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.metrics import java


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
