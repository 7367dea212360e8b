"""The `captioners` list."""

from typing import Any, Literal

from pydantic import Field

from langview.config.section import Presets, Section
from langview.sampling import Fit


class CaptionerSettings(Section):
    name: str = Field(min_length=1)
    engine: str = "transformers"
    model: str = Field(min_length=1)
    """A name on the Hugging Face Hub, a folder (local or on S3), or the name that a server knows."""
    revision: str | None = None
    """With none, the workspace keeps to the revision that it first used."""
    adapter: str | None = None
    """The folder of a LoRA adapter."""
    precision: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    quantization: str | None = None
    url: str | None = None

    prompt: str | None = None
    """This and the next three take the value under `label` unless they are given."""
    frames: int | None = Field(None, ge=1, le=256)
    size: int | None = Field(None, ge=16, le=4096)
    fit: Fit | None = None
    max_caption_tokens: int = Field(40, ge=1)

    replicas: int | None = Field(None, ge=1)
    """With none, as many as the cluster holds."""
    gpus: float | None = Field(None, ge=0)
    """Per replica: a fraction shares a GPU, and a whole number above 1 means tensor parallelism."""
    cpus: float | None = Field(None, gt=0)
    engine_args: dict[str, Any] = Field(default_factory=dict)


PRESETS: Presets = {
    "cpu": {"captioners": [{"name": "smolvlm2", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}]},
    "gpu": {"captioners": [{"name": "smolvlm2", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}]},
    "paper": {"captioners": [{"name": "smolvlm2", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}]},
}
