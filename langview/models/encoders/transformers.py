"""A transformers model as the layers of an encoder."""

import inspect
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from langview.config.train import EncoderSettings
from langview.errors import InputError, describe
from langview.io import Location, pretrained
from langview.workspace.files import read_json


def load(folder: Path, settings: EncoderSettings) -> "Layers":
    """Load the weights, and check that they take the frames that the settings ask for."""
    transformers = pretrained.import_transformers()
    processing = read_json(Location.of(folder) / "preprocessor_config.json") or {}
    colours = {name: values for name in ("mean", "std") if (values := processing.get(f"image_{name}"))}
    try:
        model = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
        model = getattr(model, "vision_model", model)  # of CLIP and its kin
        config = {name: value for name, value in model.config.to_dict().items() if name != "_name_or_path"}
        layers = Layers(model, colours | {"transformers": config}).eval()
        with torch.no_grad():
            layers(torch.zeros(1, settings.frames, 3, settings.size, settings.size))
    except Exception as error:
        raise InputError(
            f"{settings.model}: this does not work as an encoder of {settings.frames} x {settings.size} px frames "
            f"({describe(error)[:200]})."
        ) from error
    return layers


def rebuild(description: Mapping[str, Any]) -> "Layers":
    transformers = pretrained.import_transformers()
    config = transformers.AutoConfig.for_model(**description["transformers"])
    model = transformers.AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
    return Layers(getattr(model, "vision_model", model), description)


class Layers(nn.Module):
    """A transformers model of pictures (ViT, DINOv2, CLIP, Swin, ResNet) or of video (TimeSformer, VideoMAE, ViViT)."""

    def __init__(self, model: Any, description: Mapping[str, Any]) -> None:
        super().__init__()
        self.model, self.description = model, description
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, pixels: Tensor) -> Tensor:
        config = self.model.config
        if not hasattr(config, "num_frames"):
            hidden = self.model(pixel_values=pixels.flatten(0, 1), **self._options).last_hidden_state
            grid = _as_grid(hidden, pixels.shape[-1], getattr(config, "patch_size", None))
            return torch.unflatten(grid, 0, pixels.shape[:2])
        hidden = self.model(pixel_values=pixels, **self._options).last_hidden_state
        tubelet = getattr(config, "tubelet_size", 1)
        depth, patch = (tubelet, config.patch_size) if isinstance(tubelet, int) else tubelet[:2]
        times, side = pixels.shape[1] // depth, pixels.shape[-1] // patch
        patches: Tensor = hidden[:, -times * side * side :]
        if config.model_type == "timesformer":  # its tokens run through time first
            return torch.unflatten(patches, 1, (side, side, times)).movedim(3, 1)
        return torch.unflatten(patches, 1, (times, side, side))


def _as_grid(hidden: Tensor, size: int, patch: object) -> Tensor:
    """Lay a picture model's last hidden state out as pictures x rows x columns x channels."""
    if hidden.ndim == 4:
        return hidden.permute(0, 2, 3, 1)
    side = math.isqrt(hidden.shape[1])
    if isinstance(patch, int):
        side = min(side, size // patch)
    return torch.unflatten(hidden[:, -side * side :], 1, (side, side))  # class and register tokens come first
