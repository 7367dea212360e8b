"""An edit: all that a writer needs to know. Its clock is the take's, counted in frames of the finished video."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from langview.records import Take, Track, View
from langview.video.colours import BT709
from langview.video.reader import SLACK_SECONDS


@dataclass(frozen=True)
class Canvas:
    width: int
    height: int
    rate: Fraction
    frames: int
    matrix: int = BT709

    def seconds(self, frame: int) -> float:
        return float(frame / self.rate)

    def sampled_times(self, view: View, first: int, stop: int) -> NDArray[np.float64]:
        """Give the times at which a view is read for these frames.

        Each lies half a frame in, as far as can be from the next change of picture, so that
        timestamps which are rounded or uneven neither repeat a frame nor drop one.
        """
        rate = float(self.rate)
        times = np.arange(first, stop, dtype=np.float64) / rate
        halves = np.array([0.5 / max(rate, file.fps or view.fps) for file in view.files])
        return np.asarray(times + halves[in_files(view, times + halves.min())[0]])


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
    """Shots, sounds and chapters are each in order. Only sounds may overlap, and are then heard together."""

    take: Take
    canvas: Canvas
    shots: tuple[Shot, ...]
    sounds: tuple[Sound, ...] = ()
    chapters: tuple[Chapter, ...] = ()


def from_the_start(chapters: Sequence[Chapter], duration: float) -> list[Chapter]:
    """Cover the whole video, as players expect: each chapter lasts until the next, and the first starts at 0."""
    marks = {round(chapter.start, 3): chapter.title for chapter in chapters}
    if marks and 0 not in marks:
        marks = {0.0: "Start"} | marks
    ends = [*list(marks)[1:], duration]
    return [Chapter(start, end, title) for (start, title), end in zip(marks.items(), ends, strict=False)]


def in_files(track: Track, times: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """Give, for times of the take that a track covers, the index of the file and the seconds into it."""
    starts = np.array(track.starts)
    seconds = track.offset + times * (1 + track.drift)
    files = np.searchsorted(starts[1:], seconds + SLACK_SECONDS, side="right")
    return files, np.maximum(seconds - starts[files], 0)


def grid_for(views: int) -> tuple[int, int]:
    """Give the columns and the rows of a review."""
    columns = math.ceil(math.sqrt(views))
    return columns, math.ceil(views / columns)
