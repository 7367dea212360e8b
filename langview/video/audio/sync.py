"""Finding how two recorders' clocks relate, by cross-correlating signatures of what both heard.

A signature is what stays the same when the microphone, its gain and its place in the room change: an array of
features x times, with a mean near 0, a deviation near 1, and zeros in silence.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from langview.records import Track
from langview.video.audio import SILENCE, read_sound
from langview.video.audio.mixing import Samples

_BAND_EDGES = np.unique(np.geomspace(4, 120, 41).round().astype(int))

T = TypeVar("T", bound=Track)

LEAST_CONFIDENCE = 0.35
"""Unrelated sound stays well below this: see benchmarks/sync.py."""
_MOST_STRETCHES = 24
_LEAST_OVERLAP_SECONDS = 1.0
_ECHO_SECONDS = 0.15  # a peak this near the best is the same match, not a rival
_CHANCE = 5.0  # the score that chance alone reaches somewhere among many offsets
_MOST_DRIFT = 0.002
_SCATTER_SECONDS = 0.04  # sound needs this long for 14 m, and people move
_RIVALS_SECONDS = 10
_LEAST_DRIFT_SECONDS = 0.008
_LEAST_SECONDS_FOR_DRIFT = 45


class Signature(NamedTuple):
    rate: int
    """Times per second."""
    compute: Callable[[Track], Samples]
    is_wave: bool


def _spectra(track: Track, rate: int, size: int, hop: int) -> Iterator[NDArray[np.complex64]]:
    """Yield the spectra of overlapping windows, as times x frequencies, a second at a time."""
    window = np.hanning(size + 1)[:-1].astype(np.float32)
    rest = np.zeros(0, np.float32)
    for block in read_sound(track, (0.0, track.duration), rate):
        rest = np.concatenate([rest, block[0]])
        if len(rest) >= size:
            frames = sliding_window_view(rest, size)[::hop]
            yield fft.rfft(frames * window)
            rest = rest[len(frames) * hop :]


def _band_changes(track: Track) -> Samples:
    """How the level of each band of pitch rises and falls. Echoes and a drifting clock hardly change it."""
    powers = [
        np.add.reduceat(np.abs(spectra[:, : _BAND_EDGES[-1]]) ** 2, _BAND_EDGES[:-1], axis=1)
        for spectra in _spectra(track, 8000, 256, 80)
    ]
    if not powers:
        return np.zeros((len(_BAND_EDGES) - 1, 0), np.float32)
    levels = np.concatenate(powers).T.copy()
    # What lies near a band's usual level is mostly the recorder's own noise, and what lies far below is its codec's.
    levels += 2 * np.median(levels, axis=1, keepdims=True) + max(1e-3 * float(levels.mean()), 256 * SILENCE**2)
    np.log(levels, out=levels)
    levels -= ndimage.uniform_filter1d(levels, 21, axis=1)
    # Any two bangs look alike in all bands at once, so mostly the differences between bands are kept.
    levels -= 0.8 * ndimage.uniform_filter1d(levels, 15, axis=0)
    return _standardised(levels, least_deviation=0.01)


def _whitened_wave(track: Track) -> Samples:
    """The wave with every pitch made equally loud. It is found under far more noise, but needs steady clocks."""
    hop = 128
    tail = np.zeros(hop, np.float32)
    parts = []
    for spectra in _spectra(track, 4000, 2 * hop, hop):
        size = np.abs(spectra)
        frames = fft.irfft(spectra / (size + 0.01 * size.mean() + 100 * SILENCE))
        parts.append((frames[:, :hop] + np.vstack([tail, frames[:-1, hop:]])).ravel())
        tail = frames[-1, hop:]
    return _standardised(np.concatenate([*parts, tail])[None], least_deviation=0.001)


def _standardised(values: Samples, least_deviation: float) -> Samples:
    deviation = float(values.std())
    if deviation < least_deviation:
        return np.zeros_like(values)
    values /= deviation
    return np.clip(values, -5, 5, out=values)


BANDS = Signature(100, _band_changes, is_wave=False)
WAVE = Signature(4000, _whitened_wave, is_wave=True)


# What to compare, in stretches of how many seconds, and how many stretches must agree. The first bears any drift,
# the second some drift and much noise, and the third the most noise.
_ATTEMPTS = ((BANDS, 30, 1), (WAVE, 4, 3), (WAVE, 30, 1))


@dataclass(frozen=True)
class Match:
    """At second t of the reference's clock, the other's is at `offset + t * (1 + drift)`."""

    offset: float
    drift: float
    confidence: float
    """1 less the ratio of the best rival offset's score to this one's."""

    @classmethod
    def between(cls, reference: Track, other: Track) -> "Match":
        """Relate two tracks that are on one clock already."""
        pace = (1 + other.drift) / (1 + reference.drift)
        confidence = min(reference.sync_confidence or 1.0, other.sync_confidence or 1.0)
        return cls(other.offset - reference.offset * pace, pace - 1, confidence)

    def place(self, track: T, reference: Track) -> T:
        """Put the other track on the clock of the take that the reference is on."""
        changes = {
            "offset": round(self.offset + reference.offset * (1 + self.drift), 4) + 0.0,
            "drift": round((1 + self.drift) * (1 + reference.drift) - 1, 9),
            "sync_confidence": round(min(self.confidence, reference.sync_confidence or 1.0), 3),
        }
        return track.model_copy(update=changes)


class Signatures:
    """Reads a track's sound when it is first needed, and keeps only its signatures."""

    def __init__(self, track: Track) -> None:
        own_clock = Track(files=track.files)
        self.signature: Callable[[Signature], Samples] = functools.cache(lambda kind: kind.compute(own_clock))


