"""The report's figures: charts of training and of sweeps, and each take's labels and selections along its time.

A chart's places are in percent of the plot, so that it fits any width.
"""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.io import Location
from langview.models.selector.card import Card
from langview.records import Clip
from langview.reporting.summary import TakeResults
from langview.training.cards import HISTORY
from langview.training.ranking import Ranking, named, rankings, with_spread
from langview.training.search import SEED, read_trials, shown
from langview.workspace import Run
from langview.workspace.files import read_json

Point: TypeAlias = tuple[float, float]

_MARGIN = 4
_MEASURES = {
    "view_loss": "View loss",
    "accuracy": "Accuracy",
    "pose_loss": "Pose loss",
    "pose_accuracy": "Pose accuracy",
}
_PLAIN_METRICS = ("score", "soda_d")
_MOST_SETTINGS = 20
_STYLES = {"stopped early": "faint", "finished": "selector", "best": "winner"}
_MOST_CATEGORIES = 8

COLOURS = 10
"""The style sheet has the classes c0 to c9."""
COLUMNS = 1000
LANE_HEIGHT = 12
_MOST_TICKS = 7
_TICK_SECONDS = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: list[tuple[float, str]]

    def place(self, value: float) -> float:
        return round(_MARGIN + (100 - 2 * _MARGIN) * (value - self.low) / (self.high - self.low), 2)


@dataclass(frozen=True)
class Series:
    name: str
    style: str
    """A class of the style sheet."""
    points: Sequence[Point]
    joined: bool = True
    note: str = ""
    """What the pointer shows on it."""


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    x: Axis
    y: Axis
    series: list[Series]
    marks: dict[float, str] = field(default_factory=dict)
    """Upright lines, by their x."""

    def places(self, series: Series) -> list[Point]:
        return [(self.x.place(x), round(100 - self.y.place(y), 2)) for x, y in series.points]

    def legend(self) -> dict[str, str]:
        return {series.name: series.style for series in self.series}


def number_axis(values: Iterable[float], *, whole: bool = False, percent: bool = False) -> Axis:
    """Span the values with about five ticks at round numbers."""
    numbers = list(values)
    low, high = min(numbers), max(numbers)
    if high - low <= 1e-9 * max(1, abs(high)):
        room = 1 if whole else abs(high) / 10 or 0.1
        low, high = low - room, high + room
    power = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = max(next(power * times for times in (1, 2, 5, 10) if (high - low) / (power * times) <= 5), whole)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    if not whole:
        first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
        low, high = first * step, last * step
    ticks = [at * step for at in range(first, last + 1) if not (percent and at * step > 1 + 1e-9)]
    return Axis(low, high, [(tick, f"{100 * tick:.6g}%" if percent else f"{tick:.6g}") for tick in ticks])


def category_axis(names: Sequence[str]) -> Axis:
    """Put the names at 0, 1, 2 and so on."""
    return Axis(-0.4, len(names) - 0.6, list(enumerate(names)))


def log_axis(values: Iterable[float]) -> Axis:
    """For points that are given as their logarithms to base 10."""
    powers = number_axis(values, whole=True)
    return Axis(powers.low, powers.high, [(tick, f"{10.0**tick:g}") for tick, _ in powers.ticks])


Row = dict[str, Any]


@dataclass(frozen=True)
class Sweep:
    kind: str
    metric: str
    trials: int
    failed: int
    best: str | None
    """None until it has ended."""
    verdict: list[str]
    settings: list[tuple[str, str, int, bool, bool]]
    """The leading ones: name, mean and spread, seeds, whether it is chosen, and whether it ties with the best."""
    charts: list[Chart]


def training_charts(run: Run, card: Card) -> list[Chart]:
    history: list[Row] = read_json(run.selector / HISTORY) or []
    charts = []
    for measure, title in _MEASURES.items():
        series = []
        for split, style in (("train", "faint"), ("validation", "selector")):
            key = f"{split}_{measure}"
            if points := [(row["epoch"], row[key]) for row in history if _known(row.get(key))]:
                series.append(Series(split, style, points))
        if series:
            epochs = number_axis((row["epoch"] for row in history), whole=True)
            values = number_axis((y for each in series for _, y in each.points), percent="accuracy" in measure)
            charts.append(Chart(title, "epoch", epochs, values, series, {card.kept_epoch: "kept"}))
    return charts


def sweep_charts(run: Run) -> list[Sweep]:
    """Give each sweep that the run has begun."""
    return [_sweep(run, kind, ranking) for kind, ranking in rankings(run).items()]


def _sweep(run: Run, kind: str, ranking: Ranking) -> Sweep:
    rows, metric = ranking.rows, ranking.notes.metric
    # Sorted so that the best is drawn on top.
    done = sorted((row for row in rows if _known(row["metric"])), key=lambda row: list(_STYLES).index(_group(row)))
    keys = [key for key in (*ranking.notes.keys, SEED) if len({shown(row[key]) for row in rows}) > 1]
    charts = [_key_chart(key, done, keys, metric) for key in keys if key != SEED and done]
    if done and (curves := _trial_curves(run.folder / kind, rows)):
        series = [_series(row, keys, list(enumerate(curves[row["trial"]], 1)), joined=True) for row in done]
        epochs = number_axis((x for each in series for x, _ in each.points), whole=True)
        values = number_axis((y for each in series for _, y in each.points), percent=metric not in _PLAIN_METRICS)
        charts.insert(0, Chart("Each trial", "epoch", epochs, values, series))
    settings = [
        (named(each.point), with_spread(each.mean, each.std), len(each.values), each.is_chosen, bool(tied))
        for each, tied in zip(ranking.settings[:_MOST_SETTINGS], ranking.tied, strict=False)
        if each.mean is not None
    ]
    best = None if ranking.best_trial is None else _describe(done[-1], keys)
    return Sweep(
        kind, metric, ranking.notes.planned, ranking.counts["failed"], best, ranking.verdict(), settings, charts
    )


