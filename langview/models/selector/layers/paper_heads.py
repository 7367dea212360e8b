"""The layers of section 10.2.2 of the paper.

Its widths (768 into the transformer, 2,352 into the last pose layer) follow from 8 frames of 14 x 14
tokens and a shared convolution without padding. Any other grid is resized to 14 x 14.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from langview.models.selector.card import Architecture

_GRID = 14
_SHARED = 192


class _BatchNorm(nn.BatchNorm1d):
    """For any number of dimensions. A single row has no deviation, so it uses the running statistics."""

    def forward(self, values: Tensor) -> Tensor:
        learns = self.training and values.numel() > values.shape[1]
        return functional.batch_norm(values, self.running_mean, self.running_var, self.weight, self.bias, learns)


class SharedConvolution(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.convolution = nn.Conv2d(architecture.tokens[-1], _SHARED, 1)

    def forward(self, tokens: Tensor) -> Tensor:
        """Views x times x rows x columns x channels, to views x times x 192 x 14 x 14."""
        maps: Tensor = self.convolution(tokens.flatten(0, 1).permute(0, 3, 1, 2))
        if maps.shape[-2:] != (_GRID, _GRID):
            maps = functional.interpolate(maps, (_GRID, _GRID), mode="bilinear")
        return torch.unflatten(maps, 0, tokens.shape[:2])


class ViewHead(nn.Module):
    positions: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        assert architecture.views is not None
        width = architecture.tokens[0] * 24 * 2 * 2
        self.convolutions = nn.Sequential(
            _BatchNorm(_SHARED),
            nn.ReLU(),
            nn.Conv2d(_SHARED, 96, 4, 2, 1),
            _BatchNorm(96),
            nn.ReLU(),
            nn.Conv2d(96, 24, 4, 2, 0),
        )
        self.register_buffer("positions", _sinusoids(architecture.views, width), persistent=False)
        self.transformer = nn.ModuleList(
            nn.TransformerEncoderLayer(width, 8, dropout=architecture.dropout, batch_first=True) for _ in range(2)
        )
        self.classifier = nn.Sequential(
            nn.Linear(width, 128),
            _BatchNorm(128),
            nn.ReLU(),
            nn.Dropout(architecture.dropout),
            nn.Linear(128, architecture.views),
        )

    def embed(self, features: Tensor) -> Tensor:
        vectors: Tensor = self.convolutions(features.flatten(0, 1))
        return vectors.reshape(len(features), -1)

    def compare(self, vectors: Tensor, attended: Tensor) -> Tensor:
        views = vectors.shape[1]
        vectors = vectors + self.positions[:views]
        for layer in self.transformer:
            vectors = layer(vectors, src_key_padding_mask=~attended)
        logits: Tensor = self.classifier((vectors * attended[..., None]).sum(1) / attended.sum(1, keepdim=True))
        return logits[:, :views]


class PoseHead(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        flat = 48 * (_GRID // 2) ** 2
        self.layers = nn.Sequential(
            _BatchNorm(2 * _SHARED),
            nn.ReLU(),
            nn.Dropout(architecture.dropout),
            nn.Conv2d(2 * _SHARED, 48, 4, 2, 1),
            nn.Flatten(),
            _BatchNorm(flat),
            nn.ReLU(),
            nn.Dropout(architecture.dropout),
            nn.Linear(flat, architecture.pose_outputs),
        )

    def forward(self, features: Tensor, first: Tensor, second: Tensor) -> Tensor:
        maps = features.mean(1)  # a clip has one pose, that of its middle
        outputs: Tensor = self.layers(torch.cat([maps[first], maps[second]], 1))
        return outputs


def _sinusoids(count: int, width: int) -> Tensor:
    phases = torch.arange(count)[:, None] * torch.exp(torch.arange(0, width, 2) * -math.log(10_000) / width)
    return torch.stack([phases.sin(), phases.cos()], -1).flatten(1)
