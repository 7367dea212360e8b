"""What a file holds, learnt from its two ends and the times of its frames.

A screen recorder or a phone stores fewer frames while little changes. Its header's rate is then an average at which
nothing was recorded, or the tick of the container's clock.
"""

import contextlib
import itertools
import math
import operator
from collections import deque
from collections.abc import Callable
from typing import TypeAlias

import av
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from langview.io import Location
from langview.records import Footage, Record, Segment
from langview.video.container import Media, open_media, tick
from langview.video.discontinuities import REORDERED_FRAMES, find_segments, is_cut_short, promised_end, whole_until
from langview.video.footage import Unreadable
from langview.video.reader import VideoReader

INFO_FORMAT = 2
"""Raise it when a file would be measured otherwise, so that the next import measures each again."""

_Ending: TypeAlias = tuple[float, list[float]]
"""On the stream's own clock: the end of the last frame, and the times of the last packets."""

_RUN_FRAMES = 12
_LEAST_SECONDS, _LEAST_SHARE = 0.5, 0.02
"""A rate counts if it is kept up for this long in all, and for this share of the frames."""
_SHORTEST_GAP_SECONDS = 0.0035
"""Frames that come faster than this, among slower ones, were held up and then stamped together."""
_SLOWEST_FIELDS = 40
_ROUNDING_SECONDS = 0.0011
_SMALL_FILE_BYTES = 1 << 24
_PLACES, _PACKETS_AT_A_PLACE = 8, 64


class MediaInfo(Record):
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
        return {name: getattr(self, name) for name in MediaInfo.model_fields if name in Footage.model_fields}


def probe_video(location: Location) -> MediaInfo:
    """Measure a video by what is really in it. Raises Unreadable."""
    return _probe(location, _measure_video)


def probe_sound(location: Location) -> MediaInfo:
    """Measure a sound file. Raises Unreadable."""
    return _probe(location, _measure_sound)


def holds_only_sound(location: Location) -> bool:
    with contextlib.suppress(Unreadable), open_media(location) as media:
        return media.video is None and media.audio is not None
    return False


def time_reference(location: Location) -> tuple[str, int] | None:
    """Give the day and the sample of it at which a Broadcast Wave file begins. A recorder with no clock writes 0."""
    with contextlib.suppress(Unreadable), open_media(location) as media:
        tags = media.container.metadata
        if (sample := tags.get("time_reference", "")).isdecimal() and int(sample):
            return tags.get("date", ""), int(sample)
    return None


def _probe(location: Location, measure: Callable[[Media], MediaInfo]) -> MediaInfo:
    with open_media(location) as media:
        parts = find_segments(media)
        found: list[tuple[range, MediaInfo]] = []
        for part in parts if len(parts) > 1 else []:
            with contextlib.suppress(Unreadable), open_media(location, part) as alone:  # a scrap with no whole frame
                found.append((part, measure(alone)))
        if not found:
            return measure(media)
    duration, last = round(sum(info.duration for _, info in found), 6), found[-1][1]
    whole = {
        "duration": duration,
        "promised": last.promised and round(duration - last.duration + last.promised, 6),
        "has_audio": any(info.has_audio for _, info in found),
        "segments": tuple(Segment(first=part.start, stop=part.stop, duration=info.duration) for part, info in found),
    }
    return max((info for _, info in found), key=lambda info: info.duration).model_copy(update=whole)


def _measure_video(media: Media) -> MediaInfo:
    reader = VideoReader(media, threads=1)
    stream = reader.stream
    promised = promised_end(media, stream)
    end, last_times = _read_the_end(media, reader, promised)
    is_cut = is_cut_short(media, stream, end)
    if is_cut:
        end = min(end, whole_until(last_times, reader.frame_seconds))
    origin = (stream.start_time or 0) * tick(stream) if reader.stores_only_decoding_times else reader.origin
    if end <= origin:
        raise Unreadable("the file holds no whole frame")
    width, height = reader.geometry.shown
    return MediaInfo(
        duration=round(end - origin, 6),
        promised=round(max(promised or 0, end) - origin, 6) if is_cut else None,
        width=width,
        height=height,
        fps=frame_rate(media, reader, end - origin),
        has_audio=media.audio is not None,
        is_cropped=any(reader.geometry.crop),
        is_interlaced=reader.is_interlaced,
    )


def _measure_sound(media: Media) -> MediaInfo:
    stream = media.audio
    if stream is None:
        raise Unreadable("the file holds no sound")
    # The header of an MP3 or a bare AAC stream only guesses its length.
    seconds = sum(packet.duration or 0 for packet in media.packets(stream)) * tick(stream)
    if not seconds:
        raise Unreadable("the file holds no sound")
    return MediaInfo(duration=round(seconds, 6), has_audio=True)