def _trial_curves(folder: Location, rows: Sequence[Row]) -> list[list[float]] | None:
    """Find the record that the table was made from. A later sweep may have begun another, or added to this one."""
    for file in (entry.location for entry in folder.entries() if entry.location.suffix == ".json"):
        curves = [trial.metrics for trial in read_trials(file)]
        pairs = zip(rows, curves, strict=False)
        if len(curves) >= len(rows) and all(row["metric"] in (None, *curve[-1:]) for row, curve in pairs):
            return curves
    return None


def _key_chart(key: str, rows: Sequence[Row], keys: Sequence[str], metric: str) -> Chart:
    tried = [row[key] for row in rows]
    are_numbers = all(type(value) in (int, float) for value in tried)
    values = sorted(set(tried)) if are_numbers else sorted(set(tried), key=shown)
    places: Sequence[float]
    if not are_numbers or len(values) <= _MOST_CATEGORIES:
        places, axis = list(map(values.index, tried)), category_axis([shown(value)[-14:] for value in values])
    elif values[0] > 0 and 5 * values[len(values) // 2] < values[-1]:
        axis = log_axis(places := [math.log10(value) for value in tried])
    else:
        places, axis = tried, number_axis(tried)
    series = [_series(row, keys, [(x, row["metric"])], joined=False) for x, row in zip(places, rows, strict=True)]
    return Chart(
        key, "", axis, number_axis((row["metric"] for row in rows), percent=metric not in _PLAIN_METRICS), series
    )


def _series(row: Row, keys: Sequence[str], points: Sequence[tuple[float, float]], *, joined: bool) -> Series:
    return Series(_group(row), _STYLES[_group(row)], points, joined, _describe(row, keys))


def _group(row: Row) -> str:
    return "best" if row["best"] else "stopped early" if row["status"] == "stopped" else "finished"


def _describe(row: Row, keys: Sequence[str]) -> str:
    settings = ", ".join(f"{key}={shown(row[key])}" for key in keys)
    return f"trial {row['trial']}{f' ({settings})' if keys else ''} at {row['metric']:.3f}"


def _known(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


@dataclass(frozen=True)
class Timeline:
    take: str
    seconds: float
    splits: Sequence[str]
    colours: dict[str, int]
    lanes: dict[str, dict[str, str]]
    """For the labels, the corrections among them and the selector, an SVG path by view."""
    shown: Sequence[Clip]
    """The clips that the page has, to link to."""

    @property
    def ticks(self) -> range:
        """Give round seconds for the time axis."""
        least = self.seconds / _MOST_TICKS
        step = next((step for step in _TICK_SECONDS if step >= least), 3600 * math.ceil(least / 3600))
        return range(0, int(self.seconds) + 1, step)


def take_colours(views: Sequence[str], common: Mapping[str, int]) -> dict[str, int]:
    """Give a common view the colour that it has everywhere, and any other one that is free in this take."""
    taken = {common[view] for view in views if view in common}
    free = itertools.cycle([colour for colour in range(COLOURS) if colour not in taken] or range(COLOURS))
    return {view: common[view] if view in common else next(free) for view in views}


def timeline(results: TakeResults, common: Mapping[str, int], shown: Sequence[Clip]) -> Timeline:
    take, names = results.take, [view.name for view in results.take.views]
    spans = np.array([clip.span for clip in take.clips]).reshape(-1, 2)
    seconds = max(take.duration, spans.max(initial=0), 1e-3)
    lanes = {
        lane: {names[view]: path for view, path in lane_paths(spans / seconds, marks).items()}
        for lane, marks in (
            ("labels", results.best),
            ("corrected", results.best & results.corrected[:, None]),
            ("selector", results.chosen),
        )
        if marks.any()
    }
    splits = list(dict.fromkeys(clip.split for clip in take.clips))
    return Timeline(take.name, seconds, splits, take_colours(names, common), lanes, shown)


def lane_paths(spans: NDArray[np.float64], marks: NDArray[np.bool_]) -> dict[int, str]:
    """Draw clips x views over spans from 0 to 1. Tied views share the height.

    Each column shows one clip, so a path's length is bounded however many clips there are.
    """
    columns: list[tuple[int, ...]] = [()] * COLUMNS
    edges = (spans * COLUMNS).round().astype(int).clip(0, COLUMNS)
    for (first, stop), row in zip(edges.tolist(), marks.tolist(), strict=True):
        if views := tuple(view for view, is_marked in enumerate(row) if is_marked):
            first = min(first, COLUMNS - 1)
            stop = max(stop, first + 1)
            columns[first:stop] = [views] * (stop - first)
    paths: dict[int, str] = {}
    left = 0
    for views, stretch in itertools.groupby(columns):
        width = len(list(stretch))
        for place, view in enumerate(views):
            height = LANE_HEIGHT / len(views)
            paths[view] = paths.get(view, "") + f"M{left} {place * height:.3g}h{width}v{height:.3g}H{left}z"
        left += width
    return paths
