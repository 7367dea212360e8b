"""EgoVLPv2's video encoder, and reading its checkpoints without running them.

It is not transformers' TimeSformer: the spatial residual adds to the block's input, and the class token
takes part in both attentions. The layers have the checkpoint's names.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from langview.errors import InputError, describe

_HEAD_WIDTH = 64
_PREFIX = re.compile(r"^(module\.)?(video_model\.)?")


class _Attention(nn.Module):
    """Patches attend to the class token and along one axis. The class token attends to everything."""

    def __init__(self, width: int, *, over_time: bool) -> None:
        super().__init__()
        self.qkv = nn.Linear(width, 3 * width)
        self.proj = nn.Linear(width, width)
        self._heads = max(1, width // _HEAD_WIDTH)
        self._over_time = over_time

    def forward(self, tokens: Tensor, frames: int) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(-1, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        summary = functional.scaled_dot_product_attention(query[:, :, :1], key, value)
        queries = self._grouped(query, frames)
        keys, values = (
            torch.cat([whole[:, :, None, :1].expand(-1, -1, queries.shape[2], -1, -1), self._grouped(whole, frames)], 3)
            for whole in (key, value)
        )
        patches = functional.scaled_dot_product_attention(
            queries.flatten(1, 2), keys.flatten(1, 2), values.flatten(1, 2)
        )
        patches = patches.unflatten(1, queries.shape[1:3])
        patches = patches.transpose(2, 3) if self._over_time else patches
        mixed: Tensor = self.proj(torch.cat([summary, patches.flatten(2, 3)], 2).transpose(1, 2).flatten(2))
        return mixed

    def _grouped(self, tokens: Tensor, frames: int) -> Tensor:
        """Views x heads x groups x members x width, without the class token."""
        by_frame: Tensor = tokens[:, :, 1:].unflatten(2, (frames, -1))
        return by_frame.transpose(2, 3) if self._over_time else by_frame


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm1, self.norm2, self.norm3 = (nn.LayerNorm(width, eps=1e-5) for _ in range(3))
        self.timeattn = _Attention(width, over_time=True)
        self.attn = _Attention(width, over_time=False)
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})

    def forward(self, tokens: Tensor, frames: int) -> Tensor:
        timed = tokens + self.timeattn(self.norm3(tokens), frames)
        tokens = tokens + self.attn(self.norm1(timed), frames)
        return torch.add(tokens, self.mlp["fc2"](functional.gelu(self.mlp["fc1"](self.norm2(tokens)))))


class SpaceTimeTransformer(nn.Module):
    """From views x frames x RGB x height x width, to views x frames x rows x columns x width."""

    def __init__(self, frames: int, size: int, width: int = 768, depth: int = 12, patch: int = 16) -> None:
        super().__init__()
        self.sizes = {"frames": frames, "size": size, "width": width, "depth": depth, "patch": patch}
        self.recompute = False
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, patch, patch)})
        self.cls_token = nn.Parameter(0.02 * torch.randn(1, 1, width))
        self.pos_embed = nn.Parameter(0.02 * torch.randn(1, 1 + (size // patch) ** 2, width))
        self.temporal_embed = nn.Parameter(torch.zeros(1, frames, width))
        self.blocks = nn.ModuleList(_Block(width) for _ in range(depth))
        self.norm = nn.LayerNorm(width, eps=1e-5)

    def forward(self, pixels: Tensor) -> Tensor:
        views, frames = pixels.shape[:2]
        maps = self.patch_embed["proj"](pixels.flatten(0, 1))
        patches = maps.flatten(2).transpose(1, 2).unflatten(0, (views, frames))
        patches = patches + self.pos_embed[:, None, 1:] + self.temporal_embed[:, :, None]
        tokens = torch.cat([(self.cls_token + self.pos_embed[:, :1]).expand(views, -1, -1), patches.flatten(1, 2)], 1)
        for block in self.blocks:
            again = self.recompute and torch.is_grad_enabled()
            tokens = checkpoint(block, tokens, frames, use_reentrant=False) if again else block(tokens, frames)
        grid: Tensor = self.norm(tokens)[:, 1:].unflatten(1, (frames, *maps.shape[-2:]))
        return grid


def load(file: Path, frames: int, size: int) -> SpaceTimeTransformer:
    """Build the encoder from a checkpoint."""
    weights = _read(file)
    try:
        width, _, patch, _ = weights["patch_embed.proj.weight"].shape
        depth = 1 + max(int(name.split(".")[1]) for name in weights if name.startswith("blocks."))
        model = SpaceTimeTransformer(frames, size, width, depth, patch)
        # Picking by our own names leaves out the text tower and the `i2t` layers that fuse it in.
        wanted = {name: weights[name].float() for name in model.state_dict()}
        wanted["temporal_embed"] = functional.interpolate(wanted["temporal_embed"].mT, frames, mode="linear").mT
        wanted["pos_embed"] = _resized(wanted["pos_embed"], size // patch)
        model.load_state_dict(wanted)
    except KeyError as error:
        raise InputError(f"{file}: this is no EgoVLPv2 checkpoint: it lacks video_model.{error.args[0]}.") from error
    except (ValueError, RuntimeError) as error:
        raise InputError(f"{file}: the weights do not fit EgoVLPv2's encoder ({describe(error)[:200]}).") from error
    return model


def _resized(positions: Tensor, side: int) -> Tensor:
    before = round((positions.shape[1] - 1) ** 0.5)
    grid = functional.interpolate(positions[:, 1:].mT.unflatten(2, (before, before)), (side, side), mode="bicubic")
    return torch.cat([positions[:, :1], grid.flatten(2).mT], 1)


class _Inert:
    """Stands in for each class or function that a checkpoint names. The authors' hold their settings object."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


def _read(file: Path) -> dict[str, Tensor]:
    loaded: Any
    try:
        if file.suffix == ".safetensors":
            from safetensors.torch import load_file

            loaded = load_file(file)
        else:
            foreign = torch.serialization.get_unsafe_globals_in_checkpoint(file)
            with torch.serialization.safe_globals([(type("Inert", (_Inert,), {}), name) for name in foreign]):
                loaded = torch.load(file, map_location="cpu", weights_only=True, mmap=True)
    except Exception as error:
        raise InputError(
            f"{file}: this cannot be read as plain weights, and LangView runs no code from a checkpoint."
        ) from error
    weights = loaded.get("state_dict", loaded) if isinstance(loaded, Mapping) else None
    if not isinstance(weights, Mapping):
        raise InputError(f"{file}: this is no EgoVLPv2 checkpoint: it has no `state_dict`.")
    tensors = {str(name): value for name, value in weights.items() if isinstance(value, Tensor)}
    # The whole model has a `cls_token` and a `norm` of its own, beside those of its video encoder.
    of_video = {name: value for name, value in tensors.items() if "video_model." in name}
    return {_PREFIX.sub("", name): value for name, value in (of_video or tensors).items()}
