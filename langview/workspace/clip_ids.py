"""Naming clips in tables, and finding a clip again from what a spreadsheet has left of its times."""

import bisect
import re
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import TypeVar
from urllib.parse import quote, unquote

from langview.records import Span

_SAME_TIME_SECONDS = 0.0051  # a spreadsheet may have rounded to hundredths
_UNSAFE_IN_A_CELL = re.compile(r'^\W|[%,;|"\x00-\x1f]')
_CLIP_ID = re.compile(r"(.+)_(\d+(?:\.\d+)?)-(\d+(?:\.\d+)?)")
_Item = TypeVar("_Item")


def clip_id(take: str, span: Span) -> str:
    """Name a clip, as in `kitchen_2.5-4`. Signs that would start a formula or end a cell are percent-encoded."""
    name = _UNSAFE_IN_A_CELL.sub(lambda sign: quote(sign[0], safe="").replace("-", "%2D"), take)
    return f"{name}_{span_name(span)}"


def span_name(span: Span) -> str:
    return "-".join(f"{seconds:.6f}".rstrip("0").rstrip(".") for seconds in span)


def parse_clip_id(text: str) -> tuple[str, Span]:
    """Give the take and the span that a `clip_id` names.

    Raises:
        ValueError: The text is no such name.
    """
    if not (parts := _CLIP_ID.fullmatch(text)):
        raise ValueError("is not a clip's id, such as kitchen_2.5-4")
    return unquote(parts[1]), (float(parts[2]), float(parts[3]))


class SpanIndex:
    """Finds a clip by its span, give or take rounding, in logarithmic time."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._by_start: dict[float, list[tuple[float, int]]] = {}
        for start, end, index in sorted((*span, index) for index, span in enumerate(spans)):
            self._by_start.setdefault(start, []).append((end, index))
        self._starts = list(self._by_start)

    def nearest(self, span: Span) -> int | None:
        near = [
            (max(abs(start - span[0]), abs(end - span[1])), index)
            for start in _around(self._starts, span[0], float)
            for end, index in _around(self._by_start[start], span[1], itemgetter(0))
        ]
        return min(near)[1] if near else None


def _around(items: list[_Item], seconds: float, key: Callable[[_Item], float]) -> list[_Item]:
    first = bisect.bisect_left(items, seconds - _SAME_TIME_SECONDS, key=key)
    return items[first : bisect.bisect_right(items, seconds + _SAME_TIME_SECONDS, key=key)]
