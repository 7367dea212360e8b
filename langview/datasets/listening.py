"""What import does with a take's sound: placing views and recordings in time, and making narrations of speech."""

import contextlib
import functools
from collections.abc import Sequence

from langview.config.footage import ImportSettings
from langview.datasets.layouts.cards import is_on_a_card
from langview.datasets.memo import Memo
from langview.datasets.plan import Narration, TakePlan
from langview.datasets.probing import probe_recording
from langview.datasets.recorder_files import in_series
from langview.records import Footage, Span, Track, View
from langview.video.audio import is_silent
from langview.video.container import Unreadable
from langview.video.microphones import mix_of

_LEAST_UNHEARD_SECONDS = 2.0


def listen(
    plan: TakePlan, views: list[View], memo: Memo, settings: ImportSettings
) -> tuple[list[View], list[Track], list[Narration]]:
    """Give the views in step, the take's separate recordings (the longest first), and the narrations."""
    wants_speech = bool(settings.transcribe) and not any(narration.text for narration in plan.narrations)
    devices: dict[str, Track] = {view.name: view for view in views}
    given = {view.name for view in plan.views if view.offset is not None}
    for series in in_series(plan.sounds):
        if recording := probe_recording(plan, series, memo, is_asked_for=settings.sync == "audio"):
            devices[recording.uri] = recording
            if series[0].offset is not None:
                given.add(recording.uri)
    tracks = list(devices.values())
    if needs_placing(plan, settings):
        from langview.datasets.placing import place  # it needs SciPy, which is slow to load

        tracks = place(plan, devices, given, memo, _sync(plan, views, settings), wants_speech)
    views = [track for track in tracks if isinstance(track, View)]
    recordings = sorted((one for one in tracks if not isinstance(one, View)), key=lambda one: (-one.duration, one.uri))
    if not wants_speech:
        return views, recordings, plan.narrations
    heard = [view for view in views if view.has_audio and view.placed]
    heard.sort(key=lambda view: (not view.ego, -round(sum(max(end, 0) - max(start, 0) for start, end in view.spans))))
    duration = max(view.span[1] for view in views)
    return views, recordings, _transcribe(plan, [*recordings, *heard], duration, memo, settings)


def needs_placing(plan: TakePlan, settings: ImportSettings) -> bool:
    """Say whether sound may move anything in a take."""
    has_parts = any(len(view.files) > 1 or is_on_a_card(view.files[0]) for view in plan.views)
    return settings.sync == "audio" or bool(plan.sounds) or has_parts


def _sync(plan: TakePlan, views: list[View], settings: ImportSettings) -> str:
    """Cameras that write cards are started by hand, one after another."""
    if settings.sync not in (None, "auto"):
        return settings.sync
    has_cards = any(view.offset is None and is_on_a_card(view.files[0]) for view in plan.views)
    return "audio" if has_cards and any(view.has_audio and not is_silent(view) for view in views) else "auto"


def _transcribe(
    plan: TakePlan, sources: list[Track], duration: float, memo: Memo, settings: ImportSettings
) -> list[Narration]:
    """Listen to every recording, and to cameras until one has speech, or where those with speech were stopped."""
    narrations: list[Narration] = []
    unheard: list[Span] = [(0.0, duration)]
    for track in sources:
        is_camera = isinstance(track, View)
        if is_camera and narrations and _shared(track.spans, unheard) < _LEAST_UNHEARD_SECONDS:
            continue
        said = _said(track, duration, memo, settings)
        known = [(one.start, one.end or one.start) for one in narrations]
        for one in said:
            span = one.start, min(one.end or one.start, duration)
            half = (span[1] - span[0]) / 2
            if _shared([span], known) <= half and (not is_camera or _shared([span], unheard) >= half):
                narrations.append(one)
        if said:
            if is_camera and not known:
                unheard = _without(unheard, [(0.0, track.span[0]), (track.span[1], duration)])
            unheard = _without(unheard, track.spans)
    if not narrations:
        plan.note("no speech was found to transcribe." if sources else "there is no sound to transcribe.")
    return sorted(narrations, key=lambda one: one.start) or plan.narrations


def _said(track: Track, duration: float, memo: Memo, settings: ImportSettings) -> list[Narration]:
    """A track's words are remembered by its own clock, whatever its offset."""
    from langview.datasets.sound_matches import content_of
    from langview.datasets.speech import transcribe

    inputs = ["speech", content_of(track), settings.speech_model, settings.language]
    if not all(memo.recall(["plain", file.fingerprint], functools.partial(_is_plain, file)) for file in track.files):
        inputs.append("every microphone")
    own_clock = Track(files=track.files)
    said = memo.recall(inputs, functools.partial(transcribe, own_clock, settings.speech_model, settings.language))
    narrations = []
    for *span, text, spoken in said:
        start, end = map(track.take_time, span)
        if end > 0 and start < duration:
            narrations.append(Narration(round(max(start, 0.0), 3), round(end, 3), text, spoken))
    return narrations


def _is_plain(file: Footage) -> bool:
    with contextlib.suppress(Unreadable):
        return all(mix_of(file, duration, part).is_plain for _, duration, part in file.stretches)
    return True


def _shared(some: Sequence[Span], others: Sequence[Span]) -> float:
    return sum(max(0.0, min(one[1], other[1]) - max(one[0], other[0])) for one in some for other in others)


def _without(spans: list[Span], holes: Sequence[Span]) -> list[Span]:
    for first, last in (hole for hole in holes if hole[0] < hole[1]):
        cut = (part for start, end in spans for part in ((start, min(end, first)), (max(start, last), end)))
        spans = [(start, end) for start, end in cut if start < end]
    return spans
