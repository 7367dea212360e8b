"""How far a correction to the ready selector may be trusted: on footage like that from which it learnt."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from langview.models.selector.examples import TakeExamples
from langview.models.selector.feeds import TokenFeed

T = TypeVar("T")

_MOST_TAKES, _MOST_CLIPS = 128, 128
_LEAST_DISTANCE = 1e-3
_FULL_UP_TO, _NONE_FROM = 1.25, 2.0
"""In units of the usual distance between the training takes."""


class Familiarity(nn.Module):
    """Keeps some views of the training clips, and gives each clip a weight by how near its views lie to those."""

    known: Tensor
    usual: Tensor

    def __init__(self, views: int, channels: int) -> None:
        super().__init__()
        self.register_buffer("known", torch.zeros(views, channels))
        self.register_buffer("usual", torch.ones(()))

    def remember(self, summaries: Tensor, usual: float) -> None:
        self.known.copy_(summaries)
        self.usual.fill_(usual)

    def forward(self, tokens: Tensor, present: Tensor) -> Tensor:
        """Give clips x 1, from 1 down to 0. `tokens` has a row for each view that is present."""
        with torch.autocast(tokens.device.type, enabled=False):
            nearest = (1 - summarise(tokens) @ self.known.T).amin(1)
        by_clip = nearest.new_zeros(present.shape).masked_scatter(present, nearest)
        distance = by_clip.sum(1, keepdim=True) / present.sum(1, keepdim=True).clamp(min=1) / self.usual
        return ((_NONE_FROM - distance) / (_NONE_FROM - _FULL_UP_TO)).clamp(0, 1)


def summarise(tokens: Tensor) -> Tensor:
    """Give one vector of length 1 for each view."""
    return functional.normalize(tokens.float().flatten(1, 3).mean(1), dim=-1)


def known_views(feed: TokenFeed, takes: Sequence[TakeExamples], earlier: Familiarity | None) -> tuple[Tensor, float]:
    """Give the summaries of views from all over the training takes, and how far one usually lies from another take's.

    The clips of a single take stand in for takes. What an `earlier` selector knew stays known.
    """
    chosen = _evenly(takes, _MOST_TAKES)
    summaries, groups = [], []
    for number, take in enumerate(chosen):
        clips = [grids for grids in feed.read(take) if any(grid is not None for grid in grids)]
        for clip, grids in enumerate(_evenly(clips, _MOST_CLIPS // len(chosen))):
            summaries.append(summarise(torch.from_numpy(np.stack([grid for grid in grids if grid is not None]))))
            groups += [number if len(chosen) > 1 else clip] * len(summaries[-1])
    known, group = torch.cat(summaries), torch.tensor(groups)
    nearest = (1 - known @ known.T).masked_fill(group[:, None] == group, torch.inf).amin(1)
    usual = max(_LEAST_DISTANCE, float(nearest.nan_to_num(posinf=0).median()))
    if earlier is None:
        return known, usual
    return torch.cat([earlier.known, known]), max(usual, float(earlier.usual))


def _evenly(items: Sequence[T], most: int) -> list[T]:
    return [items[at] for at in np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)]
