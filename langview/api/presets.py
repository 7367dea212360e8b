"""Choosing the preset that suits the hardware."""

import importlib.util

from langview import runtime
from langview.errors import InputError
from langview.runtime import capacity
from langview.runtime.hardware import GIB, Gpu
from langview.runtime.progress import log

# Cards report less than they are sold as: an L4 of 24 GB has 22.5 GiB.
_LEAST_BYTES = {"gpu": 22 * GIB, "gpu-small": 11 * GIB}
_LEAST_CAPABILITY = (7, 5)  # vLLM's wheels bring CUDA 13, which has dropped older cards


def preset_for_hardware() -> str:
    """Choose by the least GPU. A cluster that starts nodes on demand is asked for one, and never gets `cpu` unasked."""
    hardware = runtime.current_hardware()
    if hardware.autoscales and not hardware.gpus:
        hardware = capacity.wait_for("to choose the preset by (--config cpu needs none)", capacity.Bundle(gpus=1))
    elif not hardware.gpus:
        return _announced("cpu", "there is no GPU")
    # A cluster's head need not have vLLM for its GPU workers to.
    if not hardware.can_grow and importlib.util.find_spec("vllm") is None:
        return _announced("cpu", "there is a GPU, but the gpu preset needs the `vllm` extra")
    fitting = {_preset_for(gpu): gpu for gpu in hardware.cards}
    if None in fitting:
        cause = f"the GPU ({fitting[None]}) is too small or too old for the presets that use vLLM"
        if hardware.can_grow:
            raise InputError(f"{cause}. Use cards such as the L4 or L40S, or name a --config.")
        return _announced("cpu", cause)
    preset = "gpu-small" if "gpu-small" in fitting else "gpu"
    return _announced(preset, f"the GPU: {fitting[preset]}" if fitting else "there is a GPU")


def _preset_for(gpu: Gpu) -> str | None:
    if gpu.has_bfloat16 and gpu.memory_bytes >= _LEAST_BYTES["gpu"]:
        return "gpu"
    return (
        "gpu-small" if gpu.capability >= _LEAST_CAPABILITY and gpu.memory_bytes >= _LEAST_BYTES["gpu-small"] else None
    )


def _announced(preset: str, cause: str) -> str:
    log.info("Preset: %s (%s).", preset, cause)
    return preset
