"""What a clip-view costs the presets' captioners in arithmetic, and so an estimate of their time on a GPU."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from langview.config.captioners import CaptionerSettings
from langview.runtime.hardware import Hardware

NARRATION_TOKENS = 100
"""Of all that is scored for one clip-view: seven narrations of about 14 tokens."""
_PROMPT_TOKENS = 20
_TOKENS_BETWEEN_PICTURES = 8

CARD_TFLOPS = {
    "B200": 2250,
    "H200 NVL": 835,
    "H200": 989,
    "H100 NVL": 835,
    "H100 PCIe": 756,
    "H100": 989,
    "L40S": 362,
    "A100": 312,
    "A10": 125,
    "L4": 121,
    "A10G": 70,
    "T4": 65,
}
"""The makers' peak rates for dense matrices of 16 bits. The first name that fits counts."""
SHARE_OF_PEAK = 0.35
"""Assumed, not measured: a card sustains 0.7 of its peak on matrices, and labeling uses half of that."""


@dataclass(frozen=True)
class Stack:
    """The layers of a transformer."""

    layers: int
    width: int
    inner: int
    heads: int
    key_heads: int
    head_width: int
    is_gated: bool = True

    @property
    def weights(self) -> int:
        attention = 2 * (self.heads + self.key_heads) * self.head_width
        return self.layers * self.width * (attention + (3 if self.is_gated else 2) * self.inner)

    def flops(self, tokens: float, attended: float) -> float:
        """`attended` is how many tokens each one looks at, on average."""
        return 2 * tokens * (self.weights + 2 * self.layers * self.heads * self.head_width * attended)


class Pictures(NamedTuple):
    """What the vision tower takes at once, `number` times over, and how many tokens each becomes."""

    number: int
    patches: int
    tokens: int


@dataclass(frozen=True)
class Architecture:
    family: Literal["qwen3-vl", "internvl", "llava-onevision"]
    text: Stack
    vision: Stack
    vocabulary: int = 151_936

    def pictures(self, captioner: CaptionerSettings) -> Pictures | None:
        """Frames that keep their shape are taken to be 16:9. None where the count depends on tiling."""
        frames, width = captioner.frames or 1, captioner.size or 1
        as_video = captioner.engine == "vllm" and frames > 1 if captioner.video is None else captioner.video
        if self.family == "internvl":
            return Pictures(frames, 32 * 32 + 1, 16 * 16)
        if self.family == "llava-onevision":
            return Pictures(frames, 27 * 27, 14 * 14) if as_video else None
        height = width * 9 / 16 if captioner.fit == "keep" else width
        tokens = max(1, round(width / 32)) * max(1, round(height / 32))
        return Pictures(math.ceil(frames / 2) if as_video else frames, 4 * tokens, tokens)

    def flops(self, captioner: CaptionerSettings) -> float | None:
        """Count the useful arithmetic of one clip-view, whose frames are read once. The connector is left out."""
        if (pictures := self.pictures(captioner)) is None:
            return None
        tokens = pictures.number * (pictures.tokens + _TOKENS_BETWEEN_PICTURES) + _PROMPT_TOKENS + NARRATION_TOKENS
        seeing = pictures.number * self.vision.flops(pictures.patches, pictures.patches)
        return seeing + self.text.flops(tokens, tokens / 2) + 2 * NARRATION_TOKENS * self.text.width * self.vocabulary


_QWEN3_8B, _QWEN3_2B = Stack(36, 4096, 12288, 32, 8, 128), Stack(28, 2048, 6144, 16, 8, 128)
_QWEN2_7B, _QWEN2_HALF_B = Stack(28, 3584, 18944, 28, 4, 128), Stack(24, 896, 4864, 14, 2, 64)
_VIT_LARGE = Stack(24, 1024, 4096, 16, 16, 64, is_gated=False)
_SIGLIP_26, _SIGLIP_27 = (Stack(layers, 1152, 4304, 16, 16, 72, is_gated=False) for layers in (26, 27))

ARCHITECTURES = {
    "Qwen/Qwen3-VL-8B-Instruct": Architecture("qwen3-vl", _QWEN3_8B, _SIGLIP_27),
    "OpenGVLab/InternVL3_5-8B-HF": Architecture("internvl", _QWEN3_8B, _VIT_LARGE),
    "llava-hf/llava-onevision-qwen2-7b-ov-hf": Architecture("llava-onevision", _QWEN2_7B, _SIGLIP_26, 152_128),
    "Qwen/Qwen3-VL-2B-Instruct": Architecture("qwen3-vl", _QWEN3_2B, _VIT_LARGE),
    "OpenGVLab/InternVL3_5-2B-HF": Architecture("internvl", _QWEN3_2B, _VIT_LARGE),
    "llava-hf/llava-onevision-qwen2-0.5b-ov-hf": Architecture("llava-onevision", _QWEN2_HALF_B, _SIGLIP_26, 152_000),
}


def gpu_seconds(captioner: CaptionerSettings, card: str) -> float | None:
    """Estimate one clip-view of a resolved captioner, on a card of that name. None where either is unknown."""
    architecture = ARCHITECTURES.get(captioner.model)
    flops = architecture.flops(captioner) if architecture else None
    peak = next((rate for name, rate in CARD_TFLOPS.items() if re.search(rf"\b{name}\b", card)), None)
    return flops / (SHARE_OF_PEAK * peak * 1e12) if flops and peak else None


def estimated_seconds(
    captioners: Sequence[CaptionerSettings], left: Mapping[str, int], hardware: Hardware
) -> float | None:
    """Estimate the clip-views that resolved captioners have `left`, on the GPUs that are up, all being the least."""
    busy = [captioner for captioner in captioners if left.get(captioner.name)]
    if not busy or not hardware.cards or not hardware.gpus:
        return None
    total = longest = 0.0
    for captioner in busy:
        each = gpu_seconds(captioner, hardware.cards[0].name)
        if each is None or captioner.engine == "server" or captioner.gpus == 0:
            return None
        seconds = each * left[captioner.name]
        total += seconds
        if captioner.replicas:
            longest = max(longest, seconds / (captioner.replicas * max(1, captioner.gpus or 1)))
    return max(total / hardware.gpus, longest)
