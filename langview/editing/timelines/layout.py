"""An edit as tracks of pieces of files. All four formats are written from this, in whole frames and exact fractions."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import TypeVar
from urllib.parse import quote

import numpy as np

from langview.editing.plan import exact_rate
from langview.errors import InputError
from langview.io import Location
from langview.records import Footage, Track, View
from langview.video.footage import Unreadable
from langview.video.headers import Header, is_ntsc, read_header
from langview.video.probe import probe_video
from langview.video.reader import SLACK_SECONDS
from langview.video.render.edit import Canvas, Edit, in_files

T = TypeVar("T")

_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_ROUNDING_SECONDS = 0.002  # a file's measured length is as coarse as its timestamps


@dataclass(frozen=True)
class Source:
    """One original file. A sound recording has the timeline's rate."""

    location: Location
    header: Header
    rate: Fraction
    seconds: float

    @property
    def name(self) -> str:
        return one_line(self.location.name)

    def url(self, host: str = "") -> str:
        path = self.location.uri.encode(errors="surrogateescape")
        return f"file://{host}{quote(path)}" if self.location.is_local else quote(path, safe=":/")

    def frames(self, rate: Fraction) -> int:
        """Count the whole frames at a rate that the file fills."""
        return _frames(self.seconds, rate)


def _frames(seconds: float, rate: Fraction) -> int:
    return max(1, math.floor((seconds + _ROUNDING_SECONDS) * rate))


@dataclass(frozen=True)
class Piece:
    """All three numbers are frames of the timeline. `into` counts from the file's first frame."""

    first: int
    stop: int
    source: Source
    into: int

    @property
    def length(self) -> int:
        return self.stop - self.first


@dataclass(frozen=True)
class Marker:
    first: int
    stop: int
    title: str


@dataclass(frozen=True)
class Layout:
    name: str
    canvas: Canvas
    shots: list[Piece]
    spares: dict[str, list[Piece]]
    """By view, what it recorded while it was not chosen. It is divided where the shots are."""
    sounds: list[Piece]
    """In order of their first frames. Recordings that are heard together overlap."""
    markers: list[Marker]

    @property
    def drops(self) -> bool:
        """The timeline's timecode is drop-frame where its rate allows that and a camera's is."""
        rate = self.canvas.rate
        return is_ntsc(rate) and round(rate) % 30 == 0 and any(piece.source.header.drops for piece in self.shots)


def lay_out(edit: Edit, for_final_cut: bool = False) -> Layout:
    canvas = edit.canvas
    pieces = _Pieces(canvas, for_final_cut)
    spans: list[tuple[int, int, str | None]] = [
        (first, stop, shot.view.name if shot else None)
        for first, stop, shot in with_gaps(((shot.first, shot.stop, shot) for shot in edit.shots), canvas.frames)
    ]
    spares = {
        one_line(view.name): [
            piece for first, stop, shown in spans if shown != view.name for piece in pieces.within(view, first, stop)
        ]
        for view in edit.take.views
    }
    markers = []
    for chapter in edit.chapters:
        first = min(round(chapter.start * canvas.rate), canvas.frames - 1)
        markers.append(Marker(first, max(first + 1, round(chapter.end * canvas.rate)), one_line(chapter.title)))
    sounds = (piece for sound in edit.sounds for piece in pieces.within(sound.track, sound.first, sound.stop))
    return Layout(
        one_line(edit.take.name),
        canvas,
        shots=[piece for shot in edit.shots for piece in pieces.filling(shot.view, shot.first, shot.stop)],
        spares={name: found for name, found in spares.items() if found},
        sounds=sorted((piece for piece in sounds if any(piece.source.header.channels)), key=lambda piece: piece.first),
        markers=markers,
    )


def with_gaps(items: Iterable[tuple[int, int, T]], frames: int) -> Iterator[tuple[int, int, T | None]]:
    """Cover all the frames with the items' spans, and with None between them."""
    done = 0
    for first, stop, item in items:
        if first > done:
            yield done, first, None
        yield first, stop, item
        done = stop
    if frames > done:
        yield done, frames, None


def filled(pieces: Sequence[Piece], frames: int) -> list[tuple[int, int, Piece | None]]:
    return list(with_gaps(((piece.first, piece.stop, piece) for piece in pieces), frames))


