"""Dealing every channel of a timeline's sound out to tracks, so that each microphone is heard and has a fader."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from langview.editing.timelines.layout import Piece, Source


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
