"""Planning a take's edit: its shots, its sound and its chapters."""

from collections.abc import Mapping, Sequence

import numpy as np

from langview.config.cut import CutSettings
from langview.editing.optimum import stretches
from langview.editing.scores import Scores
from langview.editing.shape import canvas_for
from langview.editing.shots import plan_shots, standardised
from langview.errors import InputError
from langview.media.render_edit import Canvas, Chapter, Edit, Shot, Sound
from langview.records import Span, Step, Take, Track

_LEAST_BORROWED_SOUND_SECONDS = 0.25


def plan_edit(take: Take, scores: Scores, settings: CutSettings, banned: Mapping[str, Sequence[Span]]) -> Edit:
    """`banned` gives, by view, spans that the edit must not show."""
    canvas = canvas_for(take, settings)
    allowed = np.zeros((canvas.frames, len(take.views)), bool)
    for index, view in enumerate(take.views):
        times = canvas.sampled_times(view, 0, canvas.frames)
        allowed[:, index] = (view.span[0] <= times) & (times < view.span[1])
        for start, end in banned.get(view.name, ()):
            allowed[(start <= times) & (times < end), index] = False
    cost = settings.min_shot_seconds / 4 if settings.cost is None else settings.cost
    spans = np.array(scores.spans, np.float64).reshape(-1, 2)
    planned = plan_shots(
        spans, standardised(scores.values), allowed, float(canvas.rate), settings.min_shot_seconds, cost
    )
    if not planned:
        raise InputError(f"take {take.name!r}: no view has a picture to show.")
    return Edit(
        canvas,
        shots=tuple(Shot(first, stop, take.views[view]) for first, stop, view in planned),
        sounds=_sounds(sound_sources(take, settings.sound), canvas),
        chapters=_chapters(take.steps, canvas.seconds(canvas.frames)),
    )


def sound_sources(take: Take, wanted: str | None) -> list[Track]:
    """Rank what has sound: the wanted view, a separate recording, then the views by how much they cover."""
    views = [view for view in take.views if view.has_audio]
    if wanted is not None and wanted not in (names := [view.name for view in views]):
        choices = f"Choose from {', '.join(names)}." if names else "None of its views has any."
        raise InputError(f"cut.sound: take {take.name!r} has no view {wanted!r} with sound. {choices}")
    views.sort(key=lambda view: -round(view.span[1] - max(view.span[0], 0)))
    separate = [take.sound] if take.sound else []
    return [*(view for view in views if view.name == wanted), *separate, *views]


def _sounds(sources: Sequence[Track], canvas: Canvas) -> tuple[Sound, ...]:
    """Use the first source wherever it recorded, whichever view is shown, and the others only where it did not."""
    silent = np.ones(canvas.frames, bool)
    sounds: list[Sound] = []
    for track in sources:
        start, end = (max(0, round(time * canvas.rate)) for time in track.span)
        least = _LEAST_BORROWED_SOUND_SECONDS * canvas.rate if sounds else 0
        for first, stop in stretches(silent[start:end]):
            if stop - first >= least:
                sounds.append(Sound(start + first, start + stop, track))
                silent[start + first : start + stop] = False
    return tuple(sorted(sounds, key=lambda sound: sound.first))


def _chapters(steps: Sequence[Step], duration: float) -> tuple[Chapter, ...]:
    """Give a chapter per step, within the video. Chapters cannot overlap, so one ends where the next starts."""
    chapters: list[Chapter] = []
    limit = duration
    for step in sorted(steps, key=lambda step: (step.start, step.end), reverse=True):
        start, end = max(step.start, 0.0), min(step.end, limit)
        if start < end:
            chapters.append(Chapter(start, end, " ".join(step.text.split())))
            limit = start
    return tuple(reversed(chapters))
