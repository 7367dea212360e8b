"""QuickTime's `tmcd` track, read from the file itself.

FFmpeg does not say which track a timecode came from, and gives none where it cannot write it as text, as for a
drop-frame flag at 24 frames a second. Final Cut reads this track in every case, and no other.
"""

import struct
from dataclasses import dataclass
from fractions import Fraction

from langview.video.container import Media
from langview.video.structure import Read, boxes, sample_descriptions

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

        def read(start: int, stop: int) -> bytes:
            file.seek(start)
            return file.read(stop - start)

        for track_id, entries in sample_descriptions(read, range(media.size)):
            for entry in boxes(read, entries, b"tmcd"):
                if track_id in samples and (found := _parse(read, entry.start, samples[track_id])):
                    return found
    return None


def _parse(read: Read, entry: int, sample: int) -> TimecodeTrack | None:
    description, count = read(entry, entry + _SAMPLE_ENTRY.size), read(sample, sample + 4)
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
