"""What stays the same about a sound when the microphone, its gain and its place in the room change.

A signature is an array of features x times, with a mean near 0, a deviation near 1, and zeros in silence.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import fft, ndimage

from langview.records import Track
from langview.video.audio import SILENCE, Samples, read_sound

_BAND_EDGES = np.unique(np.geomspace(4, 120, 41).round().astype(int))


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
