"""Narration and step files."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from langview.datasets import limits
from langview.datasets.plan import Narration
from langview.datasets.readers.judgements import typed_names
from langview.datasets.readers.subtitles import Cue, each_line_once, in_seconds, lines_of, read_cues, speech_only
from langview.datasets.readers.tables import TABLE_SUFFIXES, read_rows, read_text
from langview.datasets.readers.values import Columns, Row, parse_seconds, tidy
from langview.errors import InputError
from langview.io import Location
from langview.records import Step

NARRATION_SUFFIXES = (*TABLE_SUFFIXES, ".srt", ".vtt")
NARRATION_COLUMNS = Columns(
    (("start", "end", "text"), ("timestamp", "text"), ("start", "duration", "text")), optional=("good", "poor")
)
STEP_COLUMNS = Columns((("start", "end", "text"),))


def read_narrations(
    file: Location, encoding: str | None = "utf-8", take_seconds: Callable[[], float] = lambda: math.inf
) -> list[Narration]:
    """`take_seconds` is asked only where the times may be seconds or milliseconds."""
    rows = list(itertools.islice(_rows(file, NARRATION_COLUMNS, encoding), limits.NARRATIONS_PER_TAKE + 1))
    if len(rows) > limits.NARRATIONS_PER_TAKE:
        raise InputError(f"{file}: there are more than {limits.NARRATIONS_PER_TAKE:,} narrations, which is the limit.")
    if file.suffix in TABLE_SUFFIXES:
        return narrations_of_a_table(rows, take_seconds)
    # An empty cue only clears the screen, while an empty cell leaves a clip that is yet to be described.
    cues = [Cue(_narrations_in(row)[0], lines_of(row), bool(row.cells["underlines"])) for row in rows]
    return [narration for narration in speech_only(each_line_once(cues)) if narration.text]


def narrations_of_a_table(rows: Sequence[Row], take_seconds: Callable[[], float]) -> list[Narration]:
    return speech_only([narration for row in in_seconds(rows, take_seconds) for narration in _narrations_in(row)])


def read_steps(file: Location, encoding: str | None = "utf-8") -> list[Step]:
    return steps_in(_rows(file, STEP_COLUMNS, encoding))


def _rows(file: Location, columns: Columns, encoding: str | None) -> Iterator[Row]:
    if file.suffix in TABLE_SUFFIXES:
        return read_rows(file, columns, encoding=encoding)
    return read_cues(file, read_text(file, encoding=encoding))


def _narrations_in(row: Row) -> list[Narration]:
    """Read one row, whose text may be a list of several narrations of one clip."""
    start, end = (_time(row, "timestamp"), None) if _is_a_moment(row) else span_in(row)
    texts = row.cells["text"]
    good, poor = typed_names(row, "good"), typed_names(row, "poor")
    return [
        Narration(start, end, _text(row, text), good=good, poor=poor)
        for text in (texts if isinstance(texts, list) and texts else [texts])
    ]


def steps_in(rows: Iterable[Row]) -> list[Step]:
    steps = [(*span_in(row, "step"), _text(row, row.cells["text"])) for row in rows]
    return [Step(start=start, end=end, text=text) for start, end, text in sorted(steps)]


def span_in(row: Row, what: str = "clip") -> tuple[float, float]:
    start = _time(row, "start")
    if "end" not in row.cells:
        return start, round(start + _time(row, "duration"), 6)
    end = _time(row, "end")
    if end < start:
        raise row.error(f"the {what} ends ({end} s) before it starts ({start} s).")
    return start, end


def _is_a_moment(row: Row) -> bool:
    can_have_span = "start" in row.cells and ("end" in row.cells or "duration" in row.cells)
    return not can_have_span or (row.has("timestamp") and not row.has("start"))


def _time(row: Row, column: str) -> float:
    seconds = row.need(column, parse_seconds)
    if seconds < 0:
        raise row.error(f"`{column}` is {seconds} s, and may not be negative.")
    return seconds


def _text(row: Row, value: object) -> str:
    try:
        return parse_text(value)
    except ValueError as error:
        raise row.error(f"`text` {error}.") from None


def parse_text(value: object) -> str:
    if value and isinstance(value, dict | list):
        raise ValueError("must be text")
    text = "" if value in (None, []) else tidy(str(value))
    if len(text) > limits.NARRATION_CHARACTERS:
        raise ValueError(f"has {len(text):,} characters, and the limit is {limits.NARRATION_CHARACTERS:,}")
    return text
