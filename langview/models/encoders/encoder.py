"""Encoders turn a view's frames into a grid of tokens. They come from transformers, EgoVLPv2 or a plug-in."""

import inspect
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from langview.config.train import EGOVLP, RANDOM_WEIGHTS
from langview.errors import InputError, describe
from langview.io import Location, pretrained
from langview.models.encoders import egovlp
from langview.models.encoders.pinned import PinnedEncoder
from langview.workspace.files import read_json

MAX_TOKEN_BYTES = 16_000
_MAX_GRID = 7
_IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}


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

    def save_memory(self) -> None:
        """Work activations out again in the backward pass: a batch of many views would not fit a GPU otherwise."""
        if isinstance(self.backbone, egovlp.SpaceTimeTransformer):
            self.backbone.recompute = True
        elif isinstance(self.backbone, _Pretrained) and self.backbone.model.supports_gradient_checkpointing:
            self.backbone.model.gradient_checkpointing_enable({"use_reentrant": False})


def load_encoder(pinned: PinnedEncoder) -> Encoder:
    """Load the pretrained weights, and check that they take the frames that the settings ask for."""
    if pinned.plugin:
        encoder = _of_plugin(pinned, pretrained.fetch(pinned.checkpoint) if pinned.checkpoint else None)
        if len(shape := token_shape(encoder, pinned)) != 4:
            raise InputError(f"{pinned.model}: it gives {shape} for a view, not times x rows x columns x channels.")
        return encoder
    if pinned.model == EGOVLP:
        file = None if pinned.checkpoint in (None, RANDOM_WEIGHTS) else pretrained.fetch(str(pinned.checkpoint))
        backbone = egovlp.load(file, pinned.frames, pinned.size)
        return Encoder(backbone, _IMAGENET | {EGOVLP: backbone.sizes}).eval()
    folder = pretrained.fetch(pinned.model, pinned.identity)
    transformers = pretrained.import_transformers()
    processing = read_json(Location.of(folder) / "preprocessor_config.json") or {}
    colours = {name: processing.get(f"image_{name}") or default for name, default in _IMAGENET.items()}
    try:
        model = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False
        )
        model = getattr(model, "vision_model", model)  # of CLIP and its kin
        config = {name: value for name, value in model.config.to_dict().items() if name != "_name_or_path"}
        encoder = Encoder(_Pretrained(model), colours | {"transformers": config}).eval()
        token_shape(encoder, pinned)
    except Exception as error:
        raise InputError(
            f"{pinned.model}: this does not work as an encoder of {pinned.frames} x {pinned.size} px frames "
            f"({describe(error)[:200]})."
        ) from error
    return encoder


def build_encoder(pinned: PinnedEncoder, layout: Mapping[str, Any]) -> Encoder:
    """Make an encoder's layers, for weights that are loaded next."""
    if pinned.plugin:
        return _of_plugin(pinned, None)
    if EGOVLP in layout:
        return Encoder(egovlp.SpaceTimeTransformer(**layout[EGOVLP]), layout).eval()
    transformers = pretrained.import_transformers()
    config = transformers.AutoConfig.for_model(**layout["transformers"])
    model = transformers.AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
    return Encoder(_Pretrained(getattr(model, "vision_model", model)), layout).eval()


def _of_plugin(pinned: PinnedEncoder, checkpoint: Path | None) -> Encoder:
    backbone = pinned.backbone()
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return Encoder(backbone.build(checkpoint), {"mean": list(backbone.mean), "std": list(backbone.std)}).eval()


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


class _Pretrained(nn.Module):
    """A transformers model of pictures (ViT, DINOv2, CLIP, Swin, ResNet) or of video (TimeSformer, VideoMAE, ViViT)."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, pixels: Tensor) -> Tensor:
        config = self.model.config
        if not hasattr(config, "num_frames"):
            hidden = self.model(pixel_values=pixels.flatten(0, 1), **self._options).last_hidden_state
            grid = as_grid(hidden, pixels.shape[-1], getattr(config, "patch_size", None))
            return torch.unflatten(grid, 0, pixels.shape[:2])
        hidden = self.model(pixel_values=pixels, **self._options).last_hidden_state
        tubelet = getattr(config, "tubelet_size", 1)
        depth, patch = (tubelet, config.patch_size) if isinstance(tubelet, int) else tubelet[:2]
        times, side = pixels.shape[1] // depth, pixels.shape[-1] // patch
        patches: Tensor = hidden[:, -times * side * side :]
        if config.model_type == "timesformer":  # its tokens run through time first
            return torch.unflatten(patches, 1, (side, side, times)).movedim(3, 1)
        return torch.unflatten(patches, 1, (times, side, side))


def as_grid(hidden: Tensor, size: int, patch: object) -> Tensor:
    """Lay a picture model's last hidden state out as pictures x rows x columns x channels."""
    if hidden.ndim == 4:
        return hidden.permute(0, 2, 3, 1)
    side = math.isqrt(hidden.shape[1])
    if isinstance(patch, int):
        side = min(side, size // patch)
    return torch.unflatten(hidden[:, -side * side :], 1, (side, side))  # class and register tokens come first
