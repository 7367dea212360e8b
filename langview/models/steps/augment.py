"""More videos from few: parts of them, stretched unevenly and laid end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langview.metrics.segments import Floats, Segments, lengths
from langview.models.steps.pooling import Features, evenly, resample

_CHANCES = (0.25, 0.4, 0.35)
"""Of a video as it is, of a part of it, and of parts of two."""
_KNOTS = 6
_STRETCH = 0.35
_LEAST_KEPT = 0.3


@dataclass(frozen=True, eq=False)
class Video:
    features: Features
    steps: Segments
    """In fractions of the video."""


def plain(video: Video, positions: int) -> Video:
    return Video(resample(video.features, evenly(positions)), video.steps)


def varied(video: Video, other: Video, positions: int, most_steps: int, random: np.random.Generator) -> Video:
    sources = [video, other][: random.choice(len(_CHANCES), p=_CHANCES)]
    if not sources:
        return plain(video, positions)
    shares = random.uniform(0.35, 0.9, len(sources)) + 0.15 * (len(sources) == 1)
    stops = np.round(positions * shares.cumsum() / shares.sum()).astype(int)
    parts = [
        _part(source, min(share, 1), first, stop, positions, random)
        for source, share, first, stop in zip(sources, shares, [0, *stops], stops, strict=False)
    ]
    steps = _joined([part.steps for part in parts])
    if not 0 < len(steps) <= most_steps:
        return plain(video, positions)
    return Video(np.concatenate([part.features for part in parts]), steps)


def _part(video: Video, share: float, first: int, stop: int, positions: int, random: np.random.Generator) -> Video:
    """Fill the positions from `first` to `stop` with some share of a video."""
    paces = np.exp(random.normal(0, _STRETCH, _KNOTS))
    knots = random.uniform(0, 1 - share) + share * np.append(0, paces.cumsum()) / paces.sum()
    whole = video.steps.spans
    is_kept = lengths(whole.clip(knots[0], knots[-1])) > _LEAST_KEPT * lengths(whole)
    spans: Floats = np.interp(whole[is_kept], knots, (first + (stop - first) * evenly(_KNOTS)) / positions)
    sentences = tuple(text for text, kept in zip(video.steps.sentences, is_kept, strict=True) if kept)
    edges = np.interp(evenly(stop - first), evenly(_KNOTS), knots)
    return Video(resample(video.features, edges), Segments(spans, sentences))


def _joined(parts: Sequence[Segments]) -> Segments:
    return Segments(np.concatenate([part.spans for part in parts]), sum((part.sentences for part in parts), ()))
