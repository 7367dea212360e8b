"""What an editor must be told about a file, beyond what import keeps: its picture, its channels and its timecode.

SMPTE timecode numbers frames, at any rate: a second of it has the rate's nearest whole number of them.

QuickTime's `tmcd` track is read from the file itself. FFmpeg does not say which track a timecode came from, and gives
none that it cannot write as text, as with a drop-frame flag at 24 fps. Final Cut always reads this track, and no other.
"""

import re
import struct
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from langview.io import Location
from langview.video.container import Media, Read, boxes, open_media, sample_descriptions
from langview.video.filters import Deinterlacer
from langview.video.reader import VideoReader

_TIMECODE = re.compile(r"(\d\d?)[:;.](\d\d)[:;.](\d\d)([:;.,])(\d{1,3})")

_SAMPLE_ENTRY = struct.Struct(">12xIIIB")  # flags, time scale, frame duration, frames in a second of timecode
_DROP_FRAME = 1
_DAY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class PictureFormat:
    """The clean aperture of the stored picture, before it is stretched and turned."""

    width: int
    height: int
    pixel_aspect: Fraction = Fraction(1)
    clockwise: int = 0
    """The degrees by which a player turns it."""
    first_field: Literal["upper", "lower"] | None = None
    """None where it is not interlaced."""

    @property
    def upright(self) -> "PictureFormat":
        if self.clockwise % 180:
            return PictureFormat(self.height, self.width, 1 / self.pixel_aspect)
        return replace(self, clockwise=0)


@dataclass(frozen=True)
class Header:
    start: Fraction = Fraction(0)
    """The embedded timecode of the first frame or sample, in seconds. Editors address the file from there."""
    drops: bool = False
    """Whether that timecode is drop-frame."""
    in_quicktime_tag: bool = False
    """Whether a QuickTime or MP4 file has that timecode elsewhere than in a `tmcd` track, as in Sony's `rtmd`."""
    picture: PictureFormat | None = None
    channels: tuple[int, ...] = ()
    """How many each sound stream has. One that cannot be decoded has 0."""
    sample_rate: int = 0


def read_header(location: Location, rate: Fraction | None) -> Header:
    """`rate` is the file's frame rate, or None for a sound recording. Raises Unreadable."""
    with open_media(location) as media:
        streams = media.container.streams.audio
        channels = tuple(stream.layout.nb_channels if stream.codec_context else 0 for stream in streams)
        sample_rate = max((stream.sample_rate for stream in streams if stream.codec_context), default=0)
        timed = _timecode(media, rate, sample_rate)
        return replace(timed, picture=_picture(media) if rate else None, channels=channels, sample_rate=sample_rate)


def _timecode(media: Media, rate: Fraction | None, sample_rate: int) -> Header:
    if media.is_quicktime and (track := read_timecode_track(media)):
        if rate is None:
            return Header(track.frame / track.rate, track.drops)
        base = max(1, round(rate))
        return Header(round(Fraction(track.frame * base, track.base)) / rate, track.drops and base % 30 == 0)
    if rate is None:
        samples = media.container.metadata.get("time_reference", "")  # Broadcast WAV: since midnight
        return Header(Fraction(int(samples), sample_rate)) if samples.isdecimal() and sample_rate else Header()
    for tags in (*(stream.metadata for stream in media.container.streams), media.container.metadata):
        if found := parse_timecode(tags.get("timecode") or tags.get("TIMECODE") or "", max(1, round(rate))):
            return Header(found[0] / rate, found[1], in_quicktime_tag=media.is_quicktime)
    return Header()


def _picture(media: Media) -> PictureFormat:
    reader = VideoReader(media, threads=1)
    frame, geometry = reader.first_frame, reader.geometry
    _, _, width, height = geometry.aperture
    parity = Deinterlacer(media, reader.stream, frame).parity(frame)
    return PictureFormat(
        width,
        height,
        geometry.pixel_aspect,
        round(-frame.rotation / 90) * 90 % 360,
        None if parity is None else "upper" if parity == "tff" else "lower",
    )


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
            if track_id in samples and (found := _parse_track(media.read_bytes, entry.start, samples[track_id])):
                return found
    return None


def _parse_track(read: Read, entry: int, sample: int) -> TimecodeTrack | None:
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
