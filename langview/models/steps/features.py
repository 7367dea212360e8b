"""The features of a take, from its pixels: the encoder's tokens for each window, pooled over the views."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from langview.config import Settings
from langview.config.train import Device
from langview.errors import InputError
from langview.inference.stage import Stage
from langview.io import Location
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder, pin_encoder
from langview.models.selector.card import CARD, Card, read_card
from langview.models.selector.tokens import token_stage, unpack
from langview.models.steps import pooling
from langview.models.steps.asking import Asker, Errand
from langview.models.steps.pooling import Features
from langview.models.steps.segments import Floats
from langview.models.steps.stills import Unrepeating
from langview.records import Problem, Record, Span, Take
from langview.workspace import Run, Workspace

if TYPE_CHECKING:
    from langview.models.selector.inference import Selector

ViewScores: TypeAlias = tuple[Sequence[Span], Floats]
"""Spans, and spans x a take's views. Higher is better, and NaN is none."""


class Sight(Record):
    """All that shapes a take's features, besides the take."""

    encoder: PinnedEncoder
    selector: str | None
    """The key of the selector that weighs the views. It brings the encoder."""
    window_seconds: float
    max_windows: int

    @classmethod
    def of(cls, selector: Card | None, workspace: Workspace, settings: Settings) -> Self:
        return cls(
            encoder=selector.encoder if selector else pin_encoder(workspace, settings.train.encoder),
            selector=selector.key if selector else None,
            window_seconds=settings.steps.window_seconds,
            max_windows=settings.steps.max_windows,
        )

    def windows(self, take: Take) -> Floats:
        count = min(self.max_windows, max(1, math.ceil(take.duration / self.window_seconds - 1e-6)))
        edges = (pooling.evenly(count) * take.duration).round(6)
        return np.column_stack([edges[:-1], edges[1:]])


@dataclass(frozen=True, eq=False)
class Seen:
    pooled: Features
    """Windows x cells x channels."""
    merit: Floats
    """Windows x views: each view's share, or where nothing weighs the views, how much it changes."""


def selector_folder(workspace: Workspace, run: Run) -> Location:
    """A run with no selector of its own uses that of `main`."""
    return run.selector if (run.selector / CARD).exists() else workspace.run("main").selector


class Watcher:
    """Makes the features of takes."""

    def __init__(self, sight: Sight, selector: Location, asker: Asker, device: Device) -> None:
        self.sight, self._folder, self._asker, self._device = sight, selector, asker, device
        self._card = read_card(selector) if sight.selector else None
        if sight.selector and (self._card is None or self._card.key != sight.selector):
            raise InputError(f"{selector}: the selector that the step model needs is not here. Copy the folder again.")

    def look(self, takes: Iterable[Take]) -> list[Problem]:
        """Run the encoder on what it has not seen yet."""
        return self._asker.ask(self._stage, [errand for take in takes for errand in self._errands(take)])

    def seen(self, take: Take, scores: ViewScores | None = None) -> Seen | None:
        """Pool a take that was looked at. None where no view had any picture."""
        by_view = [
            [unpack(blob) if isinstance(blob, bytes) else None for blob in self._asker.answers(self._stage, errand)]
            for errand in self._errands(take)
        ]
        shape = next((grid.shape for tokens in by_view for grid in tokens if grid is not None), None)
        if shape is None:
            return None
        present = np.array([[grid is not None for grid in tokens] for tokens in by_view]).T
        weights = np.zeros(present.shape)
        if self._card is not None:
            from langview.models.selector.inference import from_tokens, too_many_views

            if refusal := too_many_views(self._card, take):
                raise InputError(f"{take.name}: {refusal}")
            weights = from_tokens(self._selector, list(zip(*by_view, strict=True)), len(take.views))
        elif scores is not None:
            weights = pooling.weights_from_scores(*scores, self.sight.windows(take))
        shares, change = pooling.shares_of(weights, present), np.zeros(present.shape)
        pooled = pooling.departures([None] * len(present), shape)
        for view, tokens in enumerate(by_view):
            moved = pooling.departures(tokens, shape)
            pooled += shares[:, view, None, None] * moved
            change[:, view] = np.square(moved).mean((1, 2))
        return Seen(pooled, shares if weights.any() else pooling.shares_of(change, present))

    def _errands(self, take: Take) -> list[Errand]:
        windows = self.sight.windows(take)
        return [Errand(take.name, view, windows) for view in take.views]

    @functools.cached_property
    def _stage(self) -> Stage:
        if self._card is None:
            stage = token_stage(self.sight.encoder, self._device)
        else:
            from langview.models.selector.inference import selection_stage

            stage = selection_stage(self._folder, self._card, self._device)
        # Apart from the clips' tokens, or training a selector would read every window too.
        return dataclasses.replace(
            stage, key=digest("windows", stage.key), load=functools.partial(Unrepeating, stage.load)
        )

    @functools.cached_property
    def _selector(self) -> "Selector":
        from langview.models.selector.inference import Selector

        assert self._card is not None
        return Selector(self._folder, self._card)
