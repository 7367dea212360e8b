"""Attention for a vision tower in bfloat16 on a CPU, one head at a time.

Without AMX, torch's fused kernel leaves the processor's bfloat16 units unused. Plain matrix
products use them, and one head's weights fit in the cache.
"""

from typing import Any

import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask

from langview.runtime.hardware import cpu_flags

_NAME = "langview_by_head"


def speed_up_vision_tower(model: Any) -> None:
    """Switch a model on the CPU to this attention, where that is faster."""
    flags = cpu_flags()
    vision = getattr(model.config, "vision_config", None)
    uses_sdpa = getattr(vision, "_attn_implementation", None) == "sdpa"
    if uses_sdpa and model.dtype == torch.bfloat16 and "avx512_bf16" in flags and "amx_bf16" not in flags:
        AttentionInterface.register(_NAME, attend_by_head)
        AttentionMaskInterface.register(_NAME, sdpa_mask)
        model.set_attn_implementation({"vision_config": _NAME})


def attend_by_head(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """Take batch x heads x tokens x width, and give batch x tokens x heads x width."""
    causal = options.get("is_causal") or getattr(module, "is_causal", True)
    if attention_mask is not None or causal or query.shape != key.shape or torch.is_grad_enabled():
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    batch, heads, tokens, width = query.shape
    query = query * (options.get("scaling") or width**-0.5)
    attended = value.new_empty(batch, tokens, heads, value.shape[-1])
    for item in range(batch):
        for head in range(heads):
            attended[item, :, head] = (query[item, head] @ key[item, head].T).softmax(-1) @ value[item, head]
    return attended, None
