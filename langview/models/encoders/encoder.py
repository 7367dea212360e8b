"""Encoders turn a view's frames into a grid of tokens."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from langview.config.train import Device, Precision
from langview.errors import InputError
from langview.inference.stage import Answer, Request
from langview.io import pretrained
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.encoders.tokens import pack
from langview.training.devices import choose_device, choose_dtype, mixed_precision

MAX_TOKEN_BYTES = 16_000
_MAX_GRID = 7
_FRAMES_AT_ONCE = {"cpu": 8, "mps": 32, "cuda": 128}


class Encoder(nn.Module):
    """From views x frames x height x width x RGB in uint8, to views x times x rows x columns x channels."""

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, layout: Mapping[str, Any]) -> None:
        super().__init__()
        self.backbone = backbone
        self.layout = dict(layout)
        """JSON from which `build_encoder` makes the same layers."""
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(layout[name]), persistent=False)

    def forward(self, frames: Tensor) -> Tensor:
        tokens: Tensor = self.backbone(((frames - self.mean) / self.std).permute(0, 1, 4, 2, 3))
        return tokens


def load_encoder(pinned: PinnedEncoder) -> Encoder:
    """Load the pretrained weights. Any that are random are the same in every worker."""
    backbone = pinned.backbone()
    weights, commit = backbone._weights(), pinned.identity if pinned.is_on_the_hub else None
    checkpoint = pretrained.fetch(weights[0], commit) if weights else None
    with _seeded():
        layers = backbone.build(checkpoint)
    encoder = Encoder(layers, backbone.describe(layers)).eval()
    if pinned.plugin and len(shape := token_shape(encoder, pinned)) != 4:
        raise InputError(f"{pinned.model}: it gives {shape} for a view, not times x rows x columns x channels.")
    return encoder


def build_encoder(pinned: PinnedEncoder, layout: Mapping[str, Any]) -> Encoder:
    """Make an encoder's layers, for weights that are loaded next."""
    with _seeded():
        return Encoder(pinned.backbone().rebuild(layout), layout).eval()


@contextlib.contextmanager
def _seeded() -> Iterator[None]:
    """What a plug-in draws at random need not be among its weights, so it must be drawn alike every time."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


def token_shape(encoder: Encoder, pinned: PinnedEncoder, *, pooled: bool = False) -> tuple[int, ...]:
    """Find out by trying what the encoder gives for one view."""
    with torch.no_grad():
        tokens = encoder(torch.zeros(1, pinned.frames, pinned.size, pinned.size, 3, dtype=torch.uint8))
    return tuple((pool(tokens) if pooled else tokens).shape[1:])


def pool(tokens: Tensor) -> Tensor:
    """Average over time, and over space down to the finest grid that fits the token cache in fp16."""
    _, _, rows, _, channels = tokens.shape
    grid = min(rows, _MAX_GRID, math.isqrt((MAX_TOKEN_BYTES // 2 - 1) // channels))
    if not grid:
        raise InputError(f"the encoder's tokens have {channels:,} channels, which is too wide for the token cache.")
    # As a product, because Apple's GPU pools only where the grid divides the rows.
    cells = functional.adaptive_avg_pool1d(torch.eye(rows)[None], grid)[0].to(tokens.device)
    return torch.einsum("vrcd,ri,cj->vijd", tokens.float().mean(1), cells, cells)[:, None].float()


class FeatureExtractor:
    """The part of a selector that sees one view at a time, as the model of a stage."""

    def __init__(
        self, module: nn.Module, forward: Callable[[Tensor], Tensor], precision: Precision, device: Device
    ) -> None:
        self._device = choose_device(device)
        self._dtype = choose_dtype(precision, self._device)
        self._forward = forward
        module.to(self._device).eval()

    @classmethod
    def pooling(cls, encoder: Encoder, precision: Precision, device: Device) -> Self:
        """Give a frozen encoder's pooled tokens, which serve every selector built on it."""
        return cls(encoder, lambda frames: pool(encoder(frames)), precision, device)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        clips = [request.frames for request in requests]
        at_once = max(1, _FRAMES_AT_ONCE[self._device.type] // len(clips[0])) if clips else 1
        blobs: list[bytes] = []
        for first in range(0, len(clips), at_once):
            frames = torch.from_numpy(np.stack(clips[first : first + at_once])).to(self._device)
            with torch.inference_mode(), mixed_precision(self._device, self._dtype):
                blobs += map(pack, self._forward(frames).float().cpu().numpy())
        return [{"": blob} for blob in blobs]
