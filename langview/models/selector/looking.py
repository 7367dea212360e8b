"""Running the part of a selector that looks at one view at a time. It is the model of the encoder stage."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from langview.config.train import Device, Precision
from langview.inference.stage import Answer, Request
from langview.models.encoders.encoder import Encoder, pool
from langview.models.selector.network import Network
from langview.models.selector.tokens import pack
from langview.training.devices import choose_device, choose_dtype, mixed_precision

_FRAMES_AT_ONCE = {"cpu": 8, "mps": 32, "cuda": 128}


class Looker:
    def __init__(
        self, module: nn.Module, look: Callable[[Tensor], Tensor], precision: Precision, device: Device
    ) -> None:
        self._device = choose_device(device)
        self._dtype = choose_dtype(precision, self._device)
        self._look = look
        module.to(self._device).eval()

    @classmethod
    def pooling(cls, encoder: Encoder, precision: Precision, device: Device) -> Self:
        """Give a frozen encoder's pooled tokens, which serve every selector built on it."""
        return cls(encoder, lambda frames: pool(encoder(frames)), precision, device)

    @classmethod
    def embedding(cls, network: Network, precision: Precision, device: Device) -> Self:
        """Give one selector's vector for each view, as a grid of one cell. The paper's head needs every token."""
        return cls(network, lambda frames: network.embed(frames)[:, None, None, None], precision, device)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return [{"": blob} for blob in self.blobs([request.frames for request in requests])]

    def blobs(self, clips: Sequence[NDArray[np.uint8]]) -> list[bytes]:
        at_once = max(1, _FRAMES_AT_ONCE[self._device.type] // len(clips[0])) if clips else 1
        blobs: list[bytes] = []
        for first in range(0, len(clips), at_once):
            frames = torch.from_numpy(np.stack(clips[first : first + at_once])).to(self._device)
            with torch.inference_mode(), mixed_precision(self._device, self._dtype):
                blobs += map(pack, self._look(frames).float().cpu().numpy())
        return blobs
