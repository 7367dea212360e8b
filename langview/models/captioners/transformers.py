"""The `transformers` engine: any image-text-to-text model, on a CPU or a GPU, with nothing more to install."""

import functools
from collections.abc import Sequence

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.inference.stage import Answer, ReplicaResources, Request
from langview.io import pretrained
from langview.models.captioners.engines import Engine
from langview.models.captioners.loading import TransformersOptions, misfit
from langview.runtime.hardware import Hardware, cpu_has_bfloat16

_WORKING_BYTES = 3 << 29


class TransformersEngine(Engine):
    Options = TransformersOptions  # type: ignore[assignment]
    has_weights = True

    @classmethod
    def prepare(cls, captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
        if captioner.quantization or (captioner.gpus or 0) > 1:
            raise InputError(
                f"captioner {captioner.name}: quantization and several GPUs per replica need `engine: vllm`."
            )
        if captioner.url:
            raise InputError(f"captioner {captioner.name}: a `url` needs `engine: server`.")
        if captioner.precision != "auto":
            return captioner
        if _gpus(captioner, hardware):
            precision = "bfloat16" if hardware.gpus_have_bfloat16 else "float16"
        else:
            precision = "bfloat16" if cpu_has_bfloat16() else "float32"
        return captioner.model_copy(update={"precision": precision})

    @classmethod
    def resources(cls, captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources:
        gpus = _gpus(captioner, hardware)
        bytes_per_weight = 4 if captioner.precision == "float32" else 2
        weights = 0 if gpus else pretrained.count_weights(captioner.model, captioner.revision) * bytes_per_weight
        return ReplicaResources(
            gpus=gpus,
            cpus=captioner.cpus,
            memory_bytes=weights + _WORKING_BYTES,
            replicas=captioner.replicas,
            concurrency=2 if gpus else 1,  # one unit is prepared or written while the other has the GPU
            misfit=functools.partial(misfit, captioner, gpus),
        )

    def __init__(self, captioner: CaptionerSettings) -> None:
        from langview.models.captioners.transformers_model import TransformersCaptioner

        super().__init__(captioner)
        self._model = TransformersCaptioner(captioner)

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        return self._model.answer(requests)


def _gpus(captioner: CaptionerSettings, hardware: Hardware) -> float:
    return float(hardware.offers_gpus) if captioner.gpus is None else captioner.gpus