def _read_the_end(media: Media, reader: VideoReader, promised: float | None) -> _Ending:
    """Read packets from the last key frame on. In a file that is cut short, look further and further back for it."""
    length = promised - reader.origin if promised else (media.container.duration or 0) / 1e6
    back = 0.0
    while back < length and media.seek(reader.stream, reader.origin + length - back):
        if ending := _read_on(media, reader, from_start=False):
            return ending
        back = max(2.0, 3 * back)
    with open_media(media.location, media.part) as again:
        if ending := _read_on(again, reader, from_start=True):
            return ending
    raise Unreadable("the file holds no whole frame")


def _read_on(media: Media, reader: VideoReader, from_start: bool) -> _Ending | None:
    stream = media.video
    assert stream is not None
    unit = tick(stream)
    end = -math.inf
    times: deque[float] = deque(maxlen=REORDERED_FRAMES)
    for packet in media.packets(stream):
        if packet.is_corrupt or packet.is_discard or not (times or from_start or media.can_start_at(packet)):
            continue
        stamp = packet.dts if reader.stores_only_decoding_times or packet.pts is None else packet.pts
        if stamp is None and not (times or from_start):
            return None
        times.append(max(end, 0.0) if stamp is None else stamp * unit)
        end = max(end, times[-1] + ((packet.duration or 0) * unit or reader.frame_seconds))
    return (end, list(times)) if times else None


def frame_rate(media: Media, reader: VideoReader, seconds: float) -> float:
    """Give the header's rate, which an editor expects, unless the frames come at another."""
    average, nominal = 1 / reader.frame_seconds, float(reader.stream.guessed_rate or 0)
    gaps = _gaps(media, reader, seconds)
    if not len(gaps):
        return nominal if math.isclose(nominal, average, rel_tol=0.1) else average
    moving = moving_rate(gaps)
    if reader.is_interlaced and moving > _SLOWEST_FIELDS and _stores_fields(media):
        moving /= 2
    return nominal if math.isclose(nominal, moving, rel_tol=0.03) else round(moving, 3)


def moving_rate(gaps: NDArray[np.float64]) -> float:
    """Give the highest rate that is kept up for a while, from the seconds between each frame and the next."""
    if np.median(gaps) > _SHORTEST_GAP_SECONDS:
        gaps = gaps[gaps > _SHORTEST_GAP_SECONDS]
    runs = sliding_window_view(gaps, min(_RUN_FRAMES, len(gaps)))
    paces = np.median(runs, axis=1)
    order = np.argsort(paces, kind="stable")
    lasted = np.cumsum(paces[order])
    enough = max(int(np.searchsorted(lasted, min(_LEAST_SECONDS, lasted[-1] / 4))), int(_LEAST_SHARE * len(order)))
    gap = float(paces[order[enough]])
    # The fastest runs of an uneven recording are so by chance. Move to the middle of the gaps that are like theirs.
    spread = float(np.median(np.abs(runs[order[: enough + 1]] - gap))) / gap
    for _ in range(8):
        alike = gaps[np.abs(gaps - gap) <= gap * min(0.05 + 4 * spread, 0.5) + _ROUNDING_SECONDS]
        gap = float(alike.mean()) if len(alike) else gap
    return 1 / gap


def _stores_fields(media: Media) -> bool:
    """Say whether fields are packets of their own, as in AVCHD, so that some packets complete no frame."""
    with open_media(media.location, media.part) as again:
        assert again.video is not None
        decoder, counts = again.video.codec_context, []
        for packet in itertools.islice(again.packets(again.video), 2 * REORDERED_FRAMES):
            with contextlib.suppress(av.FFmpegError):
                counts.append(len(decoder.decode(packet)))
        steady = list(itertools.dropwhile(operator.not_, counts))
        return steady.count(0) > len(steady) / 4


def _gaps(media: Media, reader: VideoReader, seconds: float) -> NDArray[np.float64]:
    """Take the times from an index of every frame. A large file with none is read whole only if it proves uneven."""
    stream = reader.stream
    index = stream.index_entries
    if media.is_quicktime and len(index) >= stream.frames > 1:
        return _between([entry.timestamp for entry in index], tick(stream))
    if media.size > _SMALL_FILE_BYTES:
        samples = [np.empty(0)]
        for place in range(_PLACES):
            if media.seek(stream, reader.origin + seconds * place / _PLACES):
                samples.append(_read(media, reader, _PACKETS_AT_A_PLACE)[REORDERED_FRAMES:-REORDERED_FRAMES])
        gaps = np.concatenate(samples)
        if not len(gaps) or np.ptp(gaps) <= 2 * _ROUNDING_SECONDS:
            return gaps
    with open_media(media.location, media.part) as again:
        return _read(again, reader, None)


def _read(media: Media, reader: VideoReader, most: int | None) -> NDArray[np.float64]:
    stream = media.video
    assert stream is not None
    packets = itertools.islice(media.packets(stream), most)
    stamps = [packet.dts if reader.stores_only_decoding_times else packet.pts for packet in packets]
    known = [stamp for stamp in stamps if stamp is not None]
    return _between(known if len(known) == len(stamps) else [], tick(stream))


def _between(stamps: list[int], unit: float) -> NDArray[np.float64]:
    return np.asarray(np.diff(np.unique(stamps)) * unit, np.float64)
