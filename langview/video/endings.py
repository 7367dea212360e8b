"""Where a video stream really ends, when its file may have been cut short."""

import itertools
from collections.abc import Iterable

import av

from langview.video.container import Media, tick

REORDERED_FRAMES = 16
"""A frame is stored at most this many places away from where it is shown."""
_HEADERS_MAY_EXAGGERATE_SECONDS = 1.0


def promised_end(media: Media, stream: av.VideoStream) -> float | None:
    """Give the stream's end on its own clock according to the header, if that says."""
    if media.container.format.name == "avi" and stream.frames:  # FFmpeg scales an AVI's duration to what is left
        return stream.frames * tick(stream)
    if stream.duration:
        return ((stream.start_time or 0) + stream.duration) * tick(stream)
    # Matroska gives each stream's end in a tag. The file's own length may be that of a longer sound track.
    try:
        hours, minutes, seconds = map(float, stream.metadata["DURATION"].split(":"))
        return 3600 * hours + 60 * minutes + seconds
    except (KeyError, ValueError):
        is_alone = len(media.container.streams) == 1
        return media.container.duration / av.time_base if is_alone and media.container.duration else None


def is_cut_short(media: Media, stream: av.VideoStream, end: float) -> bool:
    """Judge a stream whose packets ran out at `end` on its own clock."""
    index, kind, size = stream.index_entries, media.container.format.name, media.size
    if len(index) and (last := index[len(index) - 1]).pos + last.size > size:
        return True
    if kind == "mpegts":  # it has no header, but comes in packets of one size
        return all(size % packet for packet in (188, 192, 204))
    if kind == "avi" and size < int.from_bytes(media.location.read_range(4, 8), "little") < 0xFFFFFFFF:
        return True
    return end < (promised_end(media, stream) or end) - _HEADERS_MAY_EXAGGERATE_SECONDS


def whole_until(last_times: Iterable[float], frame_seconds: float) -> float:
    """Give the first hole among a cut file's last frames. The frames that belong there were stored after the cut."""
    times = sorted(last_times)
    if len(times) == REORDERED_FRAMES:
        times = times[REORDERED_FRAMES // 2 :]  # the holes among the earliest are filled by packets before them
    holes = (earlier for earlier, later in itertools.pairwise(times) if later - earlier > 1.5 * frame_seconds)
    return next(holes, times[-1]) + frame_seconds
