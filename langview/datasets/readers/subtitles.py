"""SubRip and WebVTT cues, and undoing what speech recognisers and captioning services do to a transcript."""

import dataclasses
import html
import itertools
import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from langview.datasets.plan import Narration
from langview.datasets.readers.values import Row, parse_number, quoted, tidy
from langview.io import Location
from langview.io.text import line_error

_ARROW = re.compile(r"\s*(\S+?)\s*(?:-{1,3} ?>|[\u2013\u2014]>|\u2192)\s*(\S*)")
_BEGINS_WITH_A_TIME = re.compile(r"\s*\d+:\d\d")
_TWO_TIMES = re.compile(r"\s*\d+:\d\d[\d:.,]*\W+\d+:\d\d[\d:.,]*\s*")
_ABOUT_THE_FILE = re.compile(r"(WEBVTT|NOTE|STYLE|REGION)(\s|$)")
_STYLING = re.compile(
    r"<rt>.*?</rt>|</?(?:[bisucv]|em|strong|font|span|lang|ruby)(?:[\s.][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}|\{/?[biu]\}",
    re.IGNORECASE | re.DOTALL,
)
_LINE_BREAK = re.compile(r"<br ?/?>|\\[Nh]", re.IGNORECASE)
_ENTITY = re.compile(r"&#?\w+;")

_SPEAKERS = re.compile(r"^(?:\[SPEAKER_\d+\]:|\(speaker [\d?]\)|>>)\s*|\s*\[SPEAKER_TURN\]")
_NO_SPEECH = re.compile(
    r"(?:[\[(] ?(?:blank_audio|silence|music|applause|laughter|inaudible) ?[\])] ?)+", re.IGNORECASE
)
_MILLIONS = re.compile(r"\s*\d{1,3}([.,])\d{3}\1\d{3}\s*")
_SHORTEST_WORD_MILLISECONDS = 100
_TOUCHING_SECONDS = 0.05
_FEWEST_GROWING_CUES = 3


def read_cues(file: Location, text: str) -> Iterator[Row]:
    """Yield each cue. Cues are found by their lines of times, so numbers and blank lines may be missing."""
    lines = text.split("\n")
    starts = [index for index, line in enumerate(lines) if _is_timing(file, index, lines)]
    if not starts and text.strip() and not text.lstrip().upper().startswith("WEBVTT"):
        raise line_error(file, 1, "no cue was found. One begins with times, such as 00:00:01,000 --> 00:00:02,500.")
    for start, following in zip(starts, [*starts[1:], None], strict=False):
        times = _ARROW.match(lines[start])
        assert times is not None
        body = _cue_text(file, start + 2, lines[start + 1 : following], is_last=following is None)
        cells = {"start": times[1], "end": times[2], "text": _plain(body), "underlines": "<u>" in body}
        yield Row(file, f"line {start + 1}", cells)


def lines_of(cue: Row) -> tuple[str, ...]:
    return tuple(filter(None, map(tidy, str(cue.cells["text"]).split("\n"))))


def _is_timing(file: Location, index: int, lines: list[str]) -> bool:
    line = lines[index]
    arrow = _ARROW.match(line[:200])
    if arrow and (_BEGINS_WITH_A_TIME.match(line) or _BEGINS_WITH_A_TIME.match(arrow[2])):
        return True
    if _TWO_TIMES.fullmatch(line[:200]):
        raise line_error(file, index + 1, f"{quoted(line)} needs `-->` between its two times.")
    return False


def _cue_text(file: Location, first_line: int, lines: list[str], is_last: bool) -> str:
    """Take a cue's text from the lines up to the next cue's times, which end in that cue's number or name."""
    filled = [index for index, line in enumerate(lines) if line.strip()]
    if filled and not is_last:
        last = filled[-1]
        stands_alone, touches_next = last > 0 and not lines[last - 1].strip(), last == len(lines) - 1
        # A rolling caption's first line is blank, so a number just below that is something said.
        is_number = lines[last].strip().isdecimal() and ((stands_alone and last > 1) or touches_next)
        if is_number or (file.suffix == ".vtt" and stands_alone and touches_next):
            lines = lines[:last]
    kept: list[str] = []
    after_blank = is_about_the_file = False
    for number, line in enumerate(lines, first_line):
        if after_blank and line.strip():
            is_about_the_file = bool(_ABOUT_THE_FILE.match(line))
            following = lines[number - first_line + 1 :][:1]
            if line.strip().isdecimal() and any(map(str.strip, following)):
                raise line_error(file, number + 1, f"cue {line.strip()} has {quoted(following[0])} for its times.")
        after_blank = not line.strip()
        if not is_about_the_file:
            kept.append(line)
    return "\n".join(kept)


def _plain(text: str) -> str:
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), _STYLING.sub("", _LINE_BREAK.sub(" ", text)))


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
    if (cue.narration.start, cue.narration.end) == (before.narration.start, before.narration.end):
        return 0, ""  # two references of one clip
    touch = _touch(before, cue)
    # After a pause, a cue must bring something new. No screen rolls more than four lines.
    for count in range(min(len(before.lines), len(cue.lines) - (not touch), 4), 0, -1):
        (*old, was), (*new, now) = before.lines[-count:], cue.lines[:count]
        if old == new and (now == was or (touch and now.startswith(was))):
            return count, now.removeprefix(was)
    return 0, ""


def _touch(before: Cue, cue: Cue) -> bool:
    return cue.narration.start <= (before.narration.end or 0) + _TOUCHING_SECONDS
