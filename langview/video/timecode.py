"""SMPTE timecode, at any rate. It numbers frames: a second of it has the rate's nearest whole number of them.

QuickTime's `tmcd` track is read from the file itself. FFmpeg does not say which track a timecode came from, and gives
none that it cannot write as text, as with a drop-frame flag at 24 fps. Final Cut always reads this track, and no other.
"""

import re
import struct
from dataclasses import dataclass
from fractions import Fraction

from langview.video.container import Media, Read, boxes, sample_descriptions

_TIMECODE = re.compile(r"(\d\d?)[:;.](\d\d)[:;.](\d\d)([:;.,])(\d{1,3})")

_SAMPLE_ENTRY = struct.Struct(">12xIIIB")  # flags, time scale, frame duration, frames in a second of timecode
_DROP_FRAME = 1
_DAY_SECONDS = 24 * 3600


def has_timecode(rate: Fraction) -> bool:
    """Say whether the rate is whole, or a whole one slowed down for NTSC."""
    return rate.denominator == 1 or is_ntsc(rate)


def is_ntsc(rate: Fraction) -> bool:
    return rate == Fraction(round(rate) * 1000, 1001)


def parse_timecode(text: str, base: int) -> tuple[int, bool] | None:
    """Give the frame that a timecode of `base` frames a second names, and whether it is drop-frame."""
    match = _TIMECODE.fullmatch(text.strip())
    if not match:
        return None
    hours, minutes, seconds, frames = map(int, match.group(1, 2, 3, 5))
    drops = match[4] != ":" and base % 30 == 0
    minutes += 60 * hours
    skipped = base // 15 * (minutes - minutes // 10) if drops else 0
    return (60 * minutes + seconds) * base + frames - skipped, drops


def format_timecode(frame: int, base: int, drops: bool) -> str:
    """Drop-frame timecode skips the first numbers of each minute but every tenth, to keep up with the clock."""
    if drops:
        skipped = base // 15
        minute = 60 * base - skipped
        tens, rest = divmod(frame, 10 * minute + skipped)
        frame += skipped * (9 * tens + max(0, rest - skipped) // minute)
    seconds, frames = divmod(frame, base)
    return f"{seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{';' if drops else ':'}{frames:02}"


@dataclass(frozen=True)
class TimecodeTrack:
    frame: int
    """The number of the first frame, counted from midnight."""
    base: int
    """Frames in a second of timecode. Above 30 frames a second, some cameras number only every second frame."""
    rate: Fraction
    drops: bool


def read_timecode_track(media: Media) -> TimecodeTrack | None:
    """Give the first such track of a QuickTime file. A damaged one counts as none."""
    samples = {
        stream.id: stream.index_entries[0].pos for stream in media.container.streams.data if stream.index_entries
    }
    for track_id, entries in sample_descriptions(media.read_bytes, range(media.size)) if samples else ():
        for entry in boxes(media.read_bytes, entries, b"tmcd"):
            if track_id in samples and (found := _parse(media.read_bytes, entry.start, samples[track_id])):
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
