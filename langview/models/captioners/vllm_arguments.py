"""From a captioner's settings to the arguments and the environment of vLLM's engine."""

import os
from pathlib import Path
from typing import Any

from langview.config.captioners import CaptionerSettings
from langview.models.captioners.loading import trusts_code
from langview.models.captioners.preprocessing import processor_kwargs
from langview.models.captioners.vllm import GPU_MEMORY_SHARE, gpus_of

_FIT_THE_MEMORY = -1
_ENVIRONMENT = {
    # A fork of a process with threads can deadlock.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    # We never sample. FlashInfer compiles its sampler as the engine starts, and dies of an nvcc that is too old.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    # This limit guards a server from its clients. It would refuse long clips, whose size is the user's own setting.
    "VLLM_MAX_MEDIA_PREPROCESSING_BYTES": "0",
}


def set_environment() -> None:
    """Set what vLLM takes from the environment alone, unless the user has. Its processes inherit it."""
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)


def engine_arguments(captioner: CaptionerSettings, model: Path, video: bool, processor: Any) -> dict[str, Any]:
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
        arguments["gpu_memory_utilization"] = GPU_MEMORY_SHARE * min(gpus, 1)
    if gpus > 1:  # the actor holds all of its GPUs, on one node
        arguments |= {"tensor_parallel_size": int(gpus), "distributed_executor_backend": "mp"}
    pictures = processor_kwargs(processor, video)
    if type(processor).__name__ == "InternVLProcessor":
        pictures.pop("size", None)  # vLLM passes the images' size itself, and fails where it gets two
    pictures |= captioner.engine_args.get("mm_processor_kwargs") or {}
    settled = {"mm_processor_kwargs": pictures, "trust_remote_code": trusts_code(captioner)}
    return arguments | captioner.engine_args | settled
