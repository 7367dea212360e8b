"""The clips that the report shows, with a picture of each view."""

import base64
import heapq
import io
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from langview.errors import InputError, describe
from langview.records import Clip, View
from langview.reporting.attention import Insight
from langview.reporting.summary import TakeResults
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from langview.video.sampling import FrameSpec


@dataclass(frozen=True)
class Score:
    captioner: str
    value: float
    caption: str | None


@dataclass(frozen=True)
class ViewCard:
    view: View
    picture: str | MissingFrame
    """A JPEG in base 64."""
    attention: str | None
    """A PNG in base 64, to lay over it."""
    scores: list[Score]
    combined: float
    probability: float
    best: bool
    own_best: bool
    chosen: bool

    @property
    def aspect(self) -> float:
        return self.view.width / self.view.height


@dataclass(frozen=True)
class ClipCard:
    take: str
    clip: Clip
    confidence: float
    probability: float
    """Of the selector's choice."""
    kinds: list[str]
    """What the page can filter it by."""
    views: list[ViewCard]


def sample(counts: Mapping[str, int], size: int, seed: int) -> dict[str, NDArray[np.int64]]:
    """Draw up to `size` of all takes' clips, each as likely as any other. Give their places within each take."""
    total = sum(counts.values())
    drawn = np.sort(np.random.default_rng(seed).choice(total, min(size, total), replace=False))
    bounds = np.cumsum([0, *counts.values()])
    parts = np.split(drawn, np.searchsorted(drawn, bounds[1:-1]))
    return {take: part - first for take, part, first in zip(counts, parts, bounds, strict=False) if len(part)}


def by_confidence(takes: Iterable[TakeResults], size: int, most_first: bool) -> list[tuple[str, int]]:
    """Give the take and the place of the `size` least or most confident labels, in that order."""

    def labels() -> Iterator[tuple[float, str, int]]:
        for results in takes:
            for place, value in enumerate(results.confidence[results.labelled | results.selected].tolist()):
                if math.isfinite(value):
                    yield -value if most_first else value, results.take.name, place

    return [(take, place) for _, take, place in heapq.nsmallest(size, labels())]


def clip_cards(results: TakeResults, insight: Insight, size: int, decoder: str) -> list[ClipCard]:
    take, chosen, tops = results.take, results.chosen, results.tops
    spec = FrameSpec(count=1, size=size, fit="keep")
    times = [spec.times(clip.span)[0] for clip in take.clips]
    pictures = [_pictures(view, times, spec, decoder) for view in take.views]
    cards = []
    for row, (clip, time) in enumerate(zip(take.clips, times, strict=True)):
        views = [
            ViewCard(
                view,
                pictures[column][time],
                insight.overlays.get((take.name, clip.span, view.name)),
                list(map(Score, results.captioners, results.scores[row, :, column], results.captions[row, :, column])),
                results.combined[row, column],
                results.probabilities[row, column],
                best=results.best[row, column],
                own_best=results.own_best[row, column],
                chosen=chosen[row, column],
            )
            for column, view in enumerate(take.views)
        ]
        opinions = tops[row][tops[row].any(axis=1)]
        both = results.best[row].any() and chosen[row].any()
        kinds = {
            "agrees": both and (results.best[row] & chosen[row]).any(),
            "differs": both and not (results.best[row] & chosen[row]).any(),
            "corrected": results.corrected[row],
            "tied": results.best[row].sum() > 1,
            "disputed": not opinions.all(axis=0).any(),
        }
        probability = np.fmax.reduce(results.probabilities[row])
        found = [kind for kind, holds in kinds.items() if holds]
        cards.append(ClipCard(take.name, clip, results.confidence[row], probability, found, views))
    return cards


def _pictures(view: View, times: Sequence[float], spec: FrameSpec, decoder: str) -> dict[float, str | MissingFrame]:
    ascending = sorted(set(times))  # the middles of overlapping clips need not be in order
    shape = spec.picture_shape(view) if spec.size < max(view.width, view.height) else (view.width, view.height)
    try:
        frames = read_frames(view, ascending, shape, decoder)
        return {
            time: frame if isinstance(frame, MissingFrame) else _jpeg(frame)
            for time, frame in zip(ascending, frames, strict=True)
        }
    except (InputError, FileNotFoundError) as error:  # the scores are worth showing without the footage
        return dict.fromkeys(ascending, MissingFrame(describe(error)))


def _jpeg(picture: NDArray[np.uint8]) -> str:
    data = io.BytesIO()
    Image.fromarray(picture).save(data, "JPEG", quality=75, optimize=True)
    return base64.b64encode(data.getvalue()).decode()
