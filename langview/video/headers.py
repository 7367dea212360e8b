"""What an editor must be told about a file, beyond what import keeps."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from langview.io import Location
from langview.video.container import Media, open_media
from langview.video.filters import Deinterlacer
from langview.video.reader import VideoReader
from langview.video.timecode import parse_timecode, read_timecode_track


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
