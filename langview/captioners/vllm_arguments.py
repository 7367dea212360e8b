"""From a captioner's settings to the arguments of vLLM's engine."""

from pathlib import Path
from typing import Any

from langview.captioners.vllm import gpus_of
from langview.config.captioners import CaptionerSettings

# Below vLLM's own share, because its profile leaves out the logits of a whole prompt, which likelihoods need.
_GPU_MEMORY_SHARE = 0.85
_FIT_THE_MEMORY = -1


def engine_arguments(captioner: CaptionerSettings, model: Path, video: bool, image_processor: Any) -> dict[str, Any]:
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
    pictures = {} if video else _one_tile_per_frame(image_processor)
    pictures |= captioner.engine_args.get("mm_processor_kwargs") or {}
    return arguments | captioner.engine_args | {"mm_processor_kwargs": pictures}


def _one_tile_per_frame(image_processor: Any) -> dict[str, Any]:
    switches = [name for name in ("do_image_splitting", "crop_to_patches") if getattr(image_processor, name, False)]
    tile = getattr(image_processor, "max_image_size", None)
    return dict.fromkeys(switches, False) | ({"size": dict(tile)} if tile else {})
