"""Decoding every microphone of a file, and mixing them so that none is lost.

FFmpeg's own downmix takes channels for loudspeakers: it drops the fourth of six as the LFE, and lets a pair in
opposite phase cancel. So it only resamples here, and the weights come from listening to the file.
"""

import contextlib
import functools
import heapq
import itertools
import math
from collections.abc import Generator, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

import av
import numpy as np
from numpy.typing import NDArray

from langview.io import Location
from langview.records import Footage
from langview.video.container import Media, open_media, tick
from langview.video.reader import VideoReader

Samples: TypeAlias = NDArray[np.float32]
"""Channels x samples."""

_WARM_UP_SECONDS = 0.5  # a decoder's first output after a seek is not yet right
_JITTER_SECONDS = 0.02  # timestamps that stray less than this mean no gap
_INTERLEAVE_SECONDS = 10  # FFmpeg's muxers let one stream run at most this far ahead of another
_SURVEY_RATE = 8000
_SURVEY_SECONDS = 12
_OPPOSITE = -0.5
"""Below this correlation, adding two equally loud channels gives less than either alone."""
_LEFT, _RIGHT = {"FL", "FLC", "SL", "BL"}, {"FR", "FRC", "SR", "BR"}


class Chunk(NamedTuple):
    at: int
    """The number of the first sample."""
    stream: int
    samples: Samples


class AudioBuffer:
    """Reads forward over chunks that may leave gaps, adding up their streams and holding only what is still needed."""

    def __init__(self, chunks: Iterator[Chunk], channels: int) -> None:
        self._chunks = chunks
        self._channels = channels
        self._held: list[Chunk] = []

    def read(self, start: int, count: int) -> Samples:
        self._held = [chunk for chunk in self._held if chunk.at + chunk.samples.shape[1] > start]
        while not self._held or self._held[-1].at < start + count:
            chunk = next(self._chunks, None)
            if chunk is None:
                break
            if chunk.at + chunk.samples.shape[1] > start:
                self._held.append(chunk)
        streams = sorted({chunk.stream for chunk in self._held})
        blocks = np.zeros((len(streams), self._channels, count), np.float32)
        for at, stream, samples in self._held:
            low, high = max(at, start), min(at + samples.shape[1], start + count)
            if low < high:
                blocks[streams.index(stream), :, low - start : high - start] = samples[:, low - at : high - at]
        return np.asarray(blocks.sum(axis=0))


class Mix(NamedTuple):
    """For each sound stream of a file, the weights of its channels: 1 x channels for mono, 2 x channels for stereo."""

    mono: list[Samples]
    stereo: list[Samples]
    is_plain: bool
    """Whether the file is mono or stereo in phase, so that any player hears the same."""


def file_chunks(file: Footage, part: range | None, mix: Mix, start: float, rate: int, channels: int) -> Iterator[Chunk]:
    """Yield the sound of a file, or of a part of its bytes, from about `start`, in mono or stereo. Raises Unreadable.

    Samples are numbered from the file's first frame, or from its first sound where it has no picture.
    """
    location = Location.of(file.uri)
    weights = mix.mono if channels == 1 else mix.stereo
    if not weights:
        return
    with open_media(location, part) as media:
        first = min((stream.start_time or 0) * tick(stream) for stream in media.sounds)
        origin = first if media.video is None else VideoReader(media, threads=1).origin
    with open_media(location, part) as media:
        # An MP3 or a bare AAC stream is sought by a guess from its bit rate.
        early = _WARM_UP_SECONDS if len(weights) == 1 else 4 * _WARM_UP_SECONDS
        if start > early and media.container.format.name not in ("mp3", "aac"):
            media.seek(media.sounds[0], origin + start - early)
        for at, stream, samples in _chunks(media, origin, rate):
            yield Chunk(at, stream, weights[stream] @ samples)


@functools.lru_cache(maxsize=1024)
def mix_of(file: Footage, duration: float, part: range | None) -> Mix:
    """Weigh all channels alike, but for their signs, so that the mix is as loud as the loudest. Raises Unreadable."""
    with open_media(Location.of(file.uri), part) as media:
        layouts = [[channel.name for channel in stream.layout.channels] for stream in media.sounds]
        names = [name for layout in layouts for name in (("FL", "FR") if len(layout) == 2 else layout)]
        if len(names) < 2:
            return Mix([np.ones((1, 1), np.float32)] * len(names), [np.ones((2, 1), np.float32)] * len(names), True)
        edges = np.cumsum([len(layout) for layout in layouts])[:-1]
        heard = _survey(media, duration, [0, *edges], len(names))
    signs = polarities(heard)
    stereo = signs * np.array([[name not in side for name in names] for side in (_RIGHT, _LEFT)], np.float32)
    is_pair = len(names) == 2 and len(layouts) == 1
    mono = signs[None] * (0.5 if is_pair else _gain(signs[None], heard))
    stereo *= 1 if is_pair else _gain(stereo, heard)
    return Mix(np.split(mono, edges, axis=1), np.split(stereo, edges, axis=1), is_pair and bool((signs > 0).all()))


