"""Finding where a camera or a recorder was stopped and started, from what the others heard meanwhile."""

import itertools
import math
from collections.abc import Mapping
from typing import NamedTuple

from langview.datasets.device_files import is_next_chapter
from langview.datasets.sync.matches import Matches, has_sound, propagate_offsets
from langview.io import Location
from langview.records import Footage, Track, View
from langview.video.audio import is_silent
from langview.video.audio.sync import Match

TOGETHER_SECONDS = 0.1
"""Sound cannot tell times apart that are closer: it needs this long for 34 m. No camera restarts so fast."""

_CHECKABLE_SECONDS = 2.0  # files that share this much sound would have matched
_PRE_ROLL_SECONDS = 5.0  # some cameras begin a file with the last moments of the one before
_SIZE_LIMITS = (2e9, 2**31, 4e9, 2**32)
_NEAR_THE_LIMIT = 0.02


class _Run(NamedTuple):
    """A file, or the chapters of one GoPro recording."""

    device: str
    number: int


_Placed = dict[_Run, Track]


class Arranged(NamedTuple):
    tracks: list[Track]
    """The device's files with their starts. Only sound files that ran at the same time make more than one track."""
    clock: int | None
    """The devices with one number have offsets on one clock. None where sound showed nothing."""


def runs_of(track: Track) -> list[Track]:
    """Divide a track wherever its device may have been stopped."""
    groups: list[list[Footage]] = []
    for file in track.all_files:
        if not groups or not is_next_chapter(Location.of(groups[-1][-1].uri), Location.of(file.uri)):
            groups.append([])
        groups[-1].append(file)
    return [_with_files(track, group, offset=0.0, unplaced=()) for group in groups]


def arrange(devices: Mapping[str, Track], matches: Matches) -> dict[str, Arranged]:
    """Give each file its start. A device of which no file matches another's stays as it is."""
    arranged = {name: Arranged([track], None) for name, track in devices.items()}
    runs = {_Run(name, number): run for name, track in devices.items() for number, run in enumerate(runs_of(track))}
    if len(runs) == len(devices):
        return arranged
    groups = _groups(runs, matches)
    for clock, group in enumerate(groups):
        if len(group) > 1 and all(arranged[run.device].clock is None for run in group):
            free = [other for other in groups if all(arranged[run.device].clock is None for run in other)]
            placed = _joined(group, free, devices, matches)
            for name in {run.device for run in placed}:
                own = [track for run, track in placed.items() if run.device == name]
                arranged[name] = Arranged(_as_tracks(devices[name], own), clock)
    return arranged


def _groups(runs: _Placed, matches: Matches) -> list[_Placed]:
    """Group the runs that sound links, each group on a clock of its own. Those with the most video come first."""

    def match(reference: _Run, other: _Run) -> Match | None:
        is_one_camera = reference.device == other.device and isinstance(runs[other], View)
        return None if is_one_camera else matches.match(runs[reference], runs[other])

    # The longest is likely to place all the others at once.
    left = dict(sorted(runs.items(), key=lambda item: -item[1].duration))
    groups = []
    while left:
        first = next(iter(left))
        groups.append(propagate_offsets({first: left[first]}, left, match))
        left = {run: track for run, track in left.items() if run not in groups[-1]}
    return sorted(groups, key=lambda group: -sum(one.duration for one in group.values() if isinstance(one, View)))


def _joined(start: _Placed, groups: list[_Placed], devices: Mapping[str, Track], matches: Matches) -> _Placed:
    """Add the groups that sound does not link to `start`, each where one of its files meets its neighbour by name."""
    placed, tried = dict(start), set()
    group_of = {run: group for group in groups for run in group}
    while neighbours := [
        (step, known)
        for known in placed
        for step in (1, -1)
        if (run := _Run(known.device, known.number + step)) in group_of and run not in placed
        if (step, known) not in tried
    ]:
        step, known = min(neighbours, key=lambda pair: (-pair[0], pair[0] * placed[pair[1]].span[pair[0] > 0]))
        tried.add((step, known))
        run = _Run(known.device, known.number + step)
        group = group_of[run]
        if {placed[known].files[0], group[run].files[0]} & set(devices[run.device].unplaced):
            continue  # a file between them is lost
        moved = _moved(group, placed[known].span[step > 0] - group[run].span[step < 0])
        if _may_lie_there(moved, placed, matches):
            placed |= moved
        elif len(group) > 1 and any(isinstance(track, View) for track in group.values()):
            # Everything was stopped, so the pause has no known length, and is left out.
            ours, theirs = ([time for track in side.values() for time in track.span] for side in (placed, group))
            placed |= _moved(group, max(ours) - min(theirs) if step > 0 else min(ours) - max(theirs))
    return placed


