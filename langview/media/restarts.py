"""Where a stream's clock starts again, as it does in recordings that were joined byte by byte.

FFmpeg's own program mends such jumps as it reads from start to end. To seek, and to let the codec or the size change at
a join, each stretch between two jumps is opened here as a file of its own.
"""

import bisect
import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from langview.media.container import Media, open_media
from langview.media.structure import MATROSKA_MAGIC, SEGMENT, elements
from langview.storage import Location

# FFmpeg's own bounds. Only in MPEG's streams is a leap forward a new clock: elsewhere it is a still picture.
_BACK_SECONDS, _FORWARD_SECONDS = 0.1, 10.0
_REORDERED_SECONDS = 1.0
_MPEG = ("mpegts", "mpeg")
_BEGINNINGS = {"mpeg": b"\0\0\1\xba", "matroska,webm": MATROSKA_MAGIC}
_HEADER_BYTES = 1 << 20
# Packets as they are stored, and one stream for a picture whose number changes at the join.
_AS_STORED = {"fflags": "+noparse+nofillin", "merge_pmt_versions": "1"}


class _Stamp(NamedTuple):
    position: int
    seconds: float


def may_restart(media: Media) -> bool:
    kind = media.container.format.name
    if "matroska" in kind:
        return next(elements(media.read_header, range(media.size), SEGMENT), range(0)).stop != media.size
    return kind in _MPEG


def stretches(location: Location) -> list[range]:
    """Divide a file's bytes where the picture's clock jumps. All of it is read, and none decoded."""
    with open_media(location, options=_AS_STORED) as media:
        video, kind = media.video, media.container.format.name
        assert video is not None
        clocks: defaultdict[int, list[_Stamp]] = defaultdict(list)
        has_decoding_times = False
        for packet in media.packets(video, *media.container.streams.audio):
            stamp = packet.pts if packet.dts is None else packet.dts
            if stamp is not None and packet.pos is not None:
                clocks[packet.stream.index].append(_Stamp(packet.pos, float(stamp * packet.time_base)))
                has_decoding_times |= packet.stream.index == video.index and stamp != packet.pts
        back = _REORDERED_SECONDS if video.codec_context.has_b_frames and not has_decoding_times else _BACK_SECONDS
        forward = _FORWARD_SECONDS if kind in _MPEG else float("inf")
        pictures = clocks.pop(video.index, [])
        sounds = sorted(stamp for clock in clocks.values() for stamp in clock)
        new_sounds = sorted(
            stamp.position
            for clock in clocks.values()
            for stamp in (clock[0], *(first for _, first in _jumps(clock, _BACK_SECONDS, forward)))
        )
        starts = [0]
        for last, first in _jumps(pictures, back, forward):
            between = sounds[bisect.bisect(sounds, last) : bisect.bisect(sounds, first)]
            if any(last.seconds + forward / 2 < stamp.seconds < first.seconds - forward / 2 for stamp in between):
                continue  # the sound runs on under a still picture
            # The new recording's sound may be stored before its first picture.
            sound = next((position for position in new_sounds if position > last.position), first.position)
            start = _beginning(media, last.position, min(sound, first.position))
            starts += [] if start is None else [start]
        return list(itertools.starmap(range, itertools.pairwise([*starts, media.size])))


def _jumps(clock: list[_Stamp], back: float, forward: float) -> Iterator[tuple[_Stamp, _Stamp]]:
    """Yield the packets on both sides of each jump. One stray time is damage, and no new clock."""

    def follows(earlier: _Stamp, later: _Stamp) -> bool:
        return -back <= later.seconds - earlier.seconds <= forward

    last = None
    for stamp, following in itertools.pairwise(clock):
        if last is None or follows(last, stamp):
            last = stamp
        elif follows(stamp, following) and not (following.seconds > last.seconds and follows(last, following)):
            yield last, stamp
            last = stamp


def _beginning(media: Media, last: int, first: int) -> int | None:
    """Go back from a recording's first packet, over its headers, but not as far as the last of the one before."""
    low = max(last + 1, first - _HEADER_BYTES)
    data = media.location.read_range(low, first + 4 * 204)
    if beginning := _BEGINNINGS.get(media.container.format.name):
        found = data.rfind(beginning, 0, first - low + len(beginning))
        return low + found if found >= 0 else first if media.container.format.name in _MPEG else None
    # A transport stream comes in packets of one size. Camcorders put four bytes before each.
    streams = {stream.id for stream in media.container.streams}
    for size, lead in ((188, 0), (192, 4), (204, 16)):
        at = first - low + lead
        if data[at::size].startswith(b"GGG"):
            while at >= size and data[at - size] == ord("G"):
                if int.from_bytes(data[at - size + 1 : at - size + 3]) & 0x1FFF in streams:
                    break
                at -= size
            return low + at - (4 if size == 192 else 0)
    return first
