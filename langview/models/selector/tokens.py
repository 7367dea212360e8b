"""The token cache: one small fp16 array for each clip of each view. Only running the encoder imports torch."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from langview.config.train import Device, Precision
from langview.inference.stage import Answer, Model, ReplicaResources, Request, Stage
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.encoders.tokens import Tokens, pack, unpack
from langview.records import Span, View
from langview.workspace import Outputs, Value
from langview.workspace.outputs import Question

if TYPE_CHECKING:
    from torch import Tensor, nn

    from langview.models.encoders.encoder import Encoder
    from langview.models.selector.layers.network import Network

__all__ = ["FeatureExtractor", "Tokens", "encoder_stage", "read_tokens", "token_stage", "unpack"]

_REPLICA_BYTES = 2 << 30
_FRAMES_AT_ONCE = {"cpu": 8, "mps": 32, "cuda": 128}


def encoder_stage(key: str, encoder: PinnedEncoder, load: Callable[[Device], Model], device: Device) -> Stage:
    resources = ReplicaResources(gpus=float(device == "cuda"), memory_bytes=_REPLICA_BYTES)
    return Stage("encoder", key, encoder.frame_spec, functools.partial(load, device), resources)


def token_stage(encoder: PinnedEncoder, device: Device) -> Stage:
    """Give the stage that fills the cache from a frozen pretrained encoder."""
    return encoder_stage(encoder.token_key, encoder, functools.partial(_load, encoder), device)


def read_tokens(outputs: Outputs, views: Sequence[View], spans: Sequence[Span]) -> list[list[Tokens | None]]:
    """Give clips x views of one take, with None where a view has no picture."""
    return tokens_in([outputs.read(view) for view in views], spans, "")


def tokens_in(
    answers: Sequence[Mapping[Question, Value]], spans: Sequence[Span], query: str
) -> list[list[Tokens | None]]:
    blobs = ([found.get((start, end, query)) for found in answers] for start, end in spans)
    return [[unpack(blob) if isinstance(blob, bytes) else None for blob in clip] for clip in blobs]


class FeatureExtractor:
    """The part of a selector that sees one view at a time, as the model of a stage."""

    def __init__(
        self, module: "nn.Module", forward: "Callable[[Tensor], Tensor]", precision: Precision, device: Device
    ) -> None:
        from langview.training.devices import choose_device, choose_dtype

        self._device = choose_device(device)
        self._dtype = choose_dtype(precision, self._device)
        self._forward = forward
        module.to(self._device).eval()

    @classmethod
    def pooling(cls, encoder: "Encoder", precision: Precision, device: Device) -> Self:
        """Give a frozen encoder's pooled tokens, which serve every selector built on it."""
        from langview.models.encoders.encoder import pool

        return cls(encoder, lambda frames: pool(encoder(frames)), precision, device)

    @classmethod
    def embedding(cls, network: "Network", precision: Precision, device: Device) -> Self:
        """Give one selector's vector for each view, as a grid of one cell. The paper's head needs every token."""
        return cls(network, lambda frames: network.embed(frames)[:, None, None, None], precision, device)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        import torch

        from langview.training.devices import mixed_precision

        clips = [request.frames for request in requests]
        at_once = max(1, _FRAMES_AT_ONCE[self._device.type] // len(clips[0])) if clips else 1
        blobs: list[bytes] = []
        for first in range(0, len(clips), at_once):
            frames = torch.from_numpy(np.stack(clips[first : first + at_once])).to(self._device)
            with torch.inference_mode(), mixed_precision(self._device, self._dtype):
                blobs += map(pack, self._forward(frames).float().cpu().numpy())
        return [{"": blob} for blob in blobs]


def _load(encoder: PinnedEncoder, device: Device) -> FeatureExtractor:
    from langview.models.encoders.encoder import load_encoder

    return FeatureExtractor.pooling(load_encoder(encoder), encoder.precision, device)
