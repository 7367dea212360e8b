"""Rendering an edit to MP4, one frame at a time, with its sound and its chapters."""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import cast

import av
import numpy as np
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from langview.config import Settings
from langview.config.outputs import CutSettings
from langview.errors import StorageError
from langview.records import Track
from langview.runtime.progress import progress
from langview.video.audio import read_sound
from langview.video.audio.mixing import AudioBuffer, Chunk, Samples, polarities
from langview.video.render.edit import Canvas, Edit, Sound, from_the_start
from langview.video.render.picture import cut_frames, matrix_for, review_frames

PRESET = "veryfast"
_MOST_FRAMES_AHEAD, _MOST_PIXELS_AHEAD = 48, 64_000_000
_RATE = 48_000
_SURVEY_RATE = 8000
_SURVEY_PLACES = 8


def render_mp4(edit: Edit, path: Path, settings: Settings) -> None:
    """Write H.264 and AAC from the original files."""
    try:
        with (
            progress("Rendering", edit.canvas.frames, "frames") as advance,
            av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container,
        ):
            _fill(container, edit, settings.cut, advance)
    except OSError as error:
        raise StorageError(f"{path}: the cut could not be written: {error.strerror or error}.") from error


def _fill(container: OutputContainer, edit: Edit, settings: CutSettings, advance: Callable[[int], None]) -> None:
    canvas = replace(edit.canvas, matrix=matrix_for(edit))
    edit = replace(edit, canvas=canvas)
    video = _add_video(container, canvas, settings.crf)
    sound = _SoundWriter(container, edit) if edit.sounds else None
    _add_chapters(container, edit)
    cuts = {shot.first for shot in edit.shots}
    tick = 1 / canvas.rate
    with _ahead(review_frames(edit) if settings.review else cut_frames(edit), canvas) as frames:
        for index, frame in enumerate(frames):
            frame.pts, frame.duration, frame.time_base = index, 1, tick
            frame.pict_type = PictureType.I if index in cuts else PictureType.NONE
            container.mux(video.encode(frame))
            if sound:
                sound.write_until(index + 1)
            advance(1)
    container.mux(video.encode(None))
    if sound:
        sound.finish()


@contextlib.contextmanager
def _ahead(frames: Generator[av.VideoFrame, None, None], canvas: Canvas) -> Iterator[Iterator[av.VideoFrame]]:
    """Decode in a thread, so that the encoder has work while the next shot's view catches up from its key frame."""
    count = max(2, min(_MOST_FRAMES_AHEAD, _MOST_PIXELS_AHEAD // (canvas.width * canvas.height)))
    pool = ThreadPoolExecutor(1)

    def in_order() -> Iterator[av.VideoFrame]:
        coming = deque(pool.submit(lambda: next(frames, None)) for _ in range(count))
        while (frame := coming.popleft().result()) is not None:
            coming.append(pool.submit(lambda: next(frames, None)))
            yield frame

    try:
        yield in_order()
    finally:
        pool.shutdown(cancel_futures=True)
        frames.close()


def _add_video(container: OutputContainer, canvas: Canvas, crf: int) -> av.VideoStream:
    video = container.add_stream("libx264", canvas.rate, options={"crf": str(crf), "preset": PRESET})
    video.width, video.height, video.pix_fmt = canvas.width, canvas.height, "yuv420p"
    codec = video.codec_context
    codec.thread_type = "AUTO"
    # Left alone, each of many renders on one node would start threads for all its CPUs.
    reserved = os.environ.get("OMP_NUM_THREADS", "")
    codec.thread_count = int(reserved) * 3 // 2 if reserved.isdecimal() else 0
    codec.colorspace, codec.color_range = canvas.matrix, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return video


def _add_chapters(container: OutputContainer, edit: Edit) -> None:
    if edit.chapters:
        container.set_chapters(
            [
                {
                    "id": index,
                    "start": round(chapter.start * 1000),
                    "end": round(chapter.end * 1000),
                    "time_base": Fraction(1, 1000),
                    "metadata": {"title": chapter.title},
                }
                for index, chapter in enumerate(from_the_start(edit.chapters, edit.canvas.seconds(edit.canvas.frames)))
            ]
        )


class _SoundWriter:
    """Encodes the sound in step with the picture, so that the container has neither to hold back."""

    def __init__(self, container: OutputContainer, edit: Edit) -> None:
        self._container = container
        self._edit = edit
        self._stream = container.add_stream("aac", _RATE, layout="stereo")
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
        return round(frame * _RATE / self._edit.canvas.rate)

    def _all_blocks(self) -> Iterator[Samples]:
        """Add up the sounds, which overlap where several recordings ran at once."""
        signs = self._signs()
        coming = sorted(self._edit.sounds, key=lambda sound: -sound.first)
        playing: dict[Sound, AudioBuffer] = {}
        length = self._sample(self._edit.canvas.frames)
        for start in range(0, length, _RATE):
            block = np.zeros((2, min(_RATE, length - start)), np.float32)
            while coming and self._sample(coming[-1].first) < start + _RATE:
                sound = coming.pop()
                playing[sound] = AudioBuffer(self._chunks(sound), 2)
            for sound, buffer in list(playing.items()):
                block += signs.get(sound.track, 1) * buffer.read(start, block.shape[1])
                if self._sample(sound.stop) <= start + _RATE:
                    del playing[sound]
            yield block

    def _chunks(self, sound: Sound) -> Iterator[Chunk]:
        first, stop = self._sample(sound.first), self._sample(sound.stop)
        blocks = read_sound(sound.track, (first / _RATE, stop / _RATE), _RATE, channels=2)
        return (Chunk(at, 0, block) for at, block in zip(itertools.count(first, _RATE), blocks))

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
        graph.add_abuffer(sample_rate=_RATE, format="fltp", layout="stereo", time_base=Fraction(1, _RATE)),
        graph.add("alimiter", "level=false:latency=true"),
        graph.add("aformat", "sample_fmts=fltp"),
        graph.add("abuffersink"),
    ).configure()
    done = 0
    for block in itertools.chain(blocks, [None]):
        frame = None
        if block is not None:
            frame = av.AudioFrame.from_ndarray(block, "fltp", "stereo")
            frame.sample_rate, frame.pts = _RATE, done
            done += frame.samples
        graph.push(frame)
        with contextlib.suppress(av.BlockingIOError, av.EOFError):
            while True:
                yield cast(av.AudioFrame, graph.pull())