class _Point(NamedTuple):
    """A moment of the reference's clock, and how far ahead the other's is then."""

    time: float
    lead: float
    confidence: float


def match(reference: Signatures, other: Signatures) -> Match | str:
    """Relate two tracks, or say why they cannot be. There is no limit on the offset."""
    best: list[_Point] = []
    for kind, seconds, fewest in _ATTEMPTS:
        first, second = reference.signature(kind), other.signature(kind)
        if not first.any() or not second.any():
            continue
        if first.shape[1] >= second.shape[1]:
            points = _match_stretches(first, second, kind, seconds)
        else:
            turned = _match_stretches(second, first, kind, seconds)
            points = [_Point(time + lead, -lead, confidence) for time, lead, confidence in turned]
        sure = [point for point in points if point.confidence >= LEAST_CONFIDENCE]
        agreeing = _in_line(sure)
        apart = [p for p in sure if all(abs(p.lead - known.lead) > _ECHO_SECONDS for known in agreeing)]
        rivals = _in_line(apart)
        if len(rivals) >= max(fewest, min(2, len(agreeing))):
            return "parts of its sound match at different offsets, as after a pause in recording"
        if len(agreeing) >= fewest and len(agreeing) > len(best):
            best = agreeing
        # A drift shows only where most of the length has been matched.
        if 4 * len(best) >= 3 * len(points) > 0:
            break
    if best:
        return _fit(best)
    return "its sound matches no other clearly enough" if other.signature(WAVE).any() else "it is silent"


def confirms(reference: Signatures, other: Signatures, time: float, lead: float, seconds: float) -> bool:
    """Say whether the best offset near an expected one is that one. This needs far less sound than finding it.

    The two are compared for `seconds` from `time` on the reference's clock, when the other's should be `lead` ahead.
    """
    for kind in (WAVE, BANDS):
        first, start = (max(0, round(at * kind.rate)) for at in (time - _RIVALS_SECONDS, time + lead))
        whole = reference.signature(kind)[:, first : round((time + seconds + _RIVALS_SECONDS) * kind.rate)]
        stretch = other.signature(kind)[:, start : start + round(seconds * kind.rate)]
        for point in _match_stretches(whole, stretch, kind, 30) if whole.any() and stretch.any() else ():
            if point.confidence > 0 and abs(point.lead + (start - first) / kind.rate - lead) < _SCATTER_SECONDS:
                return True
    return False


