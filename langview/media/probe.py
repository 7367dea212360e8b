"""What a file holds, learnt from its two ends."""

import math

from langview.media.container import Media, Unreadable, open_media, tick
from langview.media.playhead import Playhead, packet_time
from langview.records import Record
from langview.storage import Location

_HEADERS_MAY_EXAGGERATE_SECONDS = 1.0


class Facts(Record):
    """Width and height are upright and in square pixels. They and `fps` are 0 for a sound file."""

    duration: float
    promised: float | None = None
    """The length that the header gives, where the file is cut short of it."""
    width: int = 0
    height: int = 0
    fps: float = 0.0
    has_audio: bool = False


def probe_video(location: Location) -> Facts:
    """Measure a video by what is really in it. Raises Unreadable."""
    with open_media(location) as media:
        playhead = Playhead(media, threads=1)
        stream, frame = playhead.stream, playhead.first_frame
        width, height = round(frame.width * (stream.sample_aspect_ratio or 1)), frame.height
        if "transpose" in playhead.turns:
            width, height = height, width
        promised = _promised_seconds(media, playhead)
        duration, whole_until = _last_times(location, media, playhead, promised)
        index = stream.index_entries
        last = index[len(index) - 1] if len(index) else None
        index_overshoots = last is not None and last.pos + last.size > location.size()
        is_cut = index_overshoots or duration < promised - _HEADERS_MAY_EXAGGERATE_SECONDS
        return Facts(
            duration=round(whole_until if is_cut else duration, 6),
            promised=round(promised, 6) if is_cut else None,
            width=width,
            height=height,
            fps=_frame_rate(playhead),
            has_audio=media.audio is not None,
        )


def probe_sound(location: Location) -> Facts:
    """Measure a sound file. Raises Unreadable."""
    with open_media(location) as media:
        stream = media.audio
        if stream is None:
            raise Unreadable("the file holds no sound")
        # The header of an MP3 or a bare AAC stream only guesses its length.
        seconds = sum(packet.duration or 0 for packet in media.packets(stream)) * tick(stream)
        if not seconds:
            raise Unreadable("the file holds no sound")
        return Facts(duration=round(seconds, 6), has_audio=True)


def _frame_rate(playhead: Playhead) -> float:
    """Prefer the nominal rate, which an editor expects, unless frames come at quite another."""
    average, nominal = 1 / playhead.frame_seconds, float(playhead.stream.guessed_rate or 0)
    return nominal if math.isclose(nominal, average, rel_tol=0.1) else average


def _promised_seconds(media: Media, playhead: Playhead) -> float:
    stream = playhead.stream
    if stream.duration:
        return stream.duration * tick(stream)
    # Matroska gives each stream's end in a tag. The file's own length may be that of a longer sound track.
    try:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + seconds - playhead.origin
    except (KeyError, ValueError):
        is_alone = len(media.container.streams) == 1
        return (media.container.duration or 0) / 1e6 - playhead.origin if is_alone else 0.0


def _last_times(location: Location, media: Media, playhead: Playhead, promised: float) -> tuple[float, float]:
    """Give the end of the last frame, and the time up to which no frame can lie beyond the file's end."""
    length = promised or (media.container.duration or 0) / 1e6
    back = 0.0
    while back < length and media.seek(playhead.stream, playhead.origin + length - back):
        if times := _read_to_the_end(media, playhead, from_start=False):
            return times
        back = max(2.0, 3 * back)
    with open_media(location) as again:
        if times := _read_to_the_end(again, playhead, from_start=True):
            return times
    raise Unreadable("the file holds no whole frame")


def _read_to_the_end(media: Media, playhead: Playhead, from_start: bool) -> tuple[float, float] | None:
    stream = media.video
    assert stream is not None
    unit = tick(stream)
    end = decoded = -math.inf
    count = 0
    for packet in media.packets(stream):
        if packet.is_corrupt or packet.is_discard:
            continue
        count += 1
        length = (packet.duration or 0) * unit or playhead.frame_seconds
        if packet.pts is None and packet.dts is None:
            end = decoded = count * length if from_start else -math.inf
            continue
        if playhead.stores_only_decoding_times:
            end = decoded = ((packet.dts or 0) - (stream.start_time or 0)) * unit + length
            continue
        origin = playhead.origin
        end = max(end, packet_time(packet) * unit + length - origin)
        decoded = end if packet.dts is None else packet.dts * unit + length - origin
    return (end, min(end, max(decoded, playhead.frame_seconds))) if end > 0 else None
