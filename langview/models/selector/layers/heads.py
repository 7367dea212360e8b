"""The default heads. They take any number of views, in any order, with some missing."""

import torch
from torch import Tensor, nn

from langview.models.selector.card import Architecture

WIDTH = 128


class SharedProjection(nn.Module):
    """Standardises each channel and projects each cell. Both heads read the result, so the pose loss shapes it."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        channels = architecture.tokens[-1]
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("deviation", torch.ones(channels))
        self.layers = nn.Sequential(nn.Dropout(architecture.dropout), nn.Linear(channels, WIDTH), nn.GELU())

    def standardise_by(self, mean: Tensor, variance: Tensor) -> None:
        self.mean.copy_(mean)
        # The floor keeps a channel that happened to be still from being blown up.
        self.deviation.copy_((variance + 0.01 * variance.mean() + 1e-8).sqrt())

    def forward(self, tokens: Tensor) -> Tensor:
        """Views x times x rows x columns x channels, to views x cells x WIDTH."""
        features: Tensor = self.layers((tokens.flatten(1, 3) - self.mean) / self.deviation)
        return features


class ViewHead(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.summary = nn.Linear(2 * WIDTH, WIDTH)
        self.across_views = nn.TransformerEncoderLayer(
            WIDTH, 4, 2 * WIDTH, architecture.dropout, "gelu", batch_first=True, norm_first=True
        )
        # Comparing views starts as the identity, so few clips teach a plain score and many a comparison.
        for layer in (self.across_views.self_attn.out_proj, self.across_views.linear2):
            nn.init.zeros_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.score = nn.Linear(WIDTH, 1, bias=False)

    def embed(self, features: Tensor) -> Tensor:
        """Sum each view up by itself. The maximum finds a small thing wherever in the picture it is."""
        vectors: Tensor = self.summary(torch.cat([features.mean(1), features.amax(1)], -1))
        return vectors

    def compare(self, vectors: Tensor, attended: Tensor) -> Tensor:
        logits: Tensor = self.score(self.across_views(vectors, src_key_padding_mask=~attended))
        return logits.squeeze(-1)


class PoseHead(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        times, rows, columns, _ = architecture.tokens
        self.layout = nn.Sequential(nn.Linear(WIDTH, 32), nn.Flatten(), nn.Linear(32 * times * rows * columns, WIDTH))
        self.pair = nn.Sequential(
            nn.Linear(2 * WIDTH, 2 * WIDTH),
            nn.GELU(),
            nn.Dropout(architecture.dropout),
            nn.Linear(2 * WIDTH, architecture.pose_outputs),
        )

    def forward(self, features: Tensor, first: Tensor, second: Tensor) -> Tensor:
        """Relate the views numbered `first` to those numbered `second`."""
        layouts = self.layout(features)
        outputs: Tensor = self.pair(torch.cat([layouts[first], layouts[second]], -1))
        return outputs
