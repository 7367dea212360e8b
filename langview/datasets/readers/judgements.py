"""Files in which people name views of clips: corrections and judgements."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from langview.datasets import limits
from langview.datasets.readers.tables import no_rows, read_rows
from langview.datasets.readers.values import (
    Columns,
    Row,
    parse_name,
    parse_seconds,
    quoted,
    resolve_name,
    resolve_names,
)
from langview.io import Location
from langview.records import Span
from langview.workspace.clip_ids import SpanIndex, parse_clip_id, span_name

CORRECTION_COLUMNS = Columns(
    (("take", "start", "end", "best"), ("clip_id", "best")), optional=("source", "confidence", "model_best")
)
WITHDRAWAL_COLUMNS = Columns((("take", "start", "end"), ("clip_id",)))
JUDGEMENT_COLUMNS = Columns(
    (("take", "start", "end", "good", "poor"), ("clip_id", "good", "poor")), optional=("source",)
)

_BETWEEN_NAMES = re.compile(r"""[\s,;|/+&\[\](){}"'\u2018\u2019\u201c\u201d\u201e\uff0c\u3001]+""")
_NO_NAME = ("-", "none", "na", "n/a", "#n/a", "nan", "null", "")
_ROUNDED_SECONDS = 0.5


def typed_names(row: Row, column: str) -> tuple[str, ...]:
    """Give a cell's list, or its text as one entry. Only a take's views can tell where such a text parts."""
    value = row.cells[column] if row.has(column) else []
    if isinstance(value, str) and value.lstrip().startswith("["):
        with contextlib.suppress(ValueError, RecursionError):
            value = json.loads(value)
    return tuple(parse_name(item) for item in (value if isinstance(value, list) else [value]) if item is not None)


def views_named(entries: Iterable[str], views: Sequence[str]) -> tuple[str, ...]:
    """Give the views that typed names stand for, in the take's order. A view's own name may hold spaces.

    Raises:
        ValueError: A name is none of the views. The message follows the take's name.
    """
    found: set[str] = set()
    for entry in entries:
        if whole := resolve_name(entry, views):
            found.add(whole)
        elif entry.casefold() not in _NO_NAME:
            found.update(_views_in(entry, views))
    return tuple(view for view in views if view in found)


def _views_in(text: str, views: Sequence[str]) -> Iterator[str]:
    spelt: defaultdict[str, list[str]] = defaultdict(list)
    for view in views:
        spelt[" ".join(_words(view))].append(view)
    words = _words(text)
    longest = max(len(name.split()) for name in spelt)
    while words:
        for count in range(min(longest, len(words)), 0, -1):
            if (name := resolve_name(" ".join(words[:count]), spelt)) and len(spelt[name]) == 1:
                yield spelt[name][0]
                words = words[count:]
                break
        else:
            raise ValueError(f"has no view {quoted(words[0])}, only {', '.join(views)}.")


def _words(text: str) -> list[str]:
    return list(filter(None, _BETWEEN_NAMES.split(text)))


def views_in(row: Row, column: str, take: str, views: Sequence[str]) -> tuple[str, ...]:
    try:
        return views_named(typed_names(row, column), views)
    except ValueError as error:
        raise row.error(f"the take {take!r} {error}") from None


def rows_by_take(
    file: Location, columns: Columns, takes: Collection[str], encoding: str | None
) -> dict[str, list[tuple[Row, Span]]]:
    """Read a whole file, and give each take's rows with the spans that they name.

    Raises:
        InputError: The file cannot be read, has no rows, or names a take that is not among `takes`.
    """
    rows = [(row, *_clip_named(row)) for row in read_rows(file, columns, limits.DATASET_FILE_BYTES, encoding)]
    if not rows:
        raise no_rows(file)
    known = set(takes)
    typed = {name for row, name, _ in rows} | {row.get("take", parse_name) or name for row, name, _ in rows}
    meant = resolve_names(typed, known)
    found = defaultdict(list)
    for row, name, span in rows:
        take, also = (meant.get(each, each) for each in (name, row.get("take", parse_name) or name))
        if take not in known or also not in known:
            raise row.error(f"the workspace has no take {quoted(also if take in known else take)}.")
        if also != take:
            raise row.error("`take` is not the take of `clip_id`. Mend one, or delete its column.")
        found[take].append((row, span))
    return dict(found)


def _clip_named(row: Row) -> tuple[str, Span]:
    if row.has("clip_id") or not {"take", "start", "end"} <= set(row.cells):
        return row.need("clip_id", lambda cell: parse_clip_id(parse_name(cell)))
    return row.need("take", parse_name), (row.need("start", parse_seconds), row.need("end", parse_seconds))


def with_clips(take: str, rows: Iterable[tuple[Row, Span]], spans: Sequence[Span]) -> Iterator[tuple[Row, int]]:
    """Give each row with the place of its clip among `spans`.

    Raises:
        InputError: A row names none of them, or two.
    """
    index = SpanIndex(spans)
    for row, span in rows:
        if (clip := index.nearest(span)) is None:
            nearest = min(spans, key=lambda other: _apart(other, span), default=None)
            advice = f" The nearest is {span_name(nearest)} s." if nearest else ""
            raise row.error(f"the take {take!r} has no clip {span_name(span)} s.{advice}")
        if row.has("start") and row.has("end"):
            times = row.need("start", parse_seconds), row.need("end", parse_seconds)
            if index.nearest(times) not in (None, clip) or _apart(times, span) > _ROUNDED_SECONDS:
                raise row.error("`start` and `end` are not those of `clip_id`. Mend them, or delete their columns.")
        yield row, clip


def _apart(one: Span, other: Span) -> float:
    return max(abs(one[0] - other[0]), abs(one[1] - other[1]))