def _moved(group: _Placed, seconds: float) -> _Placed:
    return {run: track.model_copy(update={"offset": track.file_time(-seconds)}) for run, track in group.items()}


def _may_lie_there(moved: _Placed, placed: _Placed, matches: Matches) -> bool:
    """Judge files that matched nothing in `placed`: nobody heard otherwise, or there is a sign of a split."""
    is_lone_video = [isinstance(track, View) for track in moved.values()] == [True]
    joins, witnesses = [], []
    for (run, track), (other, known) in itertools.product(moved.items(), placed.items()):
        shared = min(track.span[1], known.span[1]) - max(track.span[0], known.span[0])
        least = min(_CHECKABLE_SECONDS, track.duration / 2) if is_lone_video else 0
        if run.device == other.device:
            if shared > TOGETHER_SECONDS:
                return False
            if shared >= -TOGETHER_SECONDS:
                joins.append(min(track, known, key=lambda one: one.span))
        elif shared > max(least, TOGETHER_SECONDS) and has_sound(known) and not is_silent(known):
            witnesses.append((known, track))
    # A recorder's inputs always meet their neighbours together, so that shows nothing.
    meets_twice = len(joins) > 1 and (len(moved) == 1 or any(isinstance(track, View) for track in moved.values()))
    return (
        not witnesses
        or meets_twice
        or any(is_full(track.files[-1]) for track in joins)
        or any(matches.confirms(*two) for two in witnesses)
    )


def is_full(file: Footage) -> bool:
    """Say whether a file is as large as a card allows, so that the device had to go on in another."""
    size = int(file.fingerprint.partition("-")[0])
    return any(math.isclose(size, limit, rel_tol=_NEAR_THE_LIMIT) for limit in _SIZE_LIMITS)


def _as_tracks(device: Track, runs: list[Track]) -> list[Track]:
    lanes: list[list[Track]] = []
    for run in sorted(runs, key=lambda run: run.span):
        lane = next((lane for lane in lanes if _can_follow(lane[-1], run)), None)
        if lane is None:
            lanes.append([run])
        else:
            lane.append(run)
    if isinstance(device, View):
        lanes = [max(lanes, key=lambda lane: sum(run.duration for run in lane))]
    used = {file.uri for lane in lanes for run in lane for file in run.files}
    unplaced = tuple(file for file in device.all_files if file.uri not in used)
    return [_as_track(device, lane, () if index else unplaced) for index, lane in enumerate(lanes)]


def _can_follow(earlier: Track, later: Track) -> bool:
    shortest = min(earlier.files[-1].duration, later.duration)
    return earlier.span[1] - later.span[0] <= max(TOGETHER_SECONDS, min(_PRE_ROLL_SECONDS, shortest / 4))


def _as_track(device: Track, runs: list[Track], unplaced: tuple[Footage, ...]) -> Track:
    """One device has one drift, which its longest run shows best. Each run's middle stays where it was found."""
    drift = max(runs, key=lambda run: run.duration).drift
    starts = [sum(run.span) / 2 * (1 + drift) - run.duration / 2 for run in runs]
    files = list(runs[0].files)
    for before, run, start in zip(runs, runs[1:], starts[1:], strict=False):
        if abs(run.span[0] - before.span[1]) <= TOGETHER_SECONDS:
            files += run.files
            continue
        begins = round(start - starts[0], 4)
        if (overlap := Track(files=tuple(files)).duration - begins) > 0:
            files[-1] = files[-1].model_copy(update={"duration": round(files[-1].duration - overlap, 6)})
        files += [run.files[0].model_copy(update={"start": begins}), *run.files[1:]]
    confidence = min((run.sync_confidence for run in runs if run.sync_confidence), default=None)
    return _with_files(device, files, offset=-starts[0], drift=drift, sync_confidence=confidence, unplaced=unplaced)


def _with_files(device: Track, files: list[Footage], **fields: object) -> Track:
    track = device.model_copy(update={"files": tuple(files)} | fields)
    if not isinstance(track, View):
        return track
    first, *_ = parts = track.parts
    own = first.model_dump(include={"width", "height", "fps"})
    return track.model_copy(update=own | {"has_audio": any(part.has_audio for part in parts)})
