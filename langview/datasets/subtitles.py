"""SubRip and WebVTT cues, as rows of start, end and text."""

import html
import re
from collections.abc import Iterator

from langview.datasets.rows import Row
from langview.datasets.values import quoted, tidy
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
