"""From narrations to clips. See docs/footage.md for the rule."""

import dataclasses
import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence

from langview.datasets.plan import Narration
from langview.records import Clip, Span

_WHOLE_TAKE = 0.95
"""A narration that lasts for this share of its take covers all of it."""


def mean_gap(narrations: Iterable[Narration]) -> float | None:
    """Give beta, the mean gap between a take's timestamps, or None where it has fewer than two."""
    times = {narration.start for narration in narrations if narration.end is None}
    return (max(times) - min(times)) / (len(times) - 1) if len(times) > 1 else None


def mean_of_gaps(takes: Iterable[Iterable[Narration]]) -> float | None:
    """Give alpha, the mean of beta over the takes that have one."""
    gaps = [gap for gap in map(mean_gap, takes) if gap is not None]
    return statistics.fmean(gaps) if gaps else None


def narrated_clips(narrations: Sequence[Narration], alpha: float | None, duration: float) -> list[Clip]:
    """Make one clip of each span, cut off at the take's end. Narrations that begin after it are left out."""
    beta = mean_gap(narrations)
    reach = beta / (2 * alpha) if beta and alpha else 0.5
    times = [0.0, *sorted({narration.start for narration in narrations if narration.end is None}), math.inf]
    around = {
        time: (max(time - reach, before), min(time + reach, after))
        for before, time, after in zip(times, times[1:], times[2:], strict=False)
    }
    groups: defaultdict[Span, list[Narration]] = defaultdict(list)
    for narration in narrations:
        if is_within(narration, duration):
            start, end = around[narration.start] if narration.end is None else (narration.start, narration.end)
            groups[round(start, 6), round(min(end, duration), 6)].append(narration)
    return [_clip(span, groups[span]) for span in sorted(groups)]


def is_within(narration: Narration, duration: float) -> bool:
    return narration.start < duration or (narration.start == duration and narration.end is None)


def _clip(span: Span, narrations: list[Narration]) -> Clip:
    seen = [narration.ego_visible for narration in narrations if narration.ego_visible is not None]
    return Clip(
        start=span[0],
        end=span[1],
        # Sorted, so that sorting the file's rows changes nothing.
        narrations=tuple(sorted({narration.text for narration in narrations if narration.text})),
        spoken=next((narration.spoken for narration in narrations if narration.spoken), None),
        best_exo=tuple(sorted(narration.best_exo for narration in narrations if narration.best_exo)),
        ego_visible=2 * sum(seen) >= len(seen) if seen else None,
        good=tuple(sorted({names for narration in narrations for names in narration.good})),
        poor=tuple(sorted({names for narration in narrations for names in narration.poor})),
    )


def window_clips(duration: float, seconds: float) -> list[Clip]:
    """Cover a take with clips of one length. The last takes up what is left over."""
    return [Clip(start=round(start, 6), end=round(end, 6)) for start, end in _windows(0.0, duration, seconds)]


def _windows(start: float, end: float, seconds: float) -> Iterable[Span]:
    edges = [start + index * seconds for index in range(max(1, round((end - start) / seconds)))]
    return itertools.pairwise([*edges, end])


def is_whole(start: float, end: float, duration: float) -> bool:
    return min(end, duration) - start >= _WHOLE_TAKE * duration


def in_windows(narrations: Iterable[Narration], duration: float, seconds: float) -> list[Narration]:
    """Repeat a narration of the whole take for each of its windows, so that the best view can change within it."""
    found: list[Narration] = []
    for each in narrations:
        if each.end is not None and is_whole(each.start, each.end, duration):
            windows = _windows(each.start, min(each.end, duration), seconds)
            found += (dataclasses.replace(each, start=start, end=end) for start, end in windows)
        else:
            found.append(each)
    return found
