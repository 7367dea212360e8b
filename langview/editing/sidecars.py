"""The files beside a cut: chapters for players and YouTube, and subtitles."""

import html
import itertools
import math
import re
import textwrap
from collections.abc import Iterator, Sequence

from langview.records import Clip, Step
from langview.video.render.edit import Chapter, from_the_start

_YOUTUBE_LEAST_SECONDS = 10
_YOUTUBE_LEAST_CHAPTERS = 3
_YOUTUBE_DESCRIPTION_BYTES = 5000
_MOST_LINES = 100
_LONGEST_TITLE_BYTES = 200
_LINE_LETTERS = 42
_LINES_A_CUE = 2
# SubRip has no escapes, so what would begin a tag or a line of times becomes a sign that looks like it.
_NO_MARKUP = str.maketrans("<>{}", "\u2039\u203a()")


def chapters_of(steps: Sequence[Step], duration: float) -> tuple[Chapter, ...]:
    """Give a chapter per step, within the video. Chapters cannot overlap, so one ends where the next starts."""
    found: list[tuple[float, float, str]] = []
    limit = duration
    for step in sorted(steps, key=lambda step: (step.start, step.end), reverse=True):
        start, end = max(step.start, 0.0), min(step.end, limit)
        if start < end:
            found.append((start, end, " ".join(step.text.split())))
            limit = start
    return tuple(
        Chapter(start, end, title or f"Step {number}") for number, (start, end, title) in enumerate(reversed(found), 1)
    )


def webvtt(chapters: Sequence[Chapter], duration: float) -> str:
    """Write the track that a web page's `<track kind="chapters">` takes. It has the same chapters as the MP4."""
    cues = (
        f"{number}\n{vtt_time(chapter.start)} --> {vtt_time(chapter.end)}\n{html.escape(chapter.title, quote=False)}\n"
        for number, chapter in enumerate(from_the_start(chapters, duration), 1)
    )
    return "\n".join(["WEBVTT\n", *cues])


def youtube_list(chapters: Sequence[Chapter], duration: float) -> str | None:
    """Write the lines for a video's description, or give None where YouTube would ignore them.

    It wants the first at 0:00 and at least three, each of ten seconds or more. A shorter one joins a neighbour.
    """
    least = _YOUTUBE_LEAST_SECONDS
    if len(chapters) >= _MOST_LINES:
        least = max(least, math.ceil(duration / _MOST_LINES))
    lines: list[tuple[int, list[str]]] = [(0, [])]
    for chapter in chapters:
        start = math.floor(chapter.start + 1e-6)
        if start - lines[-1][0] >= least and duration - start >= least:
            lines.append((start, []))
        lines[-1][1].append(chapter.title)
    if len(lines) < _YOUTUBE_LEAST_CHAPTERS:
        return None
    room = min(_LONGEST_TITLE_BYTES, _YOUTUBE_DESCRIPTION_BYTES // len(lines) - len("000:00:00 \n"))
    return "".join(f"{_youtube_time(start)} {_youtube_title(titles, room)}\n" for start, titles in lines)


def vtt_time(seconds: float) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}.{milliseconds:03}"


def _youtube_time(seconds: int) -> str:
    hours, minutes = divmod(seconds // 60, 60)
    return f"{hours}:{minutes:02}:{seconds % 60:02}" if hours else f"{minutes}:{seconds % 60:02}"


def _youtube_title(titles: Sequence[str], room: int) -> str:
    """A description may hold no angle brackets, and a time in a title would be read as another chapter's."""
    title = " / ".join(dict.fromkeys(titles)) or "Start"
    title = re.sub(r"(?<=\d):(?=\d\d)", "\u2236", title).replace("<", "\u2039").replace(">", "\u203a")
    if len(title.encode()) <= room:
        return title
    return title.encode()[: room - 3].decode(errors="ignore").rstrip() + "\u2026"


def subrip(said: Sequence[Clip], duration: float) -> str:
    """Write each clip's words as spoken, in the one format that players, video sites and all three editors take."""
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
