"""Placing tracks by one another's sound, and remembering each match."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from langview.datasets.device_files import are_inputs_of_one_recorder
from langview.datasets.manifest import AnalysisCache, content_of
from langview.keys import digest
from langview.records import Track, View
from langview.video.audio import sync

Name = TypeVar("Name")

_CONFIRMING_SECONDS = 20.0


def has_sound(track: Track) -> bool:
    return not isinstance(track, View) or track.has_audio


class Matches:
    def __init__(self, cache: AnalysisCache) -> None:
        self._cache = cache
        self._signatures: dict[str, sync.Signatures] = {}
        self._refusals: dict[str, str] = {}

    def match(self, reference: Track, other: Track) -> sync.Match | None:
        if not (has_sound(reference) and has_sound(other)):
            return None

        @functools.cache
        def compute() -> Any:
            found = sync.match(self._signatures_of(reference), self._signatures_of(other))
            return found if isinstance(found, str) else dataclasses.asdict(found)

        inputs = ["sync", content_of(reference), content_of(other)]
        known = self._cache.get_or_compute(inputs, compute)
        if isinstance(known, str):  # a stored match stands, but a refusal may date from a mix that lost a microphone
            known = self._cache.get_or_compute([*inputs, "every microphone"], compute)
        if isinstance(known, str):
            self._refusals.setdefault(digest(content_of(other)), known)
            return None
        return sync.Match(**known)

    def confirms(self, one: Track, other: Track) -> bool:
        """Say whether two tracks hear the same where they lie, in the first seconds that they share."""
        start, end = max(one.span[0], other.span[0]), min(one.span[1], other.span[1])
        time = one.file_time(start)
        place = [
            round(value, 3) for value in (time, other.file_time(start) - time, min(end - start, _CONFIRMING_SECONDS))
        ]
        inputs = ["confirm", content_of(one), content_of(other), place]
        return bool(
            self._cache.get_or_compute(
                inputs, lambda: sync.confirms(self._signatures_of(one), self._signatures_of(other), *place)
            )
        )

    def refusal(self, track: Track) -> str:
        """Say why a track was not placed."""
        if not has_sound(track):
            return "it has no sound"
        return self._refusals.get(digest(content_of(track)), "no other sound of the take matches it")

    def _signatures_of(self, track: Track) -> sync.Signatures:
        return self._signatures.setdefault(digest(content_of(track)), sync.Signatures(track))


def propagate_offsets(
    start: Mapping[Name, Track], tracks: Mapping[Name, Track], match: Callable[[Name, Name], sync.Match | None]
) -> dict[Name, Track]:
    """Place each track by one that is placed already, so that two need not overlap if a third overlaps both."""
    placed = dict(start)
    references = list(placed)

    def add_other_inputs(known: Track) -> None:
        for name, track in tracks.items():
            is_free = name not in placed and not isinstance(track, View)
            if is_free and not isinstance(known, View) and are_inputs_of_one_recorder(known, track):
                placed[name] = track.model_copy(update=known.model_dump(include={"offset", "drift", "sync_confidence"}))
                references.append(name)

    for track in start.values():
        add_other_inputs(track)
    for reference in references:  # grows as tracks are placed
        for name, track in tracks.items():
            if name not in placed and (found := match(reference, name)):
                placed[name] = found.place(track, placed[reference])
                references.append(name)
                add_other_inputs(placed[name])
    return placed
