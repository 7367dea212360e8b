"""The sound of a view or a recorder, by the take's time."""

import contextlib
import itertools
import math
from collections.abc import Generator, Iterator
from typing import TypeAlias

import av
import numpy as np
from numpy.typing import NDArray

from langview.media.container import Media, Unreadable, open_media, tick
from langview.media.identity import check_footage
from langview.media.playhead import Playhead
from langview.records import Span, Track
from langview.storage import Location

Samples: TypeAlias = NDArray[np.float32]
_Piece: TypeAlias = tuple[int, Samples]
"""Samples, with the number of the first."""

_WARM_UP_SECONDS = 0.5  # a decoder's first output after a seek is not yet right
_JITTER_SECONDS = 0.02  # timestamps that stray less than this mean no gap
_TAPS = np.arange(-7, 9)


def read_sound(track: Track, span: Span, rate: int, channels: int = 1) -> Iterator[Samples]:
    """Yield a span of the take as blocks of channels x samples, each a second long but the last.

    They add up to `round(end * rate) - round(start * rate)` samples, so spans that meet join exactly.
    Offset and drift are applied. Where the track has no sound, or none that can be read, it is silent.
    A file that was replaced since its import raises Replaced.
    """
    first, stop = (round(time * rate) for time in span)
    margin = len(_TAPS) / rate
    pieces = _track_pieces(track, track.file_time(span[0]) - margin, track.file_time(span[1]) + margin, rate, channels)
    with contextlib.closing(pieces):
        tape = _Tape(pieces, channels)
        for start in range(first, stop, rate):
            count = min(rate, stop - start)
            if not track.drift:
                yield tape.read(start + round(track.offset * rate), count)
                continue
            positions = track.offset * rate + np.arange(start, start + count) * (1 + track.drift)
            low = math.floor(positions[0]) + int(_TAPS[0])
            yield _between_samples(
                tape.read(low, math.floor(positions[-1]) + int(_TAPS[-1]) + 1 - low), positions - low
            )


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


class _Tape:
    """Reads forward over pieces that may leave gaps, holding only those that are still needed."""

    def __init__(self, pieces: Iterator[_Piece], channels: int) -> None:
        self._pieces = pieces
        self._channels = channels
        self._held: list[_Piece] = []

    def read(self, start: int, count: int) -> Samples:
        self._held = [piece for piece in self._held if piece[0] + piece[1].shape[1] > start]
        while not self._held or self._held[-1][0] < start + count:
            piece = next(self._pieces, None)
            if piece is None:
                break
            if piece[0] + piece[1].shape[1] > start:
                self._held.append(piece)
        block = np.zeros((self._channels, count), np.float32)
        for at, samples in self._held:
            low, high = max(at, start), min(at + samples.shape[1], start + count)
            if low < high:
                block[:, low - start : high - start] = samples[:, low - at : high - at]
        return block


def _track_pieces(track: Track, start: float, end: float, rate: int, channels: int) -> Generator[_Piece, None, None]:
    for file, begin in zip(track.files, track.starts, strict=True):
        if file.frame_names or begin >= end or begin + file.duration <= start:
            continue
        check_footage(file)
        for second, duration, part in file.stretches:
            at_first, length = begin + second, round(duration * rate)
            if at_first >= end or at_first + duration <= start:
                continue
            with contextlib.suppress(Unreadable):
                for at, samples in _file_pieces(Location.of(file.uri), part, start - at_first, rate, channels):
                    if at >= length:
                        break
                    yield round(at_first * rate) + max(at, 0), samples[:, max(-at, 0) : length - at]


def _file_pieces(location: Location, part: range | None, start: float, rate: int, channels: int) -> Iterator[_Piece]:
    """Number samples from the file's first frame, or from its first sound where it has no picture."""
    with open_media(location, part) as media:
        if media.audio is None:
            return
        has_picture = media.video is not None
        origin = Playhead(media, threads=1).origin if has_picture else (media.audio.start_time or 0) * tick(media.audio)
    with open_media(location, part) as media:
        stream = media.audio
        assert stream is not None
        # An MP3 or a bare AAC stream is sought by a guess from its bit rate.
        if start > _WARM_UP_SECONDS and media.container.format.name not in ("mp3", "aac"):
            media.seek(stream, origin + start - _WARM_UP_SECONDS)
        resampler, kind, expected, at = None, None, 0.0, 0
        for frame in itertools.chain(_frames(media, stream), [None]):
            time = expected if frame is None or frame.pts is None else frame.pts * tick(stream) - origin
            new_kind = frame and (frame.format.name, frame.layout.name, frame.sample_rate)
            outputs = []
            if new_kind != kind or abs(time - expected) > _JITTER_SECONDS:
                if resampler is not None:
                    yield from ((at, _samples(rest)) for rest in resampler.resample(None))
                resampler = _resampler(rate, channels)
                kind, expected, at = new_kind, time, round(time * rate)
            if frame is not None and resampler is not None:
                expected += frame.samples / frame.sample_rate
                frame.pts = None
                outputs = resampler.resample(frame)
            for output in outputs:
                yield at, _samples(output)
                at += output.samples


def _resampler(rate: int, channels: int) -> av.AudioResampler:
    layout = {1: "mono", 2: "stereo"}.get(channels, f"{channels}c")
    # Without this limit, mixing Aria's seven microphones down would add them up, and clip.
    return av.AudioResampler("fltp", layout, rate, options={"rematrix_maxval": "1"})


def _frames(media: Media, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    for packet in itertools.chain(media.packets(stream), [None]):
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            continue
        yield from frames


def _samples(frame: av.AudioFrame) -> Samples:
    return np.asarray(frame.to_ndarray(), np.float32)
