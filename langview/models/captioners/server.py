"""The `server` engine: a captioner behind any OpenAI-compatible address."""

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.inference.stage import Model, ReplicaResources
from langview.runtime.hardware import Hardware

_REQUESTS_AT_ONCE = 8
_MAX_UNITS_AT_ONCE = 8


def prepare(captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
    if not captioner.url:
        raise InputError(f"captioner {captioner.name}: `engine: server` needs a `url`, like http://127.0.0.1:8000/v1")
    for key in ("adapter", "precision", "quantization", "gpus"):
        if getattr(captioner, key) not in (None, "auto", 0):
            raise InputError(f"captioner {captioner.name}: `{key}` is the server's to choose. Leave it out.")
    return captioner.model_copy(update={"concurrency": captioner.concurrency or _REQUESTS_AT_ONCE})


def needs(captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources:
    # One replica unless told otherwise, so that `concurrency` bounds the load whatever the cluster's size.
    units = min(captioner.concurrency or 1, _MAX_UNITS_AT_ONCE)
    return ReplicaResources(cpus=captioner.cpus or 0.5, replicas=captioner.replicas or 1, concurrency=units)


def load(captioner: CaptionerSettings) -> Model:
    from langview.models.captioners.server_model import ServerCaptioner

    return ServerCaptioner(captioner)
