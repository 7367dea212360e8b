"""QuickTime's `tmcd` track, read from the file itself.

FFmpeg does not say which track a timecode came from, and gives none where it cannot write it as text, as for a
drop-frame flag at 24 frames a second. Final Cut reads this track in every case, and no other.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import IO, TypeAlias

from langview.media.container import Media

_Range: TypeAlias = tuple[int, int]

_SAMPLE_ENTRY = struct.Struct(">12xIIIB")  # flags, time scale, frame duration, frames in a second of timecode
_DROP_FRAME = 1
_DAY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class TimecodeTrack:
    frame: int
    """The number of the first frame, counted from midnight."""
    base: int
    """Frames in a second of timecode. Above 30 frames a second, some cameras number only every second frame."""
    rate: Fraction
    drops: bool


def is_quicktime(media: Media) -> bool:
    """MP4 and its kin count too."""
    return "mov" in media.container.format.name.split(",")


def read_timecode_track(media: Media) -> TimecodeTrack | None:
    """Give the first such track of a QuickTime file. A damaged one counts as none."""
    samples = {
        stream.id: stream.index_entries[0].pos for stream in media.container.streams.data if stream.index_entries
    }
    if not samples:
        return None
    with media.location.open() as file:
        for track in _boxes(file, (0, media.location.size()), b"moov", b"trak"):
            position = samples.get(_track_id(file, track))
            for table, end in _boxes(file, track, b"mdia", b"minf", b"stbl", b"stsd"):
                for entry, _ in _boxes(file, (table + 8, end), b"tmcd"):
                    if position is not None and (found := _parse(file, entry, position)):
                        return found
    return None


def _parse(file: IO[bytes], entry: int, sample: int) -> TimecodeTrack | None:
    description, count = _read(file, entry, _SAMPLE_ENTRY.size), _read(file, sample, 4)
    if len(description) < _SAMPLE_ENTRY.size or len(count) < 4:
        return None
    flags, scale, duration, base = _SAMPLE_ENTRY.unpack(description)
    if not duration or scale < duration:
        return None
    rate = Fraction(scale, duration)
    if base in (0, int(rate)):  # some writers round 29.97 down
        base = round(rate)
    frame = int.from_bytes(count, signed=True)
    frame += _DAY_SECONDS * base * (frame < 0)
    return TimecodeTrack(max(frame, 0), base, rate * base / round(rate), bool(flags & _DROP_FRAME) and base % 30 == 0)


def _track_id(file: IO[bytes], track: _Range) -> int:
    for start, _ in _boxes(file, track, b"tkhd"):
        has_long_times = _read(file, start, 1) == b"\1"
        return int.from_bytes(_read(file, start + (20 if has_long_times else 12), 4))
    return -1


def _boxes(file: IO[bytes], within: _Range, kind: bytes, *deeper: bytes) -> Iterator[_Range]:
    """Yield where the content lies of each box at a path of kinds."""
    position, end = within
    while position + 8 <= end:
        head = _read(file, position, 16)
        size, start = int.from_bytes(head[:4]) or end - position, position + 8
        if size == 1:
            size, start = int.from_bytes(head[8:]), position + 16
        if position + size < start:
            return
        if head[4:8] == kind:
            content = start, min(position + size, end)
            yield from _boxes(file, content, *deeper) if deeper else [content]
            if kind == b"moov":  # there is one, and thousands of fragments may follow it
                return
        position += size


def _read(file: IO[bytes], position: int, count: int) -> bytes:
    file.seek(position)
    return file.read(count)
