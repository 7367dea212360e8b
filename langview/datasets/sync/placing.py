"""Choosing each track's offset: the user's, the one that its sound shows, or a common start."""

import itertools

from langview.datasets.device_files import may_be_inputs
from langview.datasets.manifest import AnalysisCache
from langview.datasets.plan import TakePlan
from langview.datasets.sync.matches import Matches, has_sound, propagate_offsets
from langview.datasets.sync.restarts import TOGETHER_SECONDS, Arranged, arrange, is_full, runs_of
from langview.io import Location
from langview.records import Track, View
from langview.video.audio import is_silent
from langview.video.audio.sync import Match

_Tracks = dict[str, Track]
_REMEDY = "unless cameras.json gives an offset"


def place(
    plan: TakePlan, devices: _Tracks, given: set[str], cache: AnalysisCache, sync: str, needs_sound: bool
) -> list[Track]:
    """Give every view, placed or not, and the recordings that were placed. What is left out is noted in the plan.

    `devices` are by name, and those in `given` have the user's offset. With `sync` at `auto`, the views are taken to
    have started together until their sound shows otherwise. `needs_sound` says that there is speech to transcribe.
    """
    headless = {name for name, track in devices.items() if not track.placed}  # the first file is lost
    devices, given = {name: one.model_copy(update={"placed": True}) for name, one in devices.items()}, given - headless
    known = {name for name, track in devices.items() if name in given or isinstance(track, View)} - headless
    has_question = any(name not in known or len(runs_of(track)) > 1 for name, track in devices.items())
    listens = sync == "audio" or (sync == "auto" and has_question)
    matches = Matches(cache)
    arranged = arrange(devices, matches) if listens else {name: Arranged([one], None) for name, one in devices.items()}
    clock = _Clock(devices, arranged, given, headless, matches)
    views, recordings = clock.views, clock.recordings
    tracks = views | recordings

    placed = {name: one for name, one in tracks.items() if name in clock.given or (name in views and name in known)}
    if sync == "audio":
        placed = clock.synchronised(clock.given)
    elif listens:
        found = clock.synchronised(clock.given & views.keys())
        if any(_is_out_of_step(found.get(name, view), view) for name, view in views.items() if name in known):
            placed = clock.synchronised(clock.given)
        else:
            placed = propagate_offsets(placed, tracks, clock.match)
    else:
        placed = propagate_offsets(placed, recordings, lambda *_: None)

    if recordings and not placed.keys() & recordings.keys() and (sync == "auto" or needs_sound):
        placed |= _started_with_the_cameras(plan, clock)

    for name, track in tracks.items():
        view = name if name in views else None
        if name not in placed:
            cause = matches.refusal(track) if listens else "`import.sync` is `none`"
            for file in track.files[: 1 if view else None]:
                plan.note(f"{file.uri}: not synchronised, because {cause}. It is left out {_REMEDY}.", view)
        elif not view:
            witnesses = [other for other in placed.values() if other is not placed[name]] if listens else []
            _note_guessed_parts(plan, placed[name], witnesses, matches)
        for file in track.unplaced:
            plan.note(f"{file.uri}: no sound shows when this file was recorded, so it is left out.", view)
    lost = {name: view.model_copy(update={"placed": False}) for name, view in views.items()}
    return list((lost | placed).values())


