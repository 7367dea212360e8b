"""What import does with a take's sound: placing views and recordings in time, and making narrations of speech."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

from langview.config.footage import ImportSettings
from langview.datasets.memo import Memo
from langview.datasets.plan import Narration, TakePlan
from langview.datasets.probing import probe_recording
from langview.records import Track, View


def listen(
    plan: TakePlan, views: list[View], memo: Memo, settings: ImportSettings
) -> tuple[list[View], Track | None, list[Narration]]:
    """Give the views in step, the separate recording if one belongs to the take, and the narrations."""
    wants_speech = bool(settings.transcribe) and not any(narration.text for narration in plan.narrations)
    # With no sound in any camera there is nothing to place a recording by, and nothing else to transcribe.
    trusts_recording = wants_speech and len(plan.sounds) == 1 and not any(view.has_audio for view in views)
    tracks: dict[str, Track] = {view.name: view for view in views}
    given = {view.name for view in plan.views if view.offset is not None and view.name in tracks}
    for sound in plan.sounds:
        is_wanted = settings.sync == "audio" or sound.offset is not None or trusts_recording
        if is_wanted and (recording := probe_recording(plan, sound, memo)):
            tracks[sound.files[0].uri] = recording
            if sound.offset is not None or trusts_recording:
                given.add(sound.files[0].uri)
    placed = (
        _synchronise(plan, tracks, given, memo) if settings.sync == "audio" else {name: tracks[name] for name in given}
    )
    views = [view for view in (tracks | placed).values() if isinstance(view, View)]
    recordings = [track for track in placed.values() if not isinstance(track, View)]
    recording = max(recordings, key=lambda track: track.duration, default=None)
    for other in recordings:
        if other is not recording and recording:
            plan.note(f"{other.uri}: a take has one separate recording, and {recording.uri} is the longer.")
    if not wants_speech:
        return views, recording, plan.narrations
    heard = [view for view in views if view.has_audio]
    # A view that sync could not place would put its words at the wrong time.
    heard.sort(
        key=lambda view: (
            bool(placed) and view.name not in placed,
            not view.ego,
            -round(view.span[1] - max(view.span[0], 0)),
        )
    )
    sources: list[Track] = [*filter(None, [recording]), *heard]
    return views, recording, _transcribe(plan, sources, max(view.span[1] for view in views), memo, settings)


def _fingerprints(track: Track) -> list[str]:
    return [file.fingerprint for file in track.files]


def _synchronise(plan: TakePlan, tracks: dict[str, Track], given: set[str], memo: Memo) -> dict[str, Track]:
    """Place each track by one that is placed already, so that two need not overlap if a third overlaps both."""
    from langview.media import sync

    if len(tracks) < 2:
        return {name: tracks[name] for name in given}
    heard = {name: track for name, track in tracks.items() if not isinstance(track, View) or track.has_audio}
    listeners = {name: sync.Listener(track) for name, track in heard.items()}
    refusals: dict[str, str] = {}

    def match(reference: str, name: str) -> sync.Match | None:
        def compute() -> Any:
            found = sync.match(listeners[reference], listeners[name])
            return found if isinstance(found, str) else dataclasses.asdict(found)

        known = memo.recall(["sync", _fingerprints(heard[reference]), _fingerprints(heard[name])], compute)
        if isinstance(known, str):
            refusals.setdefault(name, known)
            return None
        return sync.Match(**known)

    placed = {name: track for name, track in tracks.items() if name in given}
    if given & set(heard):
        placed = _spread(placed, heard, match)
    else:
        # The first view that shares its sound with another track sets the take's clock.
        roots = (_spread({name: track}, heard, match) for name, track in heard.items() if isinstance(track, View))
        placed |= next((group for group in roots if len(group) > 1), {})
    for name, track in tracks.items():
        if name not in placed:
            cause = (
                "it has no sound" if name not in heard else refusals.get(name, "no other sound of the take matches it")
            )
            outcome = "Its offset stays 0" if isinstance(track, View) else "It is not used"
            reason = f"{track.uri}: not synchronised, because {cause}. {outcome} unless cameras.json gives an offset."
            plan.note(reason, name if isinstance(track, View) else None)
    return placed


def _spread(start: dict[str, Track], heard: dict[str, Track], match: Callable[[str, str], Any]) -> dict[str, Track]:
    placed = dict(start)
    references = [name for name in placed if name in heard]
    for reference in references:  # grows as tracks are placed
        for name, track in heard.items():
            if name not in placed and (found := match(reference, name)):
                placed[name] = found.place(track, placed[reference])
                references.append(name)
    return placed


def _transcribe(
    plan: TakePlan, sources: list[Track], duration: float, memo: Memo, settings: ImportSettings
) -> list[Narration]:
    """Use the first source in which anybody speaks. Its words are remembered by its own clock, whatever its offset."""
    from langview.datasets.speech import transcribe

    for track in sources:
        own_clock = Track(files=track.files)
        inputs = ["speech", _fingerprints(track), settings.speech_model, settings.language]
        said = memo.recall(inputs, functools.partial(transcribe, own_clock, settings.speech_model, settings.language))
        narrations = []
        for *span, text, spoken in said:
            start, end = ((seconds - track.offset) / (1 + track.drift) for seconds in span)
            if end > 0 and start < duration:
                narrations.append(Narration(round(max(start, 0.0), 3), round(end, 3), text, spoken))
        if narrations:
            return narrations
    plan.note("no speech was found to transcribe." if sources else "there is no sound to transcribe.")
    return plan.narrations
