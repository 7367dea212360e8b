"""The `vllm` engine: each replica owns a vLLM engine, which the requests of several units keep full."""

import functools
import importlib.util
import math

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.inference.stage import Model, ReplicaResources
from langview.models.captioners.gpu_fit import misfit
from langview.runtime.hardware import Hardware

# Below vLLM's own share, because its profile leaves out the logits of a whole prompt, which likelihoods need.
GPU_MEMORY_SHARE = 0.85
_UNITS_AT_ONCE = 8
_HOST_BYTES_PER_PROCESS = 4 << 30
# vLLM's arguments that must come from our own settings, because the placement or the key depends on them.
_SET_ELSEWHERE = {
    "model": "model",
    "revision": "revision",
    "dtype": "precision",
    "quantization": "quantization",
    "tensor_parallel_size": "gpus",
    "pipeline_parallel_size": "gpus",
    "distributed_executor_backend": "gpus",
    "data_parallel_size": "replicas",
}


def prepare(captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
    if captioner.url:
        raise InputError(f"captioner {captioner.name}: a `url` needs `engine: server`.")
    for argument in sorted(_SET_ELSEWHERE.keys() & captioner.engine_args.keys()):
        raise InputError(f"captioner {captioner.name}: set `{_SET_ELSEWHERE[argument]}`, not `engine_args.{argument}`.")
    if captioner.video and captioner.frames == 1:
        raise InputError(f"captioner {captioner.name}: `video: true` needs at least 2 frames.")
    if captioner.precision != "auto":
        return captioner
    return captioner.model_copy(update={"precision": "bfloat16" if hardware.gpus_have_bfloat16 else "float16"})


def needs(captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources:
    gpus = gpus_of(captioner)
    processes = max(1, math.ceil(gpus))
    share = captioner.engine_args.get("gpu_memory_utilization", GPU_MEMORY_SHARE * min(gpus, 1))
    return ReplicaResources(
        gpus=gpus,
        # One thread prepares pictures, and each GPU has a process that drives it.
        cpus=captioner.cpus or (1 + processes if gpus else None),
        memory_bytes=_HOST_BYTES_PER_PROCESS * processes,
        replicas=captioner.replicas,
        concurrency=_UNITS_AT_ONCE,
        misfit=functools.partial(misfit, captioner, share * max(1, gpus)),
    )


def load(captioner: CaptionerSettings) -> Model:
    # Not in `prepare`: the driver needs no vLLM, and neither does a run whose outputs are all there.
    if importlib.util.find_spec("vllm") is None:
        raise InputError("vLLM is missing on the node that runs it. In LangView's checkout, run: pip install '.[vllm]'")
    from langview.models.captioners.vllm_model import VllmCaptioner

    return VllmCaptioner(captioner)


def gpus_of(captioner: CaptionerSettings) -> float:
    """Only a build of vLLM for CPUs runs without a GPU, so that must be asked for."""
    return 1 if captioner.gpus is None else captioner.gpus
