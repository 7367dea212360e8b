"""Which of a take's sound files are one recorder's parts, and which are its inputs side by side."""

import re
from collections.abc import Iterable

from langview.datasets.plan import ViewPlan
from langview.datasets.values import natural_order
from langview.io import Location
from langview.records import Track

# As in ZOOM0001_Tr3, ZOOM0001_LR, TASCAM_0001S12 and mic2.
_INPUT = re.compile(
    r"(?<![a-z])(?:(?:tr|track|ch|channel|mic|input|iso|lav)[ _-]?\d+|tr(?:lr|l|r|mic)|lr|l|r|s\d\d?)(?![a-z\d])"
)
_COUNTER = re.compile(r"part|[\W\d_]")
_SAME_LENGTH_SECONDS = 0.001


def _without_input(file: Location) -> str:
    return f"{file.parent}/{_INPUT.sub('', file.stem.casefold())}{file.suffix}"


def _series(file: Location) -> tuple[str, ...]:
    """A recorder numbers its parts, and may give each a numbered folder."""
    stem = file.stem.casefold()
    folder, name = (_COUNTER.sub("", text) for text in (file.parent.name.casefold(), _INPUT.sub("", stem)))
    return file.parent.parent.uri, folder, name, file.suffix, *_INPUT.findall(stem)


def in_series(sounds: Iterable[ViewPlan]) -> list[list[ViewPlan]]:
    """Group files whose names differ only in a number, in order. One with a given offset begins a new group."""
    groups: list[list[ViewPlan]] = []
    latest: dict[tuple[str, ...], list[ViewPlan]] = {}
    for sound in sorted(sounds, key=lambda sound: natural_order(f"{sound.files[0].parent}/{sound.files[0].stem}")):
        series = _series(sound.files[0])
        if series not in latest or sound.offset is not None:
            groups.append([])
            latest[series] = groups[-1]
        latest[series].append(sound)
    return groups


def are_inputs_of_one_recorder(one: Track, other: Track) -> bool:
    """Such files start on the same sample, whatever each microphone heard."""
    return len(one.files) == len(other.files) and all(
        abs(mine.duration - theirs.duration) < _SAME_LENGTH_SECONDS
        and _without_input(Location.of(mine.uri)) == _without_input(Location.of(theirs.uri))
        for mine, theirs in zip(one.files, other.files, strict=True)
    )
