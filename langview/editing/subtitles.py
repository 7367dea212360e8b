"""A transcript as SubRip subtitles, the one format that players, video sites and all three editors take."""

import itertools
import textwrap
from collections.abc import Iterator, Sequence

from langview.editing.chapters import vtt_time
from langview.records import Clip

_LINE_LETTERS = 42
_LINES_A_CUE = 2
# SubRip has no escapes, so what would begin a tag or a line of times becomes a sign that looks like it.
_NO_MARKUP = str.maketrans("<>{}", "\u2039\u203a()")


def subrip(said: Sequence[Clip], duration: float) -> str:
    """Write each clip's words in the language in which they were spoken."""
    cues = (cue for clip in said if clip.start < duration for cue in _cues(clip, min(clip.end, duration)))
    return "".join(
        f"{number}\n{_time(start)} --> {_time(end)}\n{text}\n\n" for number, (start, end, text) in enumerate(cues, 1)
    )


def _cues(clip: Clip, end: float) -> Iterator[tuple[float, float, str]]:
    """A long utterance becomes several cues, which share its time by their lengths."""
    words = (clip.spoken or " ".join(clip.narrations)).translate(_NO_MARKUP).split()
    lines = textwrap.wrap(" ".join(words), _LINE_LETTERS, break_on_hyphens=False)
    texts = ["\n".join(lines[at : at + _LINES_A_CUE]) for at in range(0, len(lines), _LINES_A_CUE)]
    letters = [0, *itertools.accumulate(map(len, texts))]
    for text, edges in zip(texts, itertools.pairwise(letters), strict=True):
        first, last = (clip.start + (end - clip.start) * edge / letters[-1] for edge in edges)
        yield first, last, text


def _time(seconds: float) -> str:
    return vtt_time(seconds).replace(".", ",")
