"""From a captioner's settings to the arguments of vLLM's engine."""

import re
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from langview.captioners.vllm import gpus_of
from langview.config.captioners import CaptionerSettings
from langview.errors import InputError

# Below vLLM's own share, because its profile leaves out the logits of a whole prompt, which likelihoods need.
_GPU_MEMORY_SHARE = 0.85
_LORA_RANKS = (8, 16, 32, 64, 128, 256, 320, 512)
_NOT_A_LANGUAGE_LAYER = re.compile("lm_head|embed_tokens|vision|visual|connector|projector")
_FIT_THE_MEMORY = -1


def engine_arguments(
    captioner: CaptionerSettings, model: Path, adapter: Path | None, video: bool, image_processor: Any
) -> dict[str, Any]:
    """Give our choices, with the user's `engine_args` laid over them."""
    gpus = gpus_of(captioner)
    # vLLM sets memory aside for the largest input that it is told to expect.
    shape = {"width": captioner.size, "height": captioner.size}
    videos, images = {"count": 1, "num_frames": captioner.frames, **shape}, {"count": captioner.frames, **shape}
    arguments: dict[str, Any] = {
        "model": str(model),
        "dtype": captioner.precision,
        "quantization": captioner.quantization,
        "load_format": "safetensors",
        "max_model_len": _FIT_THE_MEMORY,
        "limit_mm_per_prompt": {"image": 0 if video else images, "video": videos if video else 0, "audio": 0},
        # No frames come twice, and a refused prompt can put the two halves of this cache out of step.
        "mm_processor_cache_gb": 0,
        "disable_log_stats": True,
    }
    if gpus:
        arguments["gpu_memory_utilization"] = _GPU_MEMORY_SHARE * min(gpus, 1)
    if gpus > 1:  # the actor holds all of its GPUs, on one node
        arguments |= {"tensor_parallel_size": int(gpus), "distributed_executor_backend": "mp"}
    if adapter:
        arguments |= _lora_arguments(adapter, captioner)
    pictures = {} if video else _one_tile_per_frame(image_processor)
    pictures |= captioner.engine_args.get("mm_processor_kwargs") or {}
    return arguments | captioner.engine_args | {"mm_processor_kwargs": pictures}


def _one_tile_per_frame(image_processor: Any) -> dict[str, Any]:
    switches = [name for name in ("do_image_splitting", "crop_to_patches") if getattr(image_processor, name, False)]
    tile = getattr(image_processor, "max_image_size", None)
    return dict.fromkeys(switches, False) | ({"size": dict(tile)} if tile else {})


def _lora_arguments(adapter: Path, captioner: CaptionerSettings) -> dict[str, Any]:
    """Make room for this adapter and no other. Room for one on `lm_head` breaks likelihoods, even unused."""
    file = adapter / "adapter_model.safetensors"
    try:
        with safe_open(file, "numpy") as weights:
            names = weights.keys()
            ranks = {
                name.partition(".lora_")[0]: min(weights.get_slice(name).get_shape())
                for name in names
                if ".lora_" in name
            }
    except (OSError, SafetensorError) as error:  # vLLM would fall back on a pickle
        raise InputError(f"{captioner.adapter}: there is no readable {file.name}.") from error
    rank = max(ranks.values(), default=0)
    if not 0 < rank <= _LORA_RANKS[-1]:
        raise InputError(f"{captioner.adapter}: vLLM takes LoRA adapters of rank 1 to {_LORA_RANKS[-1]}.")
    # vLLM would silently leave out what lies before the language model.
    if outside := next(filter(_NOT_A_LANGUAGE_LAYER.search, ranks), None):
        raise InputError(
            f"{captioner.adapter}: it adapts {outside}, and vLLM is given only adapters of the language model's "
            "layers. Merge it into the model, or use `engine: transformers`."
        )
    return {
        "enable_lora": True,
        "max_lora_rank": next(offered for offered in _LORA_RANKS if offered >= rank),
        "lora_target_modules": sorted({layer.rpartition(".")[2] for layer in ranks}),
    }
