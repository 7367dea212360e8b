"""A seekable file over an object that is read by ranges."""

import io
import os
from collections.abc import Callable
from typing import Any

LARGEST_RANGE_BYTES = 4 << 20
_FIRST_RANGE_BYTES = 256 << 10


class RangeReader(io.RawIOBase):
    """Each range is a request of its own, so each outlasts a failure of the store. Only the latest is kept.

    Ranges grow while the reading is in order, and are small again after a jump. So a look at a
    header or at one clip fetches little, and a pass over the whole takes few requests.
    """

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range = read_range
        self._size = size
        self._position = 0
        self._kept = b""
        self._kept_from = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._kept_from < len(self._kept):
            in_order = self._position == self._kept_from + len(self._kept)
            length = max(len(buffer), _FIRST_RANGE_BYTES, min(2 * len(self._kept), LARGEST_RANGE_BYTES) * in_order)
            self._kept = self._read_range(self._position, min(self._position + length, self._size))
            self._kept_from = self._position
        start = self._position - self._kept_from
        data = memoryview(self._kept)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
