"""The sound track of an edit."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.container import OutputContainer

from langview.records import Track
from langview.video.audio import read_sound
from langview.video.audio.mixing import AudioBuffer, Chunk, Samples, polarities
from langview.video.render.edit import Edit, Sound

RATE = 48_000
_SURVEY_RATE = 8000
_SURVEY_PLACES = 8


class SoundWriter:
    """Encodes the sound in step with the picture, so that the container has neither to hold back."""

    def __init__(self, container: OutputContainer, edit: Edit) -> None:
        self._container = container
        self._edit = edit
        self._stream = container.add_stream("aac", RATE, layout="stereo")
        self._stream.bit_rate = 192_000
        self._blocks = _limited(self._all_blocks())
        self._written = 0

    def write_until(self, frame: int) -> None:
        while self._written < self._sample(frame):
            block = next(self._blocks)
            block.pts = self._written
            self._written += block.samples
            self._container.mux(self._stream.encode(block))

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))

    def _sample(self, frame: int) -> int:
        return round(frame * RATE / self._edit.canvas.rate)

    def _all_blocks(self) -> Iterator[Samples]:
        """Add up the sounds, which overlap where several recordings ran at once."""
        signs = self._signs()
        coming = sorted(self._edit.sounds, key=lambda sound: -sound.first)
        playing: dict[Sound, AudioBuffer] = {}
        length = self._sample(self._edit.canvas.frames)
        for start in range(0, length, RATE):
            block = np.zeros((2, min(RATE, length - start)), np.float32)
            while coming and self._sample(coming[-1].first) < start + RATE:
                sound = coming.pop()
                playing[sound] = AudioBuffer(self._chunks(sound), 2)
            for sound, buffer in list(playing.items()):
                block += signs.get(sound.track, 1) * buffer.read(start, block.shape[1])
                if self._sample(sound.stop) <= start + RATE:
                    del playing[sound]
            yield block

    def _chunks(self, sound: Sound) -> Iterator[Chunk]:
        first, stop = self._sample(sound.first), self._sample(sound.stop)
        blocks = read_sound(sound.track, (first / RATE, stop / RATE), RATE, channels=2)
        return (Chunk(at, 0, block) for at, block in zip(itertools.count(first, RATE), blocks))

    def _signs(self) -> dict[Track, float]:
        """A recorder that writes a file for each input can have two of them in opposite phase."""
        tracks, canvas = self._edit.take.recordings, self._edit.canvas
        if len(tracks) < 2:
            return {}
        places = np.unique(np.linspace(0, canvas.seconds(canvas.frames), _SURVEY_PLACES, endpoint=False).astype(int))
        heard = [
            np.concatenate(
                [block[0] for at in places.tolist() for block in read_sound(track, (at, at + 1), _SURVEY_RATE)]
            )
            for track in tracks
        ]
        return dict(zip(tracks, polarities(np.array(heard)).tolist(), strict=True))


def _limited(blocks: Iterable[Samples]) -> Iterator[av.AudioFrame]:
    """Turn down only what would clip: loud microphones together, or a recording in floating point."""
    graph = av.filter.Graph()
    graph.link_nodes(
        graph.add_abuffer(sample_rate=RATE, format="fltp", layout="stereo", time_base=Fraction(1, RATE)),
        graph.add("alimiter", "level=false:latency=true"),
        graph.add("aformat", "sample_fmts=fltp"),
        graph.add("abuffersink"),
    ).configure()
    done = 0
    for block in itertools.chain(blocks, [None]):
        frame = None
        if block is not None:
            frame = av.AudioFrame.from_ndarray(block, "fltp", "stereo")
            frame.sample_rate, frame.pts = RATE, done
            done += frame.samples
        graph.push(frame)
        with contextlib.suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield cast(av.AudioFrame, graph.pull())
