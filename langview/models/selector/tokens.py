"""The token cache: a streaming stage that stores one small fp16 array for each clip of each view."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.config.train import Device
from langview.inference.stage import Model, Needs, Stage
from langview.models.encoders.pinned import PinnedEncoder
from langview.records import Span, View
from langview.workspace import Outputs

if TYPE_CHECKING:
    from langview.models.selector.looking import Looker

Tokens: TypeAlias = NDArray[np.float16]
"""1 x grid x grid x channels."""

_REPLICA_BYTES = 2 << 30


def encoder_stage(key: str, encoder: PinnedEncoder, load: Callable[[Device], Model], device: Device) -> Stage:
    needs = Needs(gpus=float(device == "cuda"), memory_bytes=_REPLICA_BYTES)
    return Stage("encoder", key, encoder.frame_spec, functools.partial(load, device), needs)


def token_stage(encoder: PinnedEncoder, device: Device) -> Stage:
    """Give the stage that fills the cache from a frozen pretrained encoder."""
    return encoder_stage(encoder.token_key, encoder, functools.partial(_load, encoder), device)


def pack(tokens: NDArray[np.floating]) -> bytes:
    """Encode tokens. The first number is the side of the grid."""
    limit = np.finfo(np.float16).max
    return np.concatenate([[tokens.shape[1]], tokens.ravel().clip(-limit, limit)]).astype("<f2").tobytes()


def unpack(blob: bytes) -> Tokens:
    numbers = np.frombuffer(blob, "<f2")
    return numbers[1:].reshape(1, int(numbers[0]), int(numbers[0]), -1)


def read_tokens(outputs: Outputs, views: Sequence[View], spans: Sequence[Span]) -> list[list[Tokens | None]]:
    """Give clips x views of one take, with None where a view has no picture."""
    answers = [outputs.read(view) for view in views]
    blobs = ([found.get((start, end, "")) for found in answers] for start, end in spans)
    return [[unpack(blob) if isinstance(blob, bytes) else None for blob in clip] for clip in blobs]


def _load(encoder: PinnedEncoder, device: Device) -> "Looker":
    from langview.models.encoders.encoder import load_encoder
    from langview.models.selector.looking import Looker

    return Looker.pooling(load_encoder(encoder), encoder.precision, device)
