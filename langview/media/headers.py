"""What an editor must be told about a file, beyond what import keeps."""

from dataclasses import dataclass
from fractions import Fraction

from langview.media.container import Media, open_media
from langview.media.playhead import Playhead
from langview.media.timecode import parse_timecode
from langview.storage import Location


@dataclass(frozen=True)
class Header:
    start: Fraction = Fraction(0)
    """The embedded timecode of the first frame or sample, in seconds. Editors address the file from there."""
    drops: bool = False
    """Whether that timecode is drop-frame."""
    clockwise: int = 0
    """The degrees by which a player turns the stored picture."""
    channels: int = 0
    sample_rate: int = 0


def read_header(location: Location, rate: Fraction | None) -> Header:
    """`rate` is the file's frame rate, or None for a sound recording. Raises Unreadable."""
    with open_media(location) as media:
        sound = media.audio
        channels, sample_rate = (sound.layout.nb_channels, sound.sample_rate) if sound else (0, 0)
        if rate is None:
            samples = media.container.metadata.get("time_reference", "")  # Broadcast WAV: since midnight
            start = Fraction(int(samples), sample_rate) if samples.isdecimal() and sample_rate else Fraction(0)
            return Header(start, channels=channels, sample_rate=sample_rate)
        frame, drops = _first_timecode(media, max(1, round(rate)))
        turned = -Playhead(media, threads=1).first_frame.rotation
        return Header(frame / rate, drops, round(turned / 90) * 90 % 360, channels, sample_rate)


def _first_timecode(media: Media, base: int) -> tuple[int, bool]:
    """QuickTime and MP4 keep it in a track of its own, and MXF for the whole file."""
    for track in media.container.streams.data:
        index = track.index_entries
        if "timecode" in track.metadata and len(index) and index[0].size == 4:
            # Above 30 frames a second, some cameras number only every second frame. The stored count shows it.
            count = int.from_bytes(media.location.read_range(index[0].pos, index[0].pos + 4))
            for step in (2, 4) if base > 30 else ():
                found = parse_timecode(track.metadata["timecode"], base // step)
                if found and found[0] == count and parse_timecode(track.metadata["timecode"], base) != found:
                    return count * step, found[1]
    for tags in (*(stream.metadata for stream in media.container.streams), media.container.metadata):
        if found := parse_timecode(tags.get("timecode") or tags.get("TIMECODE") or "", base):
            return found
    return 0, False
