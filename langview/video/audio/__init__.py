"""The sound of a view or a recorder, by the take's time."""

import contextlib
import functools
import math
from collections.abc import Generator, Iterator

import numpy as np
from numpy.typing import NDArray

from langview.records import Footage, Span, Track
from langview.video.audio.mixing import AudioBuffer, Chunk, Samples, file_chunks, mix_of
from langview.video.footage import Unreadable, check_footage

SILENCE = 1e-5
"""An amplitude below the smallest step of 16-bit sound."""
_TAPS = np.arange(-7, 9)


def read_sound(track: Track, span: Span, rate: int, channels: int = 1) -> Iterator[Samples]:
    """Yield a span of the take as blocks of channels x samples, each a second long but the last.

    They add up to `round(end * rate) - round(start * rate)` samples, so spans that meet join exactly.
    Every microphone is in them, and offset and drift are applied.
    Where the track has no sound, or none that can be read, it is silent.
    A file that was replaced since its import raises Replaced.
    """
    first, stop = (round(time * rate) for time in span)
    margin = len(_TAPS) / rate
    chunks = _track_chunks(track, track.file_time(span[0]) - margin, track.file_time(span[1]) + margin, rate, channels)
    with contextlib.closing(chunks):
        buffer = AudioBuffer(chunks, channels)
        for start in range(first, stop, rate):
            count = min(rate, stop - start)
            if not track.drift:
                yield buffer.read(start + round(track.offset * rate), count)
                continue
            positions = track.offset * rate + np.arange(start, start + count) * (1 + track.drift)
            low = math.floor(positions[0]) + int(_TAPS[0])
            yield _between_samples(
                buffer.read(low, math.floor(positions[-1]) + int(_TAPS[-1]) + 1 - low), positions - low
            )


def is_silent(track: Track) -> bool:
    """Say whether a track has no sound at all, as from a camera with no microphone plugged in."""
    return all(map(_is_silent, track.files))


@functools.lru_cache(maxsize=1024)
def _is_silent(file: Footage) -> bool:
    chunks = _track_chunks(Track(files=(file.model_copy(update={"start": None}),)), 0, file.duration, 8000, 1)
    with contextlib.closing(chunks):
        return not any(np.abs(chunk.samples).max(initial=0) > SILENCE for chunk in chunks)


def _lanczos(phases: int) -> Samples:
    distance = _TAPS[:, None] - np.arange(phases + 1) / phases
    weights = np.sinc(distance) * np.sinc(distance / 8)
    return np.asarray(weights / weights.sum(axis=0), np.float32)


_WEIGHTS = _lanczos(512)


def _between_samples(samples: Samples, positions: NDArray[np.float64]) -> Samples:
    """Interpolate with a windowed sinc. A straight line would dull the highs in a slow, audible cycle."""
    whole = positions.astype(np.int64)
    phase = np.rint((positions - whole) * (_WEIGHTS.shape[1] - 1)).astype(np.int64)
    result = np.zeros((len(samples), len(positions)), np.float32)
    for tap, weights in zip(_TAPS, _WEIGHTS, strict=True):
        result += samples.take(whole + tap, axis=1) * weights[phase]
    return result


def _track_chunks(track: Track, start: float, end: float, rate: int, channels: int) -> Generator[Chunk, None, None]:
    for file, begin in zip(track.files, track.starts, strict=True):
        if file.is_stills or begin >= end or begin + file.duration <= start:
            continue
        check_footage(file)
        for second, duration, part in file.stretches:
            first, skipped, length = begin + second - file.file_start, 0, round(duration * rate)
            if file.excerpt:
                skipped = max(0, round((begin - first) * rate))
                length = min(length, round((begin + file.duration - first) * rate))
            if first >= end or first + duration <= start or skipped >= length:
                continue
            with contextlib.suppress(Unreadable):
                mix = mix_of(file, duration, part)
                for at, stream, samples in file_chunks(file, part, mix, max(start, begin) - first, rate, channels):
                    if at >= length:
                        break
                    kept = samples[:, max(skipped - at, 0) : length - at]
                    yield Chunk(round(first * rate) + max(at, skipped), stream, kept)
