"""The `vllm` engine: each replica owns a vLLM engine, which the requests of several units keep full."""

import functools
import importlib.util
import math
from collections.abc import Sequence

from langview.config.captioners import CaptionerSettings
from langview.config.section import Section
from langview.errors import InputError
from langview.inference.stage import Answer, ReplicaResources, Request
from langview.models.captioners.engines import Engine
from langview.models.captioners.loading import misfit
from langview.models.captioners.vllm_arguments import GPU_MEMORY_SHARE, PIXEL_CACHE_GIB, gpus_of
from langview.runtime.hardware import GIB, Hardware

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


class VllmEngine(Engine):
    class Options(Section, extra="allow"):
        """Arguments for vLLM's engine."""

    has_weights = True

    @classmethod
    def prepare(cls, captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
        if captioner.url:
            raise InputError(f"captioner {captioner.name}: a `url` needs `engine: server`.")
        for argument in sorted(_SET_ELSEWHERE.keys() & captioner.engine_args.keys()):
            raise InputError(
                f"captioner {captioner.name}: set `{_SET_ELSEWHERE[argument]}`, not `engine_args.{argument}`."
            )
        if captioner.video and captioner.frames == 1:
            raise InputError(f"captioner {captioner.name}: `video: true` needs at least 2 frames.")
        if captioner.precision != "auto":
            return captioner
        return captioner.model_copy(update={"precision": "bfloat16" if hardware.gpus_have_bfloat16 else "float16"})

    @classmethod
    def resources(cls, captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources:
        gpus = gpus_of(captioner)
        processes = max(1, math.ceil(gpus))
        share = captioner.engine_args.get("gpu_memory_utilization", GPU_MEMORY_SHARE * min(gpus, 1))
        return ReplicaResources(
            gpus=gpus,
            # One thread prepares pictures, and each GPU has a process that drives it.
            cpus=captioner.cpus or (1 + processes if gpus else None),
            memory_bytes=_HOST_BYTES_PER_PROCESS * processes + 2 * PIXEL_CACHE_GIB * GIB,
            replicas=captioner.replicas,
            concurrency=_UNITS_AT_ONCE,
            isolated=True,  # also on a CPU it spawns processes, which would run a user's script again
            misfit=functools.partial(misfit, captioner, share * max(1, gpus)),
        )

    def __init__(self, captioner: CaptionerSettings) -> None:
        # Not in `prepare`: the driver needs no vLLM, and neither does a run whose outputs are all there.
        if importlib.util.find_spec("vllm") is None:
            raise InputError(
                "vLLM is missing on the node that runs it. In LangView's checkout, run: pip install '.[vllm]'"
            )
        from langview.models.captioners.vllm_model import VllmCaptioner

        super().__init__(captioner)
        self._model = VllmCaptioner(captioner)

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        return self._model.answer(requests)

    def close(self) -> None:
        self._model.close()
