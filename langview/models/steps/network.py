"""The step model: PDVC's set predictor (Wang et al., 2021). Times are fractions of the video."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load
from torch import Tensor, nn
from torch.nn import functional

from langview.config.steps import StepsSettings
from langview.errors import InputError
from langview.io import Location
from langview.metrics.segments import Floats, Segments, iou
from langview.models.steps import pooling
from langview.models.steps.card import CARD, END, FIRST_WORD, MAX_WORDS, UNKNOWN, Shape, StepCard, Vocabulary


def mixing_matrix(places: Tensor, weights: Tensor, sizes: Sequence[int]) -> Tensor:
    """Turn samples into how much each position of the levels, laid end to end, counts.

    `places` (from 0 to 1 along the video) and `weights` end in levels x points. A sample is shared between its two
    neighbours, and what falls outside the video is lost. In one dimension this matrix is small, and a product
    with it is far quicker than gathering every sample's vector.
    """
    size = torch.tensor(sizes, device=places.device)[:, None]
    first = size.cumsum(0) - size
    at = places * size - 0.5
    left = at.detach().floor()
    matrix = weights.new_zeros(*places.shape[:-2], sum(sizes))
    for side, share in ((left, left + 1 - at), (left + 1, at - left)):
        inside = side.clamp(min=0).minimum(size - 1)
        counted = weights * share * (inside == side)
        matrix = matrix.scatter_add_(-1, (inside.long() + first).flatten(-2), counted.flatten(-2))
    return matrix


class DeformableAttention(nn.Module):
    """Along time, over several resolutions (Zhu et al., 2021), with no compiled kernel."""

    def __init__(self, width: int, heads: int, points: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.sizes, self.samples = tuple(sizes), (heads, len(sizes), points)
        self.offsets = nn.Linear(width, heads * len(sizes) * points)
        self.weights = nn.Linear(width, heads * len(sizes) * points)
        self.values = nn.Linear(width, width)
        self.out = nn.Linear(width, width)
        for parameter in (self.offsets.weight, self.weights.weight, self.weights.bias):
            nn.init.zeros_(parameter)
        # Each head starts on its own stretch, so that together they cover a span and a little beyond it.
        spread = torch.linspace(-1.5 * points, 1.5 * points, heads * points).view(heads, 1, points)
        self.offsets.bias = nn.Parameter(spread.expand(self.samples).flatten().clone())

    def forward(self, queries: Tensor, centres: Tensor, lengths: Tensor | None, memory: Tensor) -> Tensor:
        """Sample `memory` round each query's centre: in parts of its length, or with none in each level's positions."""
        heads, _, points = self.samples
        offsets = torch.unflatten(self.offsets(queries), -1, self.samples).transpose(1, 2)
        weights = torch.unflatten(self.weights(queries), -1, (heads, -1)).transpose(1, 2).softmax(-1)
        if lengths is None:
            unit = 1 / offsets.new_tensor(self.sizes)[:, None]
        else:
            unit = lengths[:, None, :, None, None] / (2 * points)
        places = centres[:, None, :, None, None] + offsets * unit
        matrix = mixing_matrix(places, weights.view(offsets.shape), self.sizes)
        values = torch.unflatten(self.values(memory), -1, (heads, -1)).transpose(1, 2)
        mixed: Tensor = self.out((matrix @ values).transpose(1, 2).flatten(2))
        return mixed


NO_WORD = -1


class CaptionHead(nn.Module):
    """An LSTM that is shown its step at every word."""

    def __init__(self, width: int, words: int, dropout: float) -> None:
        super().__init__()
        self.subject = nn.Linear(2 * width, width)
        self.embedding = nn.Embedding(FIRST_WORD + words, width)
        self.lstm = nn.LSTM(2 * width, width, batch_first=True)
        self.dropout = nn.Dropout(dropout)
        self.out = nn.Linear(width, FIRST_WORD + words)

    def losses(self, subjects: Tensor, sentences: Tensor) -> Tensor:
        """Give the cross-entropy of each word of `sentences`, which is steps x words, filled up with NO_WORD."""
        subjects = self.subject(subjects)[:, None]
        before = self.embedding(functional.pad(sentences[:, :-1], (1, 0), value=END).clamp(min=END))
        states = self.lstm(torch.cat([before, subjects.expand_as(before)], -1))[0] + subjects
        spoken = sentences != NO_WORD
        return functional.cross_entropy(self.out(self.dropout(states[spoken])), sentences[spoken], reduction="none")

    def write(self, subjects: Tensor) -> list[list[int]]:
        """Take the likeliest word each time."""
        subjects, state = self.subject(subjects)[:, None], None
        written = [torch.full((len(subjects), 1), END, device=subjects.device)]
        ended = written[0] != END
        while len(written) <= MAX_WORDS and not ended.all():
            output, state = self.lstm(torch.cat([self.embedding(written[-1]), subjects], -1), state)
            logits = self.out(output + subjects)
            logits[..., UNKNOWN] = -torch.inf
            written.append(logits.argmax(-1))
            ended |= written[-1] == END
        return torch.cat(written, 1)[:, 1:].tolist()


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


def choose(spans: Floats, logits: Floats, count_logits: Floats, max_overlap: float) -> list[int]:
    """Give the most confident queries, as many as the counter says and at least one, in order of start."""
    count, overlaps = 1 + int(count_logits[1:].argmax()), iou(spans, spans)
    kept: list[int] = []
    for query in np.argsort(-logits, kind="stable").tolist():
        if len(kept) < count and not (overlaps[query, kept] > max_overlap).any():
            kept.append(query)
    return sorted(kept, key=lambda query: spans[query, 0])


def chosen_queries(proposals: Proposals, max_overlap: float) -> list[tuple[list[int], Floats]]:
    """Give each video's queries, and their spans within the video."""
    arrays = (
        part.detach().cpu().double().numpy()
        for part in (proposals.spans.clamp(0, 1), proposals.logits, proposals.counts)
    )
    chosen = []
    for spans, logits, counts in zip(*arrays, strict=True):
        queries = choose(spans, logits, counts, max_overlap)
        chosen.append((queries, spans[queries]))
    return chosen


class StepModel:
    """A trained step model. It is small, so it runs on the CPU of the process that asks."""

    def __init__(self, folder: Location, card: StepCard) -> None:
        self._settings, self._vocabulary = card.settings, Vocabulary(card.shape.words)
        self._network = StepNetwork(self._settings, card.shape).eval()
        try:
            self._network.load_state_dict(load(card.read_weights(folder)))
        except RuntimeError as error:
            raise InputError(f"{folder / CARD}: this does not describe the weights beside it.") from error

    @torch.inference_mode()
    def steps(self, features: pooling.Features, duration: float) -> Segments:
        resampled = pooling.resample(features, pooling.evenly(self._settings.positions))
        layers, memory = self._network(torch.from_numpy(resampled)[None])
        ((chosen, spans),) = chosen_queries(layers[-1], self._settings.max_overlap)
        queries = torch.tensor(chosen)
        written = self._network.captions.write(subjects(layers[-1], memory, torch.zeros_like(queries), queries))
        return Segments.of(spans * duration, [self._vocabulary.decode(words) for words in written], duration)
