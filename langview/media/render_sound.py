"""The sound track of an edit."""

from collections.abc import Iterator

import av
import numpy as np
from av.container import OutputContainer

from langview.media.audio import Samples, read_sound
from langview.media.render_edit import Edit

RATE = 48_000


class SoundWriter:
    """Encodes the sound in step with the picture, so that the container has neither to hold back."""

    def __init__(self, container: OutputContainer, edit: Edit) -> None:
        self._container = container
        self._edit = edit
        self._stream = container.add_stream("aac", RATE, layout="stereo")
        self._stream.bit_rate = 192_000
        self._blocks = self._all_blocks()
        self._written = 0

    def write_until(self, frame: int) -> None:
        while self._written < self._sample(frame):
            block = av.AudioFrame.from_ndarray(np.ascontiguousarray(next(self._blocks)), "fltp", "stereo")
            block.sample_rate, block.pts = RATE, self._written
            self._written += block.samples
            self._container.mux(self._stream.encode(block))

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))

    def _sample(self, frame: int) -> int:
        return round(frame * RATE / self._edit.canvas.rate)

    def _all_blocks(self) -> Iterator[Samples]:
        done = 0
        for sound in self._edit.sounds:
            first, stop = self._sample(sound.first), self._sample(sound.stop)
            yield from _silence(first - done)
            yield from read_sound(sound.track, (first / RATE, stop / RATE), RATE, channels=2)
            done = stop
        yield from _silence(self._sample(self._edit.canvas.frames) - done)


def _silence(length: int) -> Iterator[Samples]:
    for done in range(0, length, RATE):
        yield np.zeros((2, min(RATE, length - done)), np.float32)
