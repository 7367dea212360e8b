"""The geometry of the report's charts. Places are in percent of the plot, so a chart fits any width."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

Point: TypeAlias = tuple[float, float]

_MARGIN = 4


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
