"""Keeping a frozen vision tower's output on disk. On a CPU the tower is most of what a frame costs."""

import hashlib
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from transformers.modeling_outputs import BaseModelOutputWithPooling

from langview.io import Location
from langview.io.pretrained import cache_folder

# These take each frame by itself, and hand only their last layer to the connector.
_FRAME_BY_FRAME = {"smolvlm_vision", "idefics3_vision"}
_SPARE_DISK_BYTES = 1 << 30


def cache_vision_tower(model: Any, max_bytes: int) -> None:
    """Make a model encode each distinct frame once, until the cache is full. Other kinds of tower are left alone.

    A tower is known by its weights, so the captioners tuned from one model share its cache.
    """
    tower = getattr(model.base_model, "vision_model", None)
    if max_bytes and tower is not None and tower.config.model_type in _FRAME_BY_FRAME:
        tower.forward = _CachedTower(tower.forward, cache_folder() / "towers" / _hash(tower.parameters()), max_bytes)


class _CachedTower:
    def __init__(self, encode: Any, folder: Path, max_bytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._encode = encode
        self._folder = folder
        used = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        self._room = min(max_bytes - used, shutil.disk_usage(folder).free - _SPARE_DISK_BYTES)

    @torch.no_grad()
    def __call__(self, pixel_values: torch.Tensor, patch_attention_mask: torch.Tensor, **_: Any) -> Any:
        frames = zip(pixel_values, patch_attention_mask, strict=True)
        hidden: Any = torch.stack([self._frame(pixels, mask) for pixels, mask in frames])
        return BaseModelOutputWithPooling(last_hidden_state=hidden)

    def _frame(self, pixels: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        file = self._folder / f"{_hash([pixels, mask])}.safetensors"
        try:
            return safetensors.torch.load(file.read_bytes())["hidden"].to(pixels.device)
        except (FileNotFoundError, safetensors.SafetensorError):
            pass
        with torch.autocast(pixels.device.type, enabled=False):  # training and scoring must store the same
            hidden: torch.Tensor = self._encode(pixel_values=pixels[None], patch_attention_mask=mask[None])[0][0]
        if self._room >= hidden.nbytes:
            self._room -= hidden.nbytes
            Location.of(file).write_bytes(safetensors.torch.save({"hidden": hidden.contiguous()}))
        return hidden


def _hash(tensors: Iterable[torch.Tensor]) -> str:
    name = hashlib.sha256()
    for tensor in tensors:
        name.update(repr((tensor.shape, tensor.dtype)).encode())
        name.update(tensor.detach().cpu().contiguous().view(torch.uint8).numpy().data)
    return name.hexdigest()[:32]
