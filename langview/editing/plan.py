"""Planning a take's edit: the video's size, rate and length, and its shots, sound and chapters."""

import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from langview.config.outputs import CutSettings
from langview.editing.rules import read_rules
from langview.editing.scores import Scores
from langview.editing.shots import plan_shots, standardised, stretches
from langview.editing.sidecars import chapters_of
from langview.errors import InputError
from langview.records import Span, Take, Track, View
from langview.video.audio import is_silent
from langview.video.headers import has_timecode
from langview.video.render.edit import Canvas, Edit, Shot, Sound, grid_for

_USUAL_RATES = [
    *(Fraction(rate) for rate in (24, 25, 30, 48, 50, 60, 100, 120, 240)),
    *(Fraction(rate * 1000, 1001) for rate in (24, 30, 48, 60, 120, 240)),
]
_EDITORS_RATES = [
    *(Fraction(rate) for rate in (30, 25, 24, 60, 50)),
    *(Fraction(rate * 1000, 1001) for rate in (30, 24, 60)),
]
_TOGETHER_SECONDS = 0.1
_REVIEW_SIDE = 1920
_LEAST_BORROWED_SOUND_SECONDS = 0.25


def canvas_for(take: Take, settings: CutSettings, for_an_editor: bool = False) -> Canvas:
    """Follow the settings, and otherwise most of the cameras: in a tie, the largest and the fastest."""
    # Each camera has one vote, which its files share by their length.
    votes = [
        (part, Fraction(part.duration) / sum(Fraction(file.duration) for file in view.files))
        for view in [view for view in take.views if view.placed] or take.views
        for part in view.parts
    ]
    rates: defaultdict[Fraction, Fraction] = defaultdict(Fraction)
    aspects: defaultdict[float, Fraction] = defaultdict(Fraction)
    for part, share in votes:
        rates[exact_rate(part.fps)] += share
        aspects[_aspect(part)] += share
    rate = exact_rate(settings.fps) if settings.fps else max(rates, key=lambda rate: (rates[rate], rate))
    if for_an_editor and not settings.fps:
        rate = editors_rate(rate)
    if for_an_editor and not has_timecode(rate):
        raise InputError(f"cut.fps is {settings.fps:g}, and a timeline needs a whole rate, or one such as 29.97.")

    model = max((part for part, _ in votes), key=lambda part: (aspects[_aspect(part)], part.width * part.height))
    width, height = float(model.width), float(model.height)
    if settings.review:
        columns, rows = grid_for(len(take.views))
        scale = min(1.0, _REVIEW_SIDE / max(columns * width, rows * height))
        width, height = columns * width * scale, rows * height * scale
    aspect = width / height
    width = settings.width or (settings.height * aspect if settings.height else width)
    height = settings.height or (settings.width / aspect if settings.width else height)

    # Otherwise a camera that ran one frame longer than the rest would have to supply the whole last shot.
    end = min(view.span[1] for view in take.views if view.span[1] > take.duration - _TOGETHER_SECONDS)
    if end <= 0:
        raise InputError(f"take {take.name!r}: every camera stops before time 0. Check the offsets in cameras.json.")
    return Canvas(_even(width), _even(height), rate, max(1, round(end * rate - 1e-6)))


def exact_rate(fps: float) -> Fraction:
    """Give the rate that a camera meant: 30000/1001 for 29.97, and a usual one for a phone's uneven average."""
    nearest = min(_USUAL_RATES, key=lambda rate: abs(rate - fps))
    return nearest if abs(nearest - fps) < 0.02 * fps else Fraction(fps).limit_denominator(1001)


def editors_rate(rate: Fraction) -> Fraction:
    """Give the nearest rate that editors offer for a project and on whose frames this one's fall, or else 30."""
    fitting = [other for other in _EDITORS_RATES if max(other / rate, rate / other).denominator == 1]
    return min(fitting, key=lambda other: max(other / rate, rate / other), default=Fraction(30))


def _aspect(view: View) -> float:
    return round(view.width / view.height, 1)


def _even(length: float) -> int:
    return max(2, 2 * round(length / 2))


