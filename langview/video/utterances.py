"""Finding the parts of a recording in which something is to be heard."""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from langview.records import Span, Track
from langview.video.audio import read_sound

_STEPS = 50
"""Levels per second."""
_RATE = 8000
_QUIETEST_DB = -65.0
_ABOVE_BACKGROUND_DB = 7.0
_BELOW_LOUDEST_DB = 35.0
_SURROUNDINGS_SECONDS = 10
_PAUSE_SECONDS = 0.55
_SHORTEST_SECONDS = 0.2
_LONGEST_SECONDS = 12.0


def find_utterances(track: Track) -> list[Span]:
    """Give the spans that stand out from the background, parted at pauses. Not all of them need be speech."""
    levels = _levels(track)
    if not len(levels):
        return []
    width = _SURROUNDINGS_SECONDS * _STEPS
    background, loudest = ndimage.percentile_filter(levels, 10, width), ndimage.maximum_filter1d(levels, width)
    threshold = np.maximum(background + _ABOVE_BACKGROUND_DB, loudest - _BELOW_LOUDEST_DB).clip(min=_QUIETEST_DB)
    loud = np.flatnonzero(levels > threshold)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _PAUSE_SECONDS * _STEPS) + 1)
    smooth = ndimage.uniform_filter1d(levels, _STEPS // 4)
    spans = [
        span for run in runs if len(run) >= _SHORTEST_SECONDS * _STEPS for span in _parted(run[0], run[-1] + 1, smooth)
    ]
    return [(start / _STEPS, end / _STEPS) for start, end in spans]


def _levels(track: Track) -> NDArray[np.float64]:
    """Give the level in decibels of the pitches of speech, without the hum and rumble below them."""
    size = _RATE // _STEPS
    window = np.hanning(size)
    powers = [np.zeros(0)]
    for block in read_sound(track, (0.0, track.duration), _RATE):
        frames = block[0, : block.shape[1] // size * size].reshape(-1, size)
        powers.append((np.abs(fft.rfft(frames * window)[:, 4:70]) ** 2).sum(axis=1) * 2 / (size * (window**2).sum()))
    return np.asarray(
        10 * np.log10(np.asarray(ndimage.uniform_filter1d(np.concatenate(powers), 3), np.float64).clip(min=1e-10))
    )


def _parted(start: int, end: int, levels: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Cut a long run at its quietest moments."""
    longest = round(_LONGEST_SECONDS * _STEPS)
    parts = []
    while end - start > longest:
        earliest = start + longest // 4
        cut = earliest + int(levels[earliest : min(start + longest, end - longest // 4)].argmin())
        parts.append((int(start), int(cut)))
        start = cut
    return [*parts, (int(start), int(end))]
