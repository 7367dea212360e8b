"""Where a stream breaks: its real end in a file cut short, and its new clocks in files joined byte by byte.

FFmpeg's own program mends such jumps as it reads from start to end. To seek, and to let the codec or the size change at
a join, each stretch between two jumps is opened here as a file of its own.
"""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import av

from langview.io import Location
from langview.video.container import MATROSKA_MAGIC, SEGMENT, Media, boxes, elements, open_media, tick

REORDERED_FRAMES = 16
"""A frame is stored at most this many places away from where it is shown."""
_HEADERS_MAY_EXAGGERATE_SECONDS = 1.0

# FFmpeg's own bounds. Only in MPEG's streams is a leap forward a new clock: elsewhere it is a still picture.
_BACK_SECONDS, _FORWARD_SECONDS = 0.1, 10.0
_REORDERED_SECONDS = 1.0
_MPEG = ("mpegts", "mpeg")
_BEGINNINGS = {"mpeg": b"\0\0\1\xba", "matroska,webm": MATROSKA_MAGIC}
_TRANSPORT_PACKETS = ((188, 0), (192, 4), (204, 16))
"""The sizes of a transport stream's packets, and how far FFmpeg's position of one lies before its first byte, a G."""
_SIGNATURES = {
    "flv": rb"FLV\x01.\x00{3}\x09\x00{4}",
    "ogg": rb"OggS\x00\x02\x00{8}",
    "flac": rb"fLaC[\x00\x80]\x00\x00\x22",
    "asf": re.escape(bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")),
    "nut": rb"nut/multimedia container\x00",
}
_HEADER_BYTES, _BLOCK_BYTES, _FIRST_PAGE_BYTES = 1 << 20, 1 << 23, 512
# Packets as they are stored, and one stream for a picture whose number changes at the join.
_AS_STORED = {"fflags": "+noparse+nofillin", "merge_pmt_versions": "1"}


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
        return all(size % packet for packet, _ in _TRANSPORT_PACKETS)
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


class _Stamp(NamedTuple):
    position: int
    seconds: float


def find_segments(media: Media) -> list[range]:
    """Divide a file's bytes where a new recording begins. Where that takes reading it all, none is decoded."""
    kind, whole = media.container.format.name, range(media.size)
    starts: list[int] = []
    if kind in _SIGNATURES:
        starts = _signed(media, _SIGNATURES[kind])
    elif media.is_quicktime:
        starts = [box.start - 8 for box in boxes(media.read_bytes, whole, b"ftyp")][1:]
    elif media.video is not None and (kind in _MPEG or ("matroska" in kind and _is_open_ended(media))):
        starts = _new_clocks(media.location)
    return list(itertools.starmap(range, itertools.pairwise([0, *starts, media.size])))


def across_joins(media: Media, packets: "Iterator[av.Packet[Any]]") -> "Iterator[av.Packet[Any]]":
    """Where a transport stream's clock runs on and only its count of packets starts again, nothing was lost.

    FFmpeg marks one of the last two frames before that place as damaged. Its own segments of a recording join so.
    """
    for packet in packets:
        following = []
        if packet.is_corrupt and media.container.format.name == "mpegts":
            following = list(itertools.islice(packets, 2))
            packet.is_corrupt = not any(each.is_keyframe and _is_counted_first(media, each.pos) for each in following)
        yield packet
        yield from following


def _is_counted_first(media: Media, position: int | None) -> bool:
    head = b"" if position is None else media.read_bytes(position, position + 24)
    return any(
        head[lead] == ord("G") and not head[lead + 3] & 0xF for _, lead in _TRANSPORT_PACKETS if lead + 3 < len(head)
    )


def _is_open_ended(media: Media) -> bool:
    return next(elements(media.read_bytes, range(media.size), SEGMENT), range(0)).stop != media.size


def _signed(media: Media, signature: bytes) -> list[int]:
    """Find the later places that begin as such a file does. Ogg begins each of its streams so, one after the other."""
    found = [
        at + match.start()
        for at in range(0, media.size, _BLOCK_BYTES)
        for match in re.finditer(signature, media.read_bytes(at, at + _BLOCK_BYTES + 32), re.DOTALL)
    ]
    return [later for earlier, later in itertools.pairwise(found) if later - earlier > _FIRST_PAGE_BYTES]


def _new_clocks(location: Location) -> list[int]:
    """Give the first byte of each recording at which the picture's clock jumps."""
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
        starts = []
        for last, first in _jumps(pictures, back, forward):
            between = sounds[bisect.bisect(sounds, last) : bisect.bisect(sounds, first)]
            if any(last.seconds + forward / 2 < stamp.seconds < first.seconds - forward / 2 for stamp in between):
                continue  # the sound runs on under a still picture
            # The new recording's sound may be stored before its first picture.
            sound = next((position for position in new_sounds if position > last.position), first.position)
            start = _beginning(media, last.position, min(sound, first.position))
            starts += [] if start is None else [start]
        return starts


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
    data = media.read_bytes(low, first + 4 * 204)
    if beginning := _BEGINNINGS.get(media.container.format.name):
        found = data.rfind(beginning, 0, first - low + len(beginning))
        return low + found if found >= 0 else first if media.container.format.name in _MPEG else None
    streams = {stream.id for stream in media.container.streams}
    for size, lead in _TRANSPORT_PACKETS:
        at = first - low + lead
        if data[at::size].startswith(b"GGG"):
            while at >= size and data[at - size] == ord("G"):
                if int.from_bytes(data[at - size + 1 : at - size + 3]) & 0x1FFF in streams:
                    break
                at -= size
            return low + at - (4 if size == 192 else 0)
    return first