def _match_stretches(whole: Samples, other: Samples, kind: Signature, seconds: int) -> list[_Point]:
    """Look for stretches of `other` in `whole`. Each is short enough that drift does not blur it."""
    rate = kind.rate
    count = min(max(1, round(other.shape[1] / (seconds * rate))), _MOST_STRETCHES)
    length = min(other.shape[1] // count, 3 * seconds * rate // 2)
    least = round(_LEAST_OVERLAP_SECONDS * rate)
    if length < least:
        return []
    size = fft.next_fast_len(whole.shape[1] + length, real=True)
    spectrum, power_spectrum = fft.rfft(whole, size), fft.rfft(_power(whole), size)
    # Where in `whole` a stretch may begin. Negative places wrap round, as they do in the transform.
    places = np.arange(least - length, whole.shape[1] - least + 1)
    points = []
    for start in np.linspace(0, other.shape[1] - length, count).astype(int):
        stretch = other[:, start : start + length]
        agreement = fft.irfft((spectrum * fft.rfft(stretch, size).conj()).sum(axis=0), size)[places]
        variance = fft.irfft(power_spectrum * fft.rfft(_power(stretch), size).conj(), size)[places] / len(whole)
        # Over its deviation by chance, so that neither a long overlap nor a loud passage wins by itself.
        scores = agreement / np.sqrt(np.maximum(variance, least * len(whole)))
        # A microphone may be wired either way round.
        peak, score, rival = _best_peak(np.abs(scores) if kind.is_wave else scores, rate)
        place = places[0] + peak
        if not kind.is_wave:
            score *= _share_beyond_one_moment(whole, stretch, round(place), rate)
        confidence = 1 - rival / max(score, rival)
        middle = (max(place, 0) + min(place + length, whole.shape[1])) / 2
        points.append(_Point(float(middle / rate), float((start - place) / rate), confidence))
    return points


def _power(signature: Samples) -> NDArray[np.float32]:
    return np.asarray(np.einsum("ft,ft->t", signature, signature))


def _best_peak(scores: NDArray[np.float32], rate: int) -> tuple[float, float, float]:
    """Give the place of the highest score, between samples, then that score and its best rival's."""
    best, near = int(scores.argmax()), round(_ECHO_SECONDS * rate)
    rival = float(max(scores[: max(best - near, 0)].max(initial=_CHANCE), scores[best + near :].max(initial=_CHANCE)))
    if scores[best] <= rival or best in (0, len(scores) - 1):
        return best, 0.0, rival
    before, top, after = scores[best - 1 : best + 2].tolist()
    return best + (after - before) / (2 * (2 * top - before - after)), top, rival


def _share_beyond_one_moment(whole: Samples, stretch: Samples, place: int, rate: int) -> float:
    """Give the share of a match that lies outside its best second. Two unrelated noises can have the same pitch."""
    start, end = max(place, 0), min(place + stretch.shape[1], whole.shape[1])
    agreement = (whole[:, start:end] * stretch[:, start - place : end - place]).sum(axis=0)
    total = float(agreement.sum())
    return 1 - float(np.convolve(agreement, np.ones(rate)).max()) / total if total > 0 else 0.0


def _in_line(points: Sequence[_Point]) -> list[_Point]:
    """Give the most points that one offset and one drift explain. The line through each pair is tried on all."""
    if not points:
        return []
    times, leads, _ = np.array(points).T
    gaps = times - times[:, None]
    slopes = np.divide(leads - leads[:, None], gaps, out=np.zeros_like(gaps), where=gaps != 0)
    slopes = slopes.clip(-_MOST_DRIFT, _MOST_DRIFT)
    misses = np.abs(leads[:, None, None] + slopes[..., None] * gaps[:, None] - leads).reshape(-1, len(points))
    best = misses[np.minimum(misses, _SCATTER_SECONDS).sum(axis=1).argmin()]
    return [point for point, miss in zip(points, best, strict=True) if miss < _SCATTER_SECONDS]


def _fit(points: Sequence[_Point]) -> Match:
    times, leads, confidences = np.array(points).T
    confidence = float(np.median(confidences))
    if len(times) >= 3 and np.ptp(times) >= _LEAST_SECONDS_FOR_DRIFT:
        drift, offset = np.polyfit(times, leads, 1)
        scatter = np.std(leads - offset - drift * times)
        if abs(drift) * np.ptp(times) > max(_LEAST_DRIFT_SECONDS, 4 * scatter):
            return Match(float(offset), float(drift), confidence)
    return Match(float(np.median(leads)), 0.0, confidence)
