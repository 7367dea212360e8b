"""Whether a captioner can run on a kind of GPU, told from its files' headers before any download."""

from langview.config.captioners import CaptionerSettings
from langview.io import pretrained
from langview.runtime.hardware import GIB, Gpu

_BYTES_PER_WEIGHT = {"float32": 4.0, "bfloat16": 2.0, "float16": 2.0}
_LEAST_BYTES_PER_QUANTIZED_WEIGHT = 0.5
_LEAST_WORKING_BYTES = GIB  # activations, and the keys and values of one prompt


def misfit(captioner: CaptionerSettings, cards: float, gpu: Gpu) -> str | None:
    """Say why a resolved captioner cannot run in the memory of so many such cards, or None if it may."""
    if captioner.precision == "bfloat16" and not gpu.has_bfloat16 and captioner.engine == "vllm":
        return f"it computes in bfloat16, which the GPU ({gpu}) lacks. Use --config gpu-small, or `precision: float16`"
    needed = _weight_bytes(captioner) + _LEAST_WORKING_BYTES
    room = cards * gpu.memory_bytes + float(captioner.engine_args.get("cpu_offload_gb", 0)) * GIB * max(1, cards)
    if needed <= room:
        return None
    return (
        f"{captioner.model} needs at least {needed / GIB:.1f} GiB, and it may use {room / GIB:.1f} GiB of the GPU "
        f"({gpu}). Use --config gpu-small, a larger card, or on vLLM more `gpus` for each replica"
    )


def _weight_bytes(captioner: CaptionerSettings) -> float:
    """Give a lower bound, so that no model that fits is refused."""
    count = pretrained.count_weights(captioner.model, captioner.revision)
    if captioner.quantization or "quantization_config" in pretrained.read_config(captioner.model, captioner.revision):
        return count * _LEAST_BYTES_PER_QUANTIZED_WEIGHT
    return count * _BYTES_PER_WEIGHT[captioner.precision]