def one_line(text: str) -> str:
    """Replace what would end a line of an EDL, or make XML invalid."""
    return _NOT_TEXT.sub(" ", text)


class _Pieces:
    """Divides a span of a track where the next file begins, and where drift has added up to a frame."""

    def __init__(self, canvas: Canvas, for_final_cut: bool) -> None:
        self._rate, self._for_final_cut = canvas.rate, for_final_cut
        self._sources: dict[str, Source] = {}

    def filling(self, track: Track, first: int, stop: int) -> Iterator[Piece]:
        """Cover every frame. An editor refuses a piece that outlasts its file, so that one starts a frame earlier.

        Where it starts with the file already, the last frame is shown twice.
        """
        for piece, used in self._divided(track, first, stop):
            for done in range(0, piece.length, len(used)):
                length, start = min(len(used), piece.length - done), piece.first + done
                yield Piece(start, start + length, piece.source, min(piece.into + done, used.stop - length))

    def within(self, track: Track, first: int, stop: int) -> Iterator[Piece]:
        """Cover the frames that the files fill."""
        for span in track.spans:
            start, end = (round(time * self._rate) for time in span)
            for piece, used in self._divided(track, max(first, start), min(stop, end)):
                if (length := min(piece.length, used.stop - piece.into)) > 0:
                    yield Piece(piece.first, piece.first + length, piece.source, piece.into)

    def _divided(self, track: Track, first: int, stop: int) -> Iterator[tuple[Piece, range]]:
        """Give each piece with the frames of its file that the track uses."""
        if first >= stop:
            return
        rate, frames = float(self._rate), np.arange(first, stop)
        files, seconds = in_files(track, (frames + 0.5) / rate)
        seconds += np.array([file.file_start for file in track.files])[files]
        into = np.floor((seconds + SLACK_SECONDS) * rate).astype(np.int64)
        breaks = np.flatnonzero((np.diff(files) != 0) | (np.diff(into) != 1)) + 1
        for low, high in itertools.pairwise([0, *breaks.tolist(), len(frames)]):
            file = track.files[files[low]]
            begins = round(file.file_start * rate)
            used = range(begins, max(begins + 1, _frames(file.file_start + file.duration, self._rate)))
            yield Piece(first + low, first + high, self._source(track, file), int(into[low])), used

    def _source(self, track: Track, file: Footage) -> Source:
        if file.uri not in self._sources:
            location = Location.of(file.uri)
            try:
                # Earlier imports kept only the first file's rate.
                rate = exact_rate(file.fps or probe_video(location).fps) if isinstance(track, View) else None
                header = read_header(location, rate)
            except Unreadable as error:
                raise InputError(f"{location}: {error}.") from error
            if self._for_final_cut and header.in_quicktime_tag:  # it sees no timecode in such a file
                header = replace(header, start=Fraction(0), drops=False)
            self._sources[file.uri] = Source(location, header, rate or self._rate, file.file_duration)
        return self._sources[file.uri]


@dataclass(frozen=True)
class Channels:
    """One channel of a file, or a stereo pair. All count from 0."""

    stream: int
    in_stream: range
    in_file: range


@dataclass
class AudioTrack:
    width: int
    """1 for mono, 2 for stereo."""
    clips: list[tuple[Piece, Channels]] = field(default_factory=list)

    @property
    def kind(self) -> str:
        return "Stereo" if self.width == 2 else "Mono"


def channels_of(source: Source) -> Iterator[Channels]:
    """A stream of two channels is stereo. Any other is so many microphones, whatever layout it claims."""
    before = 0
    for stream, count in enumerate(source.header.channels):
        width = 2 if count == 2 else 1
        for first in range(0, count, width):
            yield Channels(stream, range(first, first + width), range(before + first, before + first + width))
        before += count


def is_one_track(source: Source) -> bool:
    return source.header.channels in ((1,), (2,))


def audio_tracks(pieces: Sequence[Piece]) -> list[AudioTrack]:
    """Put each piece's channels on the first tracks of their width that are free. `pieces` are in order of time."""
    tracks: list[AudioTrack] = []
    for piece in pieces:
        for channels in channels_of(piece.source):
            width = len(channels.in_file)
            free = (track for track in tracks if track.width == width and track.clips[-1][0].stop <= piece.first)
            if (track := next(free, None)) is None:
                tracks.append(track := AudioTrack(width))
            track.clips.append((piece, channels))
    return tracks
