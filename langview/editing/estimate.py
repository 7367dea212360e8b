"""Saying at the start how long a cut will take."""

import contextlib
import logging
import tempfile
import time
import timeit
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from langview.config.cut import CutSettings
from langview.editing.edit import sound_sources
from langview.errors import InputError
from langview.records import Take
from langview.runtime.progress import duration, log
from langview.video.render import render
from langview.video.render_edit import Canvas, Edit, Shot, Sound

_LONG_TAKE_SECONDS = 60
_LONG_WAIT_SECONDS = 10
_FEW_PIXELS = 3e8  # a few seconds of rendering
_TRIAL_PIXELS, _TRIAL_FRAMES = 40_000_000, (30, 300)


def is_listening() -> bool:
    return log.isEnabledFor(logging.INFO)


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """Keep a trial's progress off the terminal."""
    level = log.level
    log.setLevel(max(level, logging.WARNING))
    try:
        yield
    finally:
        log.setLevel(level)


def pixels(canvas: Canvas) -> int:
    return canvas.width * canvas.height * canvas.frames


def announce(take: Take, canvas: Canvas | None, settings: CutSettings, before: dict[str, float | None]) -> None:
    """Tell the user, if the cut is a long one. `canvas` is None where nothing is rendered.

    `before` has the seconds of each stage that precedes rendering, or None where its speed is not known.
    """
    if not is_listening():
        return
    parts = dict(before)
    is_long = take.duration >= _LONG_TAKE_SECONDS
    if canvas and (parts or is_long or pixels(canvas) > _FEW_PIXELS):
        parts["rendering"] = render_seconds(take, canvas, settings)
    total = sum(seconds or 0 for seconds in parts.values())
    if parts and (is_long or total >= _LONG_WAIT_SECONDS or None in parts.values()):
        log.info("%s", expectation(parts))


def expectation(parts: dict[str, float | None]) -> str:
    known = {name: seconds for name, seconds in parts.items() if seconds is not None}
    unknown = " and ".join(name for name in parts if name not in known)
    if not known:
        return f"The time depends on {unknown}, whose speed is not known yet. Its progress shows what is left."
    shares = ", ".join(f"{name} {_roughly(seconds)}" if len(known) > 1 else name for name, seconds in known.items())
    rest = f", plus {unknown}, whose speed is not known yet" if unknown else ""
    return f"Expected to take about {_roughly(sum(known.values()))} ({shares}){rest}."


def _roughly(seconds: float) -> str:
    step = 1 if seconds < 20 else 5 if seconds < 90 else 60 if seconds < 5400 else 300
    return duration(max(1, round(seconds / step)) * step)


def core_gflops() -> float:
    """Time one core on matrices that are too small to be shared among threads."""
    matrices = np.ones((100, 64, 64), np.float32)
    seconds = min(timeit.repeat(lambda: matrices @ matrices, number=1, repeat=10))
    return 2 * 100 * 64**3 / seconds / 1e9


def render_seconds(take: Take, canvas: Canvas, settings: CutSettings) -> float | None:
    """Time a short trial on this machine, with the take's own footage. None where no view can be read."""
    fewest, most = _TRIAL_FRAMES
    frames = min(
        canvas.frames, max(fewest, min(most, canvas.frames // 20, _TRIAL_PIXELS // canvas.width // canvas.height))
    )
    placed = [view for view in take.views if view.placed]
    for view in sorted(placed, key=lambda view: (-round(view.span[1] - view.span[0]), -view.width * view.height)):
        # The trial starts at each file's first frame, so that it does not time a seek.
        moved = view.model_copy(update={"offset": 0.0})
        count = max(1, min(frames, int(moved.spans[0][1] * canvas.rate)))
        views = tuple(other.model_copy(update={"offset": 0.0}) for other in take.views)
        sounds = tuple(Sound(0, count, track) for track in sound_sources(take, settings.sound)[:1])
        trial = Edit(
            take.model_copy(update={"views": views}), replace(canvas, frames=count), (Shot(0, count, moved),), sounds
        )
        with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(InputError):
            began = time.monotonic()
            render(trial, Path(scratch) / "trial.mp4", settings, lambda _: None)
            return (time.monotonic() - began) * canvas.frames / count
    return None
