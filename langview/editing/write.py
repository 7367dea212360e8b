"""Writing a take's edit to a file of the kind that its ending names, with its chapters beside it."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from langview.config import Settings
from langview.editing.plan import frames_of, plan_edit
from langview.editing.scores import Scores
from langview.editing.shots import stretches
from langview.editing.sidecars import subrip, webvtt, youtube_list
from langview.editing.target import VIDEO, chapter_files, checked_canvas, is_same, subtitle_file
from langview.editing.timelines.edl import edl_text
from langview.editing.timelines.fcp7 import fcp7_text
from langview.editing.timelines.fcpxml import fcpxml_text
from langview.editing.timelines.layout import Layout, lay_out
from langview.editing.timelines.otio import otio_text
from langview.errors import InputError
from langview.io import Location, provenance
from langview.records import Clip, Problem, Span, Take, View
from langview.runtime.progress import log
from langview.video.decoder import MissingFrame
from langview.video.footage import check_take
from langview.video.frames import read_frames
from langview.video.render import render_mp4
from langview.video.render.edit import Canvas, Chapter, Edit
from langview.video.render.picture import NoPicture

STAGE = "cut"


@dataclass(frozen=True)
class Shot:
    start: float
    end: float
    view: str


@dataclass(frozen=True)
class CutResult:
    """Times are seconds, the same in the take and in the video."""

    shots: tuple[Shot, ...]
    chapters: tuple[Chapter, ...]
    duration: float
    width: int
    height: int
    fps: float
    has_sound: bool
    problems: int
    path: str
    chapter_files: tuple[str, ...]
    """The chapters as WebVTT, and as a list for YouTube where they can meet its rules."""
    subtitles: str | None = None
    """The transcript as SubRip, where the take was transcribed."""
    follows: str = ""
    """`narrations`, `scores`, `ready` for the ready selector, or where a trained one came from."""
    corrected_shots: tuple[int, ...] = ()
    """The places in `shots` of those that show a view which people chose. Only a workspace has corrections."""


def _write_timeline(
    text_of: Callable[[Layout], str], edit: Edit, path: Path, settings: Settings, for_final_cut: bool = False
) -> None:
    layout = lay_out(edit, for_final_cut)
    if not all(piece.source.location.is_local for piece in layout.shots):
        log.warning("The timeline points into a bucket. Copy the footage to a disk, and relink it in the editor.")
    Location.of(path).write_bytes(text_of(layout).encode())


WRITERS: dict[str, Callable[[Edit, Path, Settings], None]] = {
    VIDEO: render_mp4,
    ".otio": functools.partial(_write_timeline, otio_text),
    ".fcpxml": functools.partial(_write_timeline, fcpxml_text, for_final_cut=True),
    ".xml": functools.partial(_write_timeline, fcp7_text),
    ".edl": functools.partial(_write_timeline, edl_text),
}
"""By ending. Each fills a local path."""


def check_ending(out: Location) -> None:
    if out.suffix not in WRITERS:
        *some, last = WRITERS
        raise InputError(f"{out}: the name of a cut must end in {', '.join(some)} or {last}.")


def write_cut(
    take: Take,
    scores: Scores,
    out: Location,
    settings: Settings,
    inputs: Sequence[Location] = (),
    said: Sequence[Clip] = (),
) -> tuple[CutResult, list[Problem]]:
    """Plan and write. `said` becomes subtitles. No file beside the cut replaces one of the `inputs`."""
    edit, problems = _write_edit(take, scores, out, settings)
    canvas = edit.canvas
    result = CutResult(
        shots=tuple(Shot(canvas.seconds(shot.first), canvas.seconds(shot.stop), shot.view.name) for shot in edit.shots),
        chapters=edit.chapters,
        duration=canvas.seconds(canvas.frames),
        width=canvas.width,
        height=canvas.height,
        fps=float(canvas.rate),
        has_sound=bool(edit.sounds),
        problems=len(problems),
        path=out.uri,
        chapter_files=_write_chapters(edit, out, inputs),
        subtitles=_write_subtitles(subrip(said, canvas.seconds(canvas.frames)), out, inputs),
        corrected_shots=tuple(_corrected_shots(edit, scores)),
    )
    return result, problems


def _corrected_shots(edit: Edit, scores: Scores) -> Iterator[int]:
    corrected = [(frames_of(span, edit.canvas), best) for span, best in scores.corrections.items()]
    for place, shot in enumerate(edit.shots):
        if any(at.start < shot.stop and shot.first < at.stop and shot.view.name in best for at, best in corrected):
            yield place


def _write_edit(take: Take, scores: Scores, out: Location, settings: Settings) -> tuple[Edit, list[Problem]]:
    """Where a view turns out to be damaged, plan again without its damaged spans."""
    check_take(take)
    canvas = checked_canvas(take, out, settings.cut)
    damaged: dict[str, list[Span]] = {}
    problems = []
    while True:
        edit, unmet = plan_edit(take, scores, canvas, settings.cut, damaged)
        try:
            with provenance.staged(out) as scratch:
                WRITERS[out.suffix](edit, scratch, settings)
        except NoPicture as fault:
            if fault.view.name in damaged:
                raise
            log.info("View %s is damaged: looking for the frames that it lacks.", fault.view.name)
            damaged[fault.view.name] = _damaged_spans(fault.view, canvas)
            problems.append(Problem(take=take.name, view=fault.view.name, stage=STAGE, reason=str(fault)))
        else:
            return edit, problems + [Problem(take=take.name, stage=STAGE, reason=reason) for reason in unmet]


def _damaged_spans(view: View, canvas: Canvas) -> list[Span]:
    times = canvas.sampled_times(view, 0, canvas.frames).tolist()
    missing = [isinstance(frame, MissingFrame) for frame in read_frames(view, times, (16, 16))]
    return [(canvas.seconds(first), canvas.seconds(stop)) for first, stop in stretches(np.array(missing))]


def _write_subtitles(text: str, out: Location, inputs: Sequence[Location]) -> str | None:
    """Players load these by their name, so an earlier cut's must go. The user's own, or those they corrected, stay."""
    file = subtitle_file(out)
    if text:
        provenance.write_bytes(file, text.encode(), out)
        return file.uri
    if provenance.is_ours(file) and not (_is_another_cuts(file, out) or any(is_same(file, given) for given in inputs)):
        provenance.delete(file)
    return None


def _write_chapters(edit: Edit, out: Location, inputs: Sequence[Location]) -> tuple[str, ...]:
    """Write the lists that this cut has, and delete those that only an earlier one had."""
    duration = edit.canvas.seconds(edit.canvas.frames)
    texts: dict[str, str | None] = {}
    if edit.chapters:
        texts = {".vtt": webvtt(edit.chapters, duration), ".txt": youtube_list(edit.chapters, duration)}
        if texts[".txt"] is None:
            log.info("No list for YouTube, which wants three chapters of ten seconds or more.")
    written = []
    for file in chapter_files(out, inputs):
        if text := texts.get(file.suffix):
            provenance.write_bytes(file, text.encode(), out)
            written.append(file.uri)
        elif file.exists() and (texts or not _is_another_cuts(file, out)):
            provenance.delete(file)
    return tuple(written)


def _is_another_cuts(file: Location, out: Location) -> bool:
    """A video and its timelines may have one name, and so share the names of the files beside them."""
    others = (out.parent / f"{out.stem}{ending}" for ending in WRITERS if ending != out.suffix)
    return any(provenance.goes_with(file, other) and other.exists() for other in others)
