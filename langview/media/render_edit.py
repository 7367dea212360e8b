"""An edit: all that a writer needs to know. Its clock is the take's, counted in frames of the finished video."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from langview.records import Span, Track, View


@dataclass(frozen=True)
class Canvas:
    width: int
    height: int
    rate: Fraction
    frames: int

    def seconds(self, frame: int) -> float:
        return float(frame / self.rate)

    def sampled_times(self, view: View, first: int, stop: int) -> NDArray[np.float64]:
        """Give the times at which a view is read for these frames.

        Each lies half a frame in, as far as can be from the next change of picture, so that
        timestamps which are rounded or uneven neither repeat a frame nor drop one.
        """
        rate = float(self.rate)
        return np.arange(first, stop, dtype=np.float64) / rate + 0.5 / max(rate, view.fps)


@dataclass(frozen=True)
class Shot:
    first: int
    stop: int
    view: View


@dataclass(frozen=True)
class Sound:
    first: int
    stop: int
    track: Track


@dataclass(frozen=True)
class Chapter:
    """In seconds."""

    start: float
    end: float
    title: str


@dataclass(frozen=True)
class Edit:
    """Shots, sounds and chapters are each in order, and do not overlap."""

    canvas: Canvas
    shots: tuple[Shot, ...]
    sounds: tuple[Sound, ...] = ()
    chapters: tuple[Chapter, ...] = ()

    def holes(self) -> list[Span]:
        """Give the spans, in seconds, that no shot covers."""
        starts = [0, *(shot.stop for shot in self.shots)]
        ends = [*(shot.first for shot in self.shots), self.canvas.frames]
        seconds = self.canvas.seconds
        return [(seconds(start), seconds(end)) for start, end in zip(starts, ends, strict=True) if start < end]
