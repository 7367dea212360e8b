"""What speech recognisers and captioning services do to a transcript, undone."""

import dataclasses
import itertools
import re
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from langview.datasets.plan import Narration
from langview.datasets.rows import Row
from langview.datasets.values import parse_number

_SPEAKERS = re.compile(r"^(?:\[SPEAKER_\d+\]:|\(speaker [\d?]\)|>>)\s*|\s*\[SPEAKER_TURN\]")
_NO_SPEECH = re.compile(
    r"(?:[\[(] ?(?:blank_audio|silence|music|applause|laughter|inaudible) ?[\])] ?)+", re.IGNORECASE
)
_MILLIONS = re.compile(r"\s*\d{1,3}([.,])\d{3}\1\d{3}\s*")
_SHORTEST_WORD_MILLISECONDS = 100
_TOUCHING_SECONDS = 0.05
_FEWEST_GROWING_CUES = 3


class Cue(NamedTuple):
    narration: Narration
    lines: tuple[str, ...]
    underlines: bool


def in_seconds(rows: Sequence[Row], take_seconds: Callable[[], float]) -> Sequence[Row]:
    """Convert a table of whole milliseconds, which Whisper, WhisperX and whisper.cpp head `start, end, text` too.

    Nothing in the file tells it from whole seconds. The take does: as seconds, the table would end long after it.
    """
    times = [str(row.cells.get(column)) for row in rows for column in ("start", "end")]
    mark = next((match[1] for match in map(_MILLIONS.fullmatch, times) if match), "")
    try:
        numbers = [parse_number(time.replace(mark, "")) for time in times]
    except ValueError:
        return rows
    if not numbers or not all(number.is_integer() for number in numbers):
        return rows
    spans = list(zip(numbers[::2], numbers[1::2], strict=True))
    if statistics.median(end - start for start, end in spans) < _SHORTEST_WORD_MILLISECONDS:
        return rows
    if max(end for _, end in spans) <= 3 * take_seconds():  # a camera may have run for only a part of the take
        return rows
    return [
        dataclasses.replace(row, cells={**row.cells, "start": start / 1000, "end": end / 1000})
        for row, (start, end) in zip(rows, spans, strict=True)
    ]


def speech_only(narrations: Sequence[Narration]) -> list[Narration]:
    """Drop the marks for speakers, and the lines that only say that nobody speaks."""
    texts = (_SPEAKERS.sub("", narration.text) for narration in narrations)
    return [
        dataclasses.replace(narration, text=text)
        for narration, text in zip(narrations, texts, strict=True)
        if not _NO_SPEECH.fullmatch(text)
    ]


def each_line_once(cues: Sequence[Cue]) -> list[Narration]:
    """Give what each cue adds, where captions roll up, grow word by word, or repeat to underline each word."""
    cues = sorted((cue for cue in cues if cue.lines), key=lambda cue: cue.narration.start)
    if not cues:
        return []
    rolls = _rolls(cues)
    narrations = [cues[0].narration]
    for before, cue in itertools.pairwise(cues):
        last = narrations[-1]
        if _touch(before, cue) and cue.lines == before.lines and (before.underlines or cue.underlines):
            narrations[-1] = dataclasses.replace(last, end=cue.narration.end)
            continue
        carried, added = _overlap(before, cue) if rolls else (0, "")
        if added:
            narrations[-1] = dataclasses.replace(last, end=cue.narration.end, text=last.text + added)
        if new := cue.lines[carried:]:
            narrations.append(dataclasses.replace(cue.narration, text=" ".join(new)) if carried else cue.narration)
    return narrations


def _rolls(cues: Sequence[Cue]) -> bool:
    """People repeat themselves, so a cue that only repeats the last is a sign only if it is too brief to read."""
    scrolled = grown = 0
    for before, cue in itertools.pairwise(cues):
        carried, added = _overlap(before, cue)
        is_brief = (cue.narration.end or 0) - cue.narration.start <= _TOUCHING_SECONDS
        scrolled += bool(carried and not added and (carried < len(cue.lines) or is_brief))
        grown += bool(added)
    signs = scrolled + (grown if grown >= _FEWEST_GROWING_CUES else 0)
    return signs > 0 and 3 * signs >= len(cues) - 1


def _overlap(before: Cue, cue: Cue) -> tuple[int, str]:
    """Give how many of a cue's first lines were the last of the cue before, and what the last of them has grown by."""
    if (cue.narration.start, cue.narration.end) == (
        before.narration.start,
        before.narration.end,
    ):  # two references of one clip
        return 0, ""
    touch = _touch(before, cue)
    # After a pause, a cue must bring something new. No screen rolls more than four lines.
    for count in range(min(len(before.lines), len(cue.lines) - (not touch), 4), 0, -1):
        (*old, was), (*new, now) = before.lines[-count:], cue.lines[:count]
        if old == new and (now == was or (touch and now.startswith(was))):
            return count, now.removeprefix(was)
    return 0, ""


def _touch(before: Cue, cue: Cue) -> bool:
    return cue.narration.start <= (before.narration.end or 0) + _TOUCHING_SECONDS