def plan_edit(
    take: Take, scores: Scores, canvas: Canvas, settings: CutSettings, damaged: Mapping[str, Sequence[Span]]
) -> tuple[Edit, list[str]]:
    """Give the edit, and a sentence for each wish that it could not meet. `damaged` has spans by view."""
    pictures = np.zeros((canvas.frames, len(take.views)), bool)
    for index, view in enumerate(take.views):
        times = canvas.sampled_times(view, 0, canvas.frames)
        pictures[:, index] = view.recorded(times)
        for start, end in damaged.get(view.name, ()):
            pictures[(start <= times) & (times < end), index] = False
    allowed, unmet = _by_the_rules(take, pictures, canvas, settings, scores.corrections)
    least = min(settings.min_shot_seconds, canvas.seconds(canvas.frames))
    planned = plan_shots(
        np.array(scores.spans, np.float64).reshape(-1, 2),
        standardised(scores.values),
        allowed,
        float(canvas.rate),
        least,
        least / 4 if settings.cost is None else settings.cost,
        settings.max_shot_seconds,
    )
    if not planned:
        cause = "every view is banned" if pictures.any() else "no view has a picture to show"
        raise InputError(f"take {take.name!r}: {cause}.")
    for first, stop in stretches(np.asarray(~allowed.any(axis=1))):
        cause = "every view with a picture is banned" if pictures[first:stop].any() else "no view has a picture"
        unmet.append(f"{cause} from {canvas.seconds(first):g} to {canvas.seconds(stop):g} s; it is black.")
    edit = Edit(
        take,
        canvas,
        shots=tuple(Shot(first, stop, take.views[view]) for first, stop, view in planned),
        sounds=_sounds(sound_sources(take, settings.sound), canvas),
        chapters=chapters_of(take.steps, canvas.seconds(canvas.frames)),
    )
    return edit, unmet


def _by_the_rules(
    take: Take,
    pictures: NDArray[np.bool_],
    canvas: Canvas,
    settings: CutSettings,
    corrections: Mapping[Span, Sequence[str]],
) -> tuple[NDArray[np.bool_], list[str]]:
    """Narrow frames x views to what the pins and bans allow. Each covers every frame that its span touches.

    People's corrections narrow it further, wherever one of their views is left.
    """
    allowed, unmet = pictures.copy(), []
    rate = float(canvas.rate)
    for rule in read_rules(settings):
        if (view := rule.view_in(take)) is None:
            continue
        first = math.floor(rule.start * rate + 1e-3)
        stop = math.ceil(min(canvas.frames, rule.end * rate - 1e-3))
        if rule.kind == "ban":
            allowed[first:stop, view] = False
            continue
        recorded = pictures[first:stop, view]
        allowed[first:stop][recorded] = np.arange(len(take.views)) == view
        if lacking := int((~recorded).sum()):
            unmet.append(f"{rule}: the view has no picture for {canvas.seconds(lacking):g} s of that span.")
    for span, best in corrections.items():
        rows = allowed[frames_of(span, canvas)]
        chosen = rows & [view.name in best for view in take.views]
        rows[chosen.any(axis=1)] = chosen[chosen.any(axis=1)]
    return allowed, unmet


def frames_of(span: Span, canvas: Canvas) -> slice:
    """Give the frames of a clip: at least one, and none that the next clip has too."""
    first = min(max(0, round(span[0] * canvas.rate)), canvas.frames - 1)
    return slice(first, max(first + 1, round(span[1] * canvas.rate)))


def sound_sources(take: Take, wanted: str | None) -> list[Track]:
    """Rank what has sound: the wanted view, separate recordings, then the views by how much they cover."""
    views = [view for view in take.views if view.has_audio]
    if wanted is not None and wanted not in (names := [view.name for view in views]):
        choices = f"Choose from {', '.join(names)}." if names else "None of its views has any."
        raise InputError(f"cut.sound: take {take.name!r} has no view {wanted!r} with sound. {choices}")
    views = [view for view in views if view.placed]
    views.sort(
        key=lambda view: (is_silent(view), -round(sum(max(end, 0) - max(start, 0) for start, end in view.spans)))
    )
    return [*(view for view in views if view.name == wanted), *take.recordings, *views]


def _sounds(sources: Sequence[Track], canvas: Canvas) -> tuple[Sound, ...]:
    """Use the first source wherever it recorded, whichever view is shown, and the others only where it did not.

    Separate recordings count as one source, and are heard together.
    """
    silent = np.ones(canvas.frames, bool)
    sounds: list[Sound] = []
    for is_camera, tracks in itertools.groupby(sources, lambda track: isinstance(track, View)):
        free = silent if is_camera else silent.copy()
        for track in tracks:
            least = _LEAST_BORROWED_SOUND_SECONDS * canvas.rate if sounds else 0
            recorded = np.zeros(canvas.frames, bool)
            for part in track.parts:
                if not isinstance(part, View) or part.has_audio:
                    recorded[slice(*(max(0, round(round(time, 6) * canvas.rate)) for time in part.span))] = True
            for first, stop in stretches(free & recorded):
                if stop - first >= least:
                    sounds.append(Sound(first, stop, track))
                    silent[first:stop] = False
    return tuple(sorted(sounds, key=lambda sound: sound.first))
