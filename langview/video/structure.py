"""Finding one's way in the headers of QuickTime and Matroska files, for what PyAV does not pass on."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

Read: TypeAlias = Callable[[int, int], bytes]
"""Gives the bytes from one position up to another, or fewer."""

MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
SEGMENT = 0x18538067
_CLUSTER = 0x1F43B675


def boxes(read: Read, within: range, *path: bytes) -> Iterator[range]:
    """Yield where the content of each QuickTime box at a path lies."""
    at = within.start
    while at + 8 <= within.stop and len(head := read(at, at + 16)) >= 8:
        size, header = int.from_bytes(head[:4]) or within.stop - at, 8
        if size == 1:
            size, header = int.from_bytes(head[8:]), 16
        if size < header:
            return
        if head[4:8] == path[0]:
            content = range(at + header, min(at + size, within.stop))
            yield from boxes(read, content, *path[1:]) if path[1:] else [content]
        at += size


def sample_descriptions(read: Read, whole: range) -> Iterator[tuple[int, range]]:
    """Yield each QuickTime track's number, and where the boxes lie that describe its samples."""
    movie = next(boxes(read, whole, b"moov"), range(0))  # there is one, and thousands of fragments may follow it
    for track in boxes(read, movie, b"trak"):
        header = next(boxes(read, track, b"tkhd"), track)
        at = header.start + (20 if read(header.start, header.start + 1) == b"\1" else 12)
        for table in boxes(read, track, b"mdia", b"minf", b"stbl", b"stsd"):
            yield int.from_bytes(read(at, at + 4)), table[8:]


def elements(read: Read, within: range, *path: int) -> Iterator[range]:
    """Yield where the content of each Matroska element at a path lies, up to the first frames.

    An element whose size was not known when it was written reaches far past the file's end.
    """
    at = within.start
    while at < within.stop and (head := read(at, at + 12)):
        name_bytes = 9 - head[0].bit_length()
        if name_bytes > min(4, len(head) - 1) or (name := int.from_bytes(head[:name_bytes])) == _CLUSTER:
            return
        size_bytes = 9 - head[name_bytes].bit_length()
        unknown = (1 << 7 * size_bytes) - 1
        size = int.from_bytes(head[name_bytes : name_bytes + size_bytes]) & unknown
        at += name_bytes + size_bytes
        content = range(at, at + (1 << 60 if size == unknown else size))
        if name == path[0]:
            yield from elements(read, content, *path[1:]) if path[1:] else [content]
        at = content.stop
