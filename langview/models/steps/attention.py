"""Deformable attention along time, over several resolutions (Zhu et al., 2021), with no compiled kernel."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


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