def _note_guessed_parts(plan: TakePlan, track: Track, witnesses: list[Track], matches: Matches) -> None:
    """Some recorders number their inputs as others do their parts, and only sound tells which these are."""
    files, starts = track.files, track.starts
    pairs = [
        (one, other)
        for one, other in itertools.pairwise(range(len(files)))
        if files[other].start is None and not is_full(files[one]) and may_be_inputs(files[one], files[other])
    ]

    def is_heard(index: int) -> bool:
        alone = Track(files=(files[index].model_copy(update={"start": None}),))
        return any(matches.match(witness, alone) for witness in witnesses)

    heard = {index for pair in pairs for index in pair if is_heard(index)}
    if any(heard.issuperset(pair) for pair in pairs):  # so this recorder does make parts of one length
        return
    anchor = min(heard, default=pairs[0][0] if pairs else 0)
    for index in sorted({index for pair in pairs for index in pair} - heard - {anchor}):
        file, known = Location.of(files[index].uri), Location.of(files[anchor].uri)
        plan.note(
            f"{file}: this is taken for {'a later' if index > anchor else 'an earlier'} part of {known.name}, but it "
            "is just as long, and no sound shows when it ran. If it is another input of that recorder, give it the "
            f"offset {track.offset - starts[anchor]:.4f} in cameras.json."
        )


def _is_out_of_step(found: Track, assumed: Track) -> bool:
    return any(abs(ours - theirs) > TOGETHER_SECONDS for ours, theirs in zip(found.span, assumed.span, strict=True))


def _started_with_the_cameras(plan: TakePlan, clock: "_Clock") -> _Tracks:
    """Where no camera heard anything, a recorder is the take's only sound, and nothing can place it."""
    if any(has_sound(view) and not is_silent(view) for view in clock.views.values()):
        return {}
    name, track = max(clock.recordings.items(), key=lambda item: item[1].duration)
    together = propagate_offsets({name: track}, clock.recordings, clock.match)
    if name in clock.headless or len(together) < len(clock.recordings):
        return {}
    plan.note(f"{track.uri}: no camera has sound to place it by, so it starts with the take {_REMEDY}.")
    return together


class _Clock:
    """The tracks of a take, each with its files arranged, at the offset that was given or else at 0."""

    def __init__(
        self, devices: _Tracks, arranged: dict[str, Arranged], given: set[str], headless: set[str], matches: Matches
    ) -> None:
        self.headless = headless
        self._matches = matches
        self._heard: dict[str, tuple[int | None, Track]] = {}
        self._tracks: _Tracks = {}
        self.given: set[str] = set()
        for device, (tracks, clock) in arranged.items():
            for track in tracks:
                name, offset = device if isinstance(track, View) else track.uri, 0.0
                # A given offset is that of the file listed first, which need not be the earliest.
                for file, start in zip(track.files, track.starts, strict=True):
                    if device in given and file.uri == devices[device].uri:
                        offset = devices[device].offset + start
                        self.given.add(name)
                self._heard[name] = clock, track
                self._tracks[name] = track.model_copy(update={"offset": offset, "drift": 0.0, "sync_confidence": None})
        self.views = {name: track for name, track in self._tracks.items() if isinstance(track, View)}
        self.recordings = {name: track for name, track in self._tracks.items() if name not in self.views}

    def match(self, reference: str, other: str) -> Match | None:
        """Whole tracks show a drift best. Those with gaps have been related already, file by file."""
        (clock, ours), (their_clock, theirs) = self._heard[reference], self._heard[other]
        known = Match.between(ours, theirs) if clock is not None and clock == their_clock else None
        if known and len(ours.spans) + len(theirs.spans) > 2:
            return known
        return self._matches.match(ours, theirs) or known

    def synchronised(self, given: set[str]) -> _Tracks:
        """Give the tracks that sound links to the given ones, or else to the first view that it links to any."""
        placed = propagate_offsets(
            {name: one for name, one in self._tracks.items() if name in given}, self._tracks, self.match
        )
        if any(map(has_sound, placed.values())) and placed.keys() & self.views.keys():
            return placed
        free = {name: track for name, track in self._tracks.items() if name not in placed}
        roots = [name for name in free if name in self.views and name not in self.headless]
        for name in roots:
            if len(group := propagate_offsets({name: free[name]}, free, self.match)) > 1:
                return placed | group
        # One view is in step with itself.
        heard = (name for name in roots if has_sound(free[name]) and not is_silent(free[name]))
        alone = next(heard, None) or next(iter(roots), None)
        return placed | ({alone: free[alone]} if alone else {})
