"""Writing a take's edit to a file of the kind that its ending names."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from langview.config import Settings
from langview.editing.edit import plan_edit
from langview.editing.optimum import stretches
from langview.editing.scores import Scores
from langview.errors import InputError
from langview.media.frames import MissingFrame, read_frames
from langview.media.render import NoPicture, render_mp4
from langview.media.render_edit import Canvas, Edit
from langview.progress import log
from langview.records import Problem, Span, Take, View
from langview.storage import Location

WRITERS: dict[str, Callable[[Edit, Path, Settings], None]] = {".mp4": render_mp4}
"""By ending. Each fills a local path."""


def check_ending(out: Location) -> None:
    if out.suffix not in WRITERS:
        raise InputError(f"{out}: the name of a cut must end in {' or '.join(WRITERS)}.")
    if out.is_dir():
        raise InputError(f"{out}: this is a folder. Name a file.")


def check_is_no_input(out: Location, take: Take, source: Location) -> None:
    tracks = [*take.views, *([take.sound] if take.sound else [])]
    beside_the_footage = _same(out.parent, source)
    # A video in the take's folder is an input even where it was set aside as unreadable.
    if (beside_the_footage and out.exists()) or any(
        _same(out, Location.of(file.uri)) for track in tracks for file in track.files
    ):
        raise InputError(f"{out}: this is an input of the take, and is never overwritten. Name another file.")
    if beside_the_footage:
        log.warning("%s will count as a view of the take from now on. Move it elsewhere afterwards.", out)


def write_edit(take: Take, scores: Scores, out: Location, settings: Settings) -> tuple[Edit, list[Problem]]:
    """Plan and write. Where a view turns out to be damaged, plan again without its damaged spans."""
    damaged: dict[str, list[Span]] = {}
    problems = []
    while True:
        edit = plan_edit(take, scores, settings.cut, damaged)
        try:
            with out.staged() as scratch:
                WRITERS[out.suffix](edit, scratch, settings)
        except NoPicture as fault:
            if fault.view.name in damaged:
                raise
            log.info("View %s is damaged: looking for the frames that it lacks.", fault.view.name)
            damaged[fault.view.name] = _damaged_spans(fault.view, edit.canvas, settings)
            problems.append(Problem(take=take.name, view=fault.view.name, stage="cut", reason=str(fault)))
        else:
            reasons = [
                f"no view has a picture from {start:g} to {end:g} s; it is black." for start, end in edit.holes()
            ]
            return edit, problems + [Problem(take=take.name, stage="cut", reason=reason) for reason in reasons]


def _damaged_spans(view: View, canvas: Canvas, settings: Settings) -> list[Span]:
    times = canvas.sampled_times(view, 0, canvas.frames).tolist()
    missing = [isinstance(frame, MissingFrame) for frame in read_frames(view, times, (16, 16), settings.media.decoder)]
    return [(canvas.seconds(first), canvas.seconds(stop)) for first, stop in stretches(np.array(missing))]


def _same(one: Location, other: Location) -> bool:
    """See through links, and through file systems that ignore case."""
    if one.is_local and other.is_local and one.exists() and other.exists():
        return os.path.samefile(one.uri, other.uri)
    return one == other
