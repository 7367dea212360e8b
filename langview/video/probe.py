"""What a file holds, learnt from its two ends and the times of its frames."""

import contextlib
import math
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

from langview.io import Location
from langview.records import Footage, Record, Segment
from langview.video.container import Media, Unreadable, open_media, tick
from langview.video.endings import REORDERED_FRAMES, is_cut_short, promised_end, whole_until
from langview.video.playhead import Playhead
from langview.video.rates import frame_rate
from langview.video.restarts import stretches

FACTS_FORMAT = 2
"""Raise it when a file would be measured otherwise, so that the next import measures each again."""

_Ending: TypeAlias = tuple[float, list[float]]
"""On the stream's own clock: the end of the last frame, and the times of the last packets."""


class Facts(Record):
    """Width and height are upright and in square pixels. They and `fps` are 0 for a sound file."""

    duration: float
    promised: float | None = None
    """The length that the header gives, where the file is cut short of it."""
    width: int = 0
    height: int = 0
    fps: float = 0.0
    has_audio: bool = False
    is_cropped: bool = False
    is_interlaced: bool = False
    segments: tuple[Segment, ...] = ()

    @property
    def of_the_file(self) -> dict[str, object]:
        """The fields that a video's `Footage` keeps."""
        return {name: getattr(self, name) for name in Facts.model_fields if name in Footage.model_fields}


def probe_video(location: Location) -> Facts:
    """Measure a video by what is really in it. Raises Unreadable."""
    return _probe(location, _measure_video)


def probe_sound(location: Location) -> Facts:
    """Measure a sound file. Raises Unreadable."""
    return _probe(location, _measure_sound)


def _probe(location: Location, measure: Callable[[Media], Facts]) -> Facts:
    with open_media(location) as media:
        parts = stretches(media)
        found: list[tuple[range, Facts]] = []
        for part in parts if len(parts) > 1 else []:
            with contextlib.suppress(Unreadable), open_media(location, part) as alone:  # a scrap with no whole frame
                found.append((part, measure(alone)))
        if not found:
            return measure(media)
    duration, last = round(sum(facts.duration for _, facts in found), 6), found[-1][1]
    whole = {
        "duration": duration,
        "promised": last.promised and round(duration - last.duration + last.promised, 6),
        "has_audio": any(facts.has_audio for _, facts in found),
        "segments": tuple(Segment(first=part.start, stop=part.stop, duration=facts.duration) for part, facts in found),
    }
    return max((facts for _, facts in found), key=lambda facts: facts.duration).model_copy(update=whole)


def _measure_video(media: Media) -> Facts:
    playhead = Playhead(media, threads=1)
    stream = playhead.stream
    promised = promised_end(media, stream)
    end, last_times = _read_the_end(media, playhead, promised)
    is_cut = is_cut_short(media, stream, end)
    if is_cut:
        end = min(end, whole_until(last_times, playhead.frame_seconds))
    origin = (stream.start_time or 0) * tick(stream) if playhead.stores_only_decoding_times else playhead.origin
    if end <= origin:
        raise Unreadable("the file holds no whole frame")
    width, height = playhead.geometry.shown
    return Facts(
        duration=round(end - origin, 6),
        promised=round(max(promised or 0, end) - origin, 6) if is_cut else None,
        width=width,
        height=height,
        fps=frame_rate(media, playhead, end - origin),
        has_audio=media.audio is not None,
        is_cropped=any(playhead.geometry.crop),
        is_interlaced=playhead.is_interlaced,
    )


def _measure_sound(media: Media) -> Facts:
    stream = media.audio
    if stream is None:
        raise Unreadable("the file holds no sound")
    # The header of an MP3 or a bare AAC stream only guesses its length.
    seconds = sum(packet.duration or 0 for packet in media.packets(stream)) * tick(stream)
    if not seconds:
        raise Unreadable("the file holds no sound")
    return Facts(duration=round(seconds, 6), has_audio=True)


def _read_the_end(media: Media, playhead: Playhead, promised: float | None) -> _Ending:
    """Read packets from the last key frame on. In a file that is cut short, look further and further back for it."""
    length = promised - playhead.origin if promised else (media.container.duration or 0) / 1e6
    back = 0.0
    while back < length and media.seek(playhead.stream, playhead.origin + length - back):
        if ending := _read_on(media, playhead, from_start=False):
            return ending
        back = max(2.0, 3 * back)
    with open_media(media.location, media.part) as again:
        if ending := _read_on(again, playhead, from_start=True):
            return ending
    raise Unreadable("the file holds no whole frame")


def _read_on(media: Media, playhead: Playhead, from_start: bool) -> _Ending | None:
    stream = media.video
    assert stream is not None
    unit = tick(stream)
    end = -math.inf
    times: deque[float] = deque(maxlen=REORDERED_FRAMES)
    for packet in media.packets(stream):
        if packet.is_corrupt or packet.is_discard or not (times or from_start or media.can_start_at(packet)):
            continue
        stamp = packet.dts if playhead.stores_only_decoding_times or packet.pts is None else packet.pts
        if stamp is None and not (times or from_start):
            return None
        times.append(max(end, 0.0) if stamp is None else stamp * unit)
        end = max(end, times[-1] + ((packet.duration or 0) * unit or playhead.frame_seconds))
    return (end, list(times)) if times else None
