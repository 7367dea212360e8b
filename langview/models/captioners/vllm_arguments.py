"""What vLLM is started with: its environment, its arguments, and an adapter that it applies or that is merged in."""

import os
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.io import pretrained
from langview.keys import digest
from langview.models.captioners.chat import processor_kwargs
from langview.models.captioners.loading import (
    load_processor,
    load_weights,
    merge_adapter,
    one_at_a_time,
    trusts_code,
)
from langview.runtime.hardware import GIB, Gpu

# Below vLLM's own share, because its profile leaves out the logits of a whole prompt, which likelihoods need.
GPU_MEMORY_SHARE = 0.85
# For the pixels of the clip-views under way. vLLM keeps such a cache in our process, and one in its engine's.
PIXEL_CACHE_GIB = 1
_LEAST_BYTES_FOR_LARGE_STEPS = 38 * GIB
_FIT_THE_MEMORY = -1
_ENVIRONMENT = {
    # A fork of a process with threads can deadlock.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    # We never sample. FlashInfer compiles its sampler as the engine starts, and dies of an nvcc that is too old.
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    # This limit guards a server from its clients. It would refuse long clips, whose size is the user's own setting.
    "VLLM_MAX_MEDIA_PREPROCESSING_BYTES": "0",
}
_RANKS_OFFERED = (8, 16, 32, 64, 128, 256, 320, 512)
# vLLM silently leaves out what lies before the language model, and gives no likelihoods through `lm_head`.
_NOT_A_LANGUAGE_LAYER = re.compile("lm_head|embed_tokens|vision|visual|connector|projector")


def gpus_of(captioner: CaptionerSettings) -> float:
    """Only a build of vLLM for CPUs runs without a GPU, so that must be asked for."""
    return 1 if captioner.gpus is None else captioner.gpus


def takes_large_steps(captioner: CaptionerSettings, gpu: Gpu | None) -> bool:
    """Say whether to take the batch limits of vLLM's offline class, which are 4 to 8 times its fallback's.

    Their activations come out of the room for keys and values, of which an 8B model on 24 GB has hardly any.
    """
    gpus = gpus_of(captioner)
    return not gpus or (gpu is not None and gpus * gpu.memory_bytes >= _LEAST_BYTES_FOR_LARGE_STEPS)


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
        "mm_processor_cache_gb": PIXEL_CACHE_GIB,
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


@dataclass(frozen=True)
class Adapter:
    folder: Path
    engine_arguments: dict[str, Any] | None
    """None where it must be merged."""


def read_adapter(name: str) -> Adapter:
    file = pretrained.fetch(name) / "adapter_model.safetensors"
    try:
        with safe_open(file, "numpy") as weights:
            keys = weights.keys()
            rank = max((min(weights.get_slice(key).get_shape()) for key in keys), default=0)
    except (OSError, SafetensorError) as error:  # vLLM and peft would fall back on a pickle
        raise InputError(f"{name}: there is no readable {file.name}.") from error
    layers = {re.sub(r"\.lora_[AB]\.weight$", "", key) for key in keys}
    is_plain_lora = layers.isdisjoint(keys) and 0 < rank <= _RANKS_OFFERED[-1]
    if not is_plain_lora or any(map(_NOT_A_LANGUAGE_LAYER.search, layers)):
        return Adapter(file.parent, None)
    arguments = {
        "enable_lora": True,
        "max_lora_rank": next(offered for offered in _RANKS_OFFERED if offered >= rank),
        # Left to itself vLLM makes room on `lm_head` too, which breaks likelihoods even where it is unused.
        "lora_target_modules": sorted({layer.rpartition(".")[2] for layer in layers}),
    }
    return Adapter(file.parent, arguments)


def merged_model(captioner: CaptionerSettings, model: Path, adapter: Adapter) -> Path:
    """Give a folder with the adapter merged in. It is made once on each node."""
    weights = pretrained.identify(captioner.model, captioner.revision), pretrained.identify(str(adapter.folder))
    target = pretrained.cache_folder() / "merged" / digest(*weights, captioner.precision)
    with one_at_a_time(target.name):
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
                base = load_weights(captioner, model)
                whole = Path(scratch) / "model"
                merge_adapter(base, str(adapter.folder)).save_pretrained(whole)
                load_processor(captioner, model).save_pretrained(whole)
                if not target.exists():  # another node may share this cache
                    whole.rename(target)
    return target
