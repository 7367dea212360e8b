"""Opening a video or sound file, and walking its QuickTime or Matroska headers for what PyAV does not pass on."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, cast

import av
from av.container import InputContainer
from av.stream import Disposition

from langview.errors import StorageError
from langview.io import Location
from langview.video.footage import Unreadable, as_unreadable

_BUFFER_BYTES = 1 << 16
_KEPT_READS = 128
"""To open a fragmented MP4, FFmpeg reads at every fragment."""
_BYTES_BETWEEN_PACKETS = 100
# A playlist or a list of files, whatever its ending, must not make FFmpeg open anything else.
_NOTHING_ELSE = {"protocol_whitelist": "none"}

Read: TypeAlias = Callable[[int, int], bytes]
"""Gives the bytes from one position up to another, or fewer."""

MATROSKA_MAGIC = b"\x1a\x45\xdf\xa3"
SEGMENT = 0x18538067
_CLUSTER = 0x1F43B675


class _Reader:
    """FFmpeg takes a failed read for the end of the file, so the failure is kept to be raised later."""

    def __init__(self, location: Location, part: range | None) -> None:
        self.name = f"footage{location.suffix}"  # FFmpeg would read a `%d` in the real name as a pattern
        self.failure: Exception | None = None
        self.location = location
        self.part = part
        self.header: dict[int, bytes] = {}
        """What FFmpeg read to open the file, by position."""
        self.is_opening = True
        self._file = location.open()
        if part:
            self.seek(0)

    def read(self, count: int) -> bytes:
        at = self.tell()
        data = self._read(max(0, min(count, len(self.part) - at)) if self.part else count)
        if self.is_opening and len(self.header) < _KEPT_READS:
            self.header[at] = data
        return data

    def _read(self, count: int) -> bytes:
        try:
            return b"" if self.failure else self._file.read(count)
        except StorageError as error:
            self.failure = error
        except OSError as error:
            self.failure = StorageError(f"{self.location}: {error.strerror or 'it went away while being read'}.")
        return b""

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if self.part and whence != os.SEEK_CUR:
            offset, whence = offset + (self.part.stop if whence == os.SEEK_END else self.part.start), os.SEEK_SET
        try:
            self._file.seek(offset, whence)
            return self.tell()
        except (OSError, ValueError):  # a damaged index points anywhere
            return -1

    def tell(self) -> int:
        return self._file.tell() - (self.part.start if self.part else 0)

    def close(self) -> None:
        self._file.close()

    def check(self) -> None:
        if self.failure:
            raise self.failure


class Media:
    """An open file."""

    def __init__(self, container: InputContainer, reader: _Reader) -> None:
        self.container = container
        self._reader = reader
        self.location = reader.location
        self.part = reader.part
        """The part of the file that is open, where that is not all of it."""
        self.stepped_over = False
        """Whether the demuxer passed over bytes that made no sense, just before the latest packet."""

    @property
    def is_quicktime(self) -> bool:
        """MP4 and its kin count too."""
        return "mov" in self.container.format.name.split(",")

    @functools.cached_property
    def size(self) -> int:
        if self.part:
            return len(self.part)
        at, size = self._reader.tell(), self._reader.seek(0, os.SEEK_END)
        self._reader.seek(at)
        return size

    def read_bytes(self, start: int, stop: int) -> bytes:
        """Give bytes of what is open. The store is not asked again for those that FFmpeg read to open it."""
        found, stop, first = b"", min(stop, self.size), self.part.start if self.part else 0
        for at, data in sorted(self._reader.header.items()):
            if at <= start + len(found) < stop:
                found += data[start + len(found) - at : stop - at]
        with as_unreadable(self.location):
            return found + self.location.read_range(first + start + len(found), first + stop)

    @property
    def video(self) -> av.VideoStream | None:
        """The main picture: not the cover art, nor the still of a motion photo."""
        streams = [
            stream for stream in self.container.streams.video if Disposition.attached_pic not in stream.disposition
        ]
        return max(streams, key=lambda stream: (stream.frames != 1, _is_default(stream)), default=None)

    @property
    def sounds(self) -> list[av.AudioStream]:
        """Every sound stream that can be decoded."""
        return [stream for stream in self.container.streams.audio if stream.codec_context and stream.channels]

    @property
    def audio(self) -> av.AudioStream | None:
        """The main sound."""
        return max(self.sounds, key=_is_default, default=None)

    def packets(self, *streams: av.VideoStream | av.AudioStream) -> "Iterator[av.Packet[Any]]":
        """Yield packets from the present position, until the file ends or makes no more sense."""
        # Matroska's demuxer finds its way past damage without a word, but leaves a gap between packets.
        watches = "matroska" in self.container.format.name
        expected, wanted = None, {stream.index for stream in streams}
        with contextlib.suppress(av.FFmpegError, IndexError):  # IndexError: a stream that appears midway
            for packet in self.container.demux() if watches else self.container.demux(*streams):
                self._reader.check()
                if watches and packet.pos is not None:
                    self.stepped_over |= expected is not None and packet.pos > expected + _BYTES_BETWEEN_PACKETS
                    expected = None if list(packet.iter_sidedata()) else max(packet.pos, expected or 0) + packet.size
                if packet.size and packet.stream.index in wanted:
                    yield packet
                    self.stepped_over = False
        self._reader.check()

    def can_start_at(self, packet: "av.Packet[Any]") -> bool:
        """Say whether decoding can begin here after a seek.

        A program stream times only the first frame in each of its packs. After a seek, FFmpeg guesses the others wrong.
        """
        return packet.is_keyframe and (packet.pos is not None or self.container.format.name != "mpeg")

    def seek(self, stream: av.VideoStream | av.AudioStream, seconds: float) -> bool:
        """Go to a key frame near a time of the stream's own clock, and say whether the file allowed it."""
        try:
            self.container.seek(round(seconds / tick(stream)), stream=stream)
        except av.FFmpegError:
            self._reader.check()
            return False
        return True


def tick(stream: av.VideoStream | av.AudioStream) -> float:
    """Give the seconds in one unit of the stream's timestamps."""
    return float(stream.time_base or 1 / av.time_base)


def _is_default(stream: av.VideoStream | av.AudioStream) -> bool:
    return Disposition.default in stream.disposition


@contextlib.contextmanager
def open_media(location: Location, part: range | None = None, options: dict[str, str] | None = None) -> Iterator[Media]:
    """Open a local or stored file, or a part of its bytes as if that were the file.

    Raises Unreadable for the file's faults and StorageError for the store's.
    """
    with as_unreadable(location):
        if location.is_local and not location.size():  # also a named pipe, which would never open
            raise Unreadable("the file is empty")
        reader = _Reader(location, part)
    with contextlib.closing(reader):
        try:
            container = av.open(
                cast(Any, reader),
                "r",
                container_options=(options or {}) | _NOTHING_ELSE,
                buffer_size=_BUFFER_BYTES,
                metadata_errors="replace",
            )
        except av.FFmpegError as error:
            reader.check()
            empty = location.size() == 0
            raise Unreadable("the file is empty" if empty else "the file is cut short, or is no video") from error
        reader.is_opening = False
        with container:
            reader.check()
            yield Media(container, reader)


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