def polarities(heard: Samples) -> NDArray[np.float32]:
    """Give -1 for each channel that would cancel those before it, and 1 for the others."""
    centred = heard - heard.sum(axis=1, keepdims=True) / max(1, heard.shape[1])
    products = centred.astype(np.float64) @ centred.T
    sizes = np.sqrt(np.diag(products)).clip(min=1e-12)
    correlations = products / sizes / sizes[:, None]
    signs = np.ones(len(heard), np.float32)
    for index in range(1, len(heard)):
        nearest = np.abs(correlations[index, :index]).argmax()
        if signs[nearest] * correlations[index, nearest] < _OPPOSITE:
            signs[index] = -1
    return signs


def _gain(weights: Samples, heard: Samples) -> float:
    """Give the gain at which the mix has neither more power nor a higher peak than any one channel."""
    mixed = weights @ heard
    if not mixed.any():
        return 1 / float(np.abs(weights).sum(axis=1).max())
    peaks = np.abs(heard).max() / np.abs(mixed).max()
    return min(1.0, float(peaks), math.sqrt((heard**2).sum(axis=1).max() / (mixed**2).sum(axis=1).max()))


def _survey(media: Media, duration: float, first_rows: list[int], channels: int) -> Samples:
    """Give some seconds of every channel, from all over the file. Each is the first after its place with any sound."""
    stream = media.sounds[0]
    origin = (stream.start_time or 0) * tick(stream)

    def with_all_rows(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        for at, index, samples in chunks:
            rows = np.zeros((channels, samples.shape[1]), np.float32)
            rows[first_rows[index] : first_rows[index] + len(samples)] = samples
            yield Chunk(at, index, rows)

    places = 1 if duration < 2 * _SURVEY_SECONDS else _SURVEY_SECONDS
    length = _SURVEY_RATE * (2 * _SURVEY_SECONDS if places == 1 else 1)
    blocks, reached = [np.zeros((channels, 0), np.float32)], 0.0
    for place in np.arange(places) * duration / places:
        if place < reached or (place and not media.seek(stream, origin + place)):
            continue
        with contextlib.closing(_chunks(media, origin, _SURVEY_RATE)) as chunks:
            first = next((chunk for chunk in chunks if chunk.samples.any()), None)
            if first is None:
                break
            blocks.append(AudioBuffer(with_all_rows(itertools.chain([first], chunks)), channels).read(first.at, length))
            reached = (first.at + length) / _SURVEY_RATE
    return np.concatenate(blocks, axis=1)


def _chunks(media: Media, origin: float, rate: int) -> Generator[Chunk, None, None]:
    """Decode all sound streams in one pass from the present position, and give their chunks in order of time."""
    streams = media.sounds
    decoders = {stream.index: _StreamDecoder(stream, number, origin, rate) for number, stream in enumerate(streams)}
    waiting: list[tuple[int, int, Chunk]] = []
    serial = itertools.count()
    for packet in media.packets(*streams):
        for chunk in decoders[packet.stream.index].decode(packet):
            heapq.heappush(waiting, (chunk.at, next(serial), chunk))
        reached = [decoder.at for decoder in decoders.values()]
        while waiting and waiting[0][0] <= max(min(reached), max(reached) - _INTERLEAVE_SECONDS * rate):
            yield heapq.heappop(waiting)[2]
    rest = [chunk for decoder in decoders.values() for chunk in decoder.decode(None)]
    yield from sorted([*(chunk for *_, chunk in sorted(waiting)), *rest], key=lambda chunk: chunk.at)


class _StreamDecoder:
    """Gives a stream's channels as they are, at one rate. It follows the timestamps only where they jump."""

    def __init__(self, stream: av.AudioStream, number: int, origin: float, rate: int) -> None:
        self._stream, self._number, self._origin, self._rate = stream, number, origin, rate
        self._layout = stream.layout
        self._resampler: av.AudioResampler | None = None
        self._kind: tuple[str, str, int] | None = None
        self._expected = 0.0
        self.at = 0
        stream.codec_context.flush_buffers()

    def decode(self, packet: "av.Packet[Any] | None") -> Iterator[Chunk]:
        """None ends the stream. A damaged packet is silent."""
        try:
            frames = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            frames = []
        for frame in frames:
            time = self._expected if frame.pts is None else frame.pts * tick(self._stream) - self._origin
            kind = frame.format.name, frame.layout.name, frame.sample_rate
            if kind != self._kind or abs(time - self._expected) > _JITTER_SECONDS:
                yield from self._resample(None)
                # Packed, because PyAV cannot give more than eight planes.
                self._resampler = av.AudioResampler("flt", self._layout, self._rate, options={"rematrix_maxval": "1"})
                self._kind, self._expected, self.at = kind, time, round(time * self._rate)
            self._expected += frame.samples / frame.sample_rate
            frame.pts = None
            yield from self._resample(frame)
        if packet is None:
            yield from self._resample(None)

    def _resample(self, frame: av.AudioFrame | None) -> Iterator[Chunk]:
        for output in self._resampler.resample(frame) if self._resampler else ():
            samples = np.asarray(output.to_ndarray(), np.float32).reshape(output.samples, -1).T
            if not np.isfinite(samples).all():
                samples = np.nan_to_num(samples, posinf=0, neginf=0)
            yield Chunk(self.at, self._number, samples)
            self.at += output.samples
