"""The step model: PDVC's set predictor (Wang et al., 2021). Times are fractions of the video."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from langview.config.steps import StepsSettings
from langview.models.steps.attention import DeformableAttention
from langview.models.steps.captions import CaptionHead
from langview.models.steps.card import Shape

_PRIOR_CONFIDENCE = 0.1


class Proposals(NamedTuple):
    """What one layer of the decoder proposes, as videos x queries x ..."""

    spans: Tensor
    logits: Tensor
    counts: Tensor
    """Videos x the logit of each number of steps, from 0."""
    states: Tensor


class StepNetwork(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: StepsSettings, shape: Shape) -> None:
        super().__init__()
        width, layers = settings.width, range(settings.layers)
        sizes = [math.ceil(settings.positions / 2**level) for level in range(settings.levels)]
        self.register_buffer("mean", torch.zeros(shape.features))
        self.register_buffer("deviation", torch.ones(shape.features))
        self.dropout = nn.Dropout(settings.dropout)
        convolutions = [nn.Conv1d(shape.features, width, 1), *(nn.Conv1d(width, width, 3, 2, 1) for _ in sizes[1:])]
        self.levels = nn.ModuleList(nn.Sequential(layer, nn.GroupNorm(width // 8, width)) for layer in convolutions)
        self.sizes = sizes
        self.level_codes = nn.Parameter(0.1 * torch.randn(len(sizes), width))
        self.encoder = nn.ModuleList(_Layer(settings, sizes, decodes=False) for _ in layers)
        self.decoder = nn.ModuleList(_Layer(settings, sizes, decodes=True) for _ in layers)

        self.queries = nn.Parameter(0.1 * torch.randn(settings.queries, width))
        lengths = torch.full((settings.queries,), shape.mean_length).clamp(0.01, 0.9)
        self.anchors = nn.Parameter(torch.stack([_centres(settings.queries), lengths], 1).logit())
        self.span_code = _perceptron(2 * width, width, width)
        self.span_heads = nn.ModuleList(_perceptron(width, width, 2, silent=True) for _ in layers)
        self.confidence = nn.Linear(width, 1)
        nn.init.constant_(self.confidence.bias, math.log(_PRIOR_CONFIDENCE / (1 - _PRIOR_CONFIDENCE)))
        self.counter = nn.Linear(2 * width + 1, settings.queries + 1)
        self.captions = CaptionHead(width, len(shape.words), settings.dropout)

    def forward(self, features: Tensor) -> tuple[list[Proposals], Tensor]:
        """From videos x positions x channels, give each decoder layer's proposals, and the finest level's memory."""
        level, levels = self.dropout((features - self.mean) / self.deviation).transpose(1, 2), []
        for convolution in self.levels:
            level = convolution(level)
            levels.append(level)
        memory = torch.cat(levels, 2).transpose(1, 2)
        videos, _, width = memory.shape
        places = torch.cat([_centres(size) for size in self.sizes]).to(memory.device)
        codes = _waves(places, width) + torch.cat(
            [code.expand(size, -1) for code, size in zip(self.level_codes, self.sizes, strict=True)]
        )
        for layer in self.encoder:
            memory = layer(memory, codes, places[None], None, memory)

        states, anchors, proposals = self.queries.expand(videos, -1, -1), self.anchors.expand(videos, -1, -1), []
        for layer, span_head in zip(self.decoder, self.span_heads, strict=True):
            boxes = anchors.sigmoid()
            states = layer(states, self.span_code(_waves(boxes, width).flatten(2)), *boxes.unbind(-1), memory)
            anchors = anchors + span_head(states)
            centres, lengths = anchors.sigmoid().unbind(-1)
            logits = self.confidence(states)[..., 0]
            # A maximum alone cannot count, so the counter also sees a mean, and how much confidence there is.
            sure = logits.detach().sigmoid().sum(1, keepdim=True)
            counts = self.counter(torch.cat([states.amax(1), states.mean(1), sure], 1))
            spans = torch.stack([centres - lengths / 2, centres + lengths / 2], -1)
            proposals.append(Proposals(spans, logits, counts, states))
            anchors = anchors.detach()
        return proposals, memory[:, : self.sizes[0]]


def subjects(proposals: Proposals, memory: Tensor, videos: Tensor, queries: Tensor) -> Tensor:
    """Give what the caption head knows of the chosen queries: their states, and the mean memory within their spans."""
    edges = torch.linspace(0, 1, memory.shape[1] + 1, device=memory.device)
    spans = proposals.spans.detach()
    inside = (spans[..., 1:].minimum(edges[1:]) - spans[..., :1].maximum(edges[:-1])).clamp(min=0)
    within = (inside / inside.sum(-1, keepdim=True).clamp(min=1e-6)) @ memory
    return torch.cat([proposals.states[videos, queries], within[videos, queries]], -1)


class _Layer(nn.Module):
    """In the decoder, the queries first attend to each other, which lets one give way to its double."""

    def __init__(self, settings: StepsSettings, sizes: list[int], decodes: bool) -> None:
        super().__init__()
        width = settings.width
        self.mutual = nn.MultiheadAttention(width, settings.heads, batch_first=True) if decodes else None
        self.attention = DeformableAttention(width, settings.heads, settings.points, sizes)
        self.perceptron = _perceptron(width, 2 * width, width)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in range(2 + decodes))
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, states: Tensor, codes: Tensor, centres: Tensor, lengths: Tensor | None, memory: Tensor) -> Tensor:
        if self.mutual is not None:
            placed = states + codes
            states = self.norms[2](states + self.dropout(self.mutual(placed, placed, states, need_weights=False)[0]))
        states = self.norms[0](states + self.dropout(self.attention(states + codes, centres, lengths, memory)))
        result: Tensor = self.norms[1](states + self.dropout(self.perceptron(states)))
        return result


def _perceptron(inputs: int, hidden: int, outputs: int, silent: bool = False) -> nn.Module:
    last = nn.Linear(hidden, outputs)
    if silent:
        nn.init.zeros_(last.weight)
        nn.init.zeros_(last.bias)
    return nn.Sequential(nn.Linear(inputs, hidden), nn.ReLU(), last)


def _centres(count: int) -> Tensor:
    return (torch.arange(count) + 0.5) / count


def _waves(places: Tensor, width: int) -> Tensor:
    """Code numbers from 0 to 1 by waves, from half a turn over the video to 32 turns."""
    angles = places[..., None] * math.pi * 2 ** torch.linspace(0, 6, width // 2, device=places.device)
    return torch.cat([angles.sin(), angles.cos()], -1)
