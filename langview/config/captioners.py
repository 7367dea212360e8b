"""The `captioners` list."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, field_serializer, field_validator, model_validator

from langview.config.section import UNKEYED, PluginName, Presets, Section, holds_secret, shown_key
from langview.records import Fit

_OPENAI_KEY = "OPENAI_API_KEY"


class CaptionerSettings(Section):
    model_config = ConfigDict(hide_input_in_errors=True)

    name: Annotated[str, UNKEYED] = Field(min_length=1)
    """Names the captioner in tables and in `--set`."""
    engine: PluginName = "transformers"
    """What runs the model: `transformers`, `vllm`, `server` or a plug-in."""
    model: str = Field(min_length=1)
    """A name on the Hugging Face Hub, a folder of safetensors (local or on S3), or the name that a server knows."""
    revision: str | None = None
    """With none, the one that the workspace first used. For a server, any text: change it when the model changes."""
    adapter: str | None = None
    """The folder of a PEFT LoRA adapter."""
    precision: Literal["auto", "bfloat16", "float16", "float32"] = "auto"
    """`auto` is bfloat16, but float16 on a GPU without it, and float32 for `transformers` on a CPU without it."""
    quantization: str | None = None
    """One of vLLM's methods, such as `fp8`. A quantised checkpoint needs none."""

    prompt: str | None = None
    """With none, `label.prompt`."""
    frames: int | None = Field(default=None, ge=1, le=256)
    """With none, `label.frames`."""
    size: int | None = Field(default=None, ge=16, le=4096)
    """With none, `label.size`."""
    fit: Fit | None = None
    """With none, `label.fit`."""
    video: bool | None = None
    """Show the frames as one video, not as images. With none, `vllm` does where the model takes video."""
    max_caption_tokens: int = Field(default=40, ge=1)

    replicas: Annotated[int | None, UNKEYED] = Field(default=None, ge=1)
    """With none, as many as the cluster holds, or one for `server`."""
    gpus: Annotated[float | None, UNKEYED] = Field(default=None, ge=0)
    """Per replica: a fraction shares a GPU, and a whole number above 1 means tensor parallelism in `vllm`.

    With none, 1 for `vllm`, and for `transformers` 1 if there is one.
    """
    cpus: Annotated[float | None, UNKEYED] = Field(default=None, gt=0)
    """Per replica. With none, the engine decides."""
    concurrency: Annotated[int | None, UNKEYED] = Field(default=None, ge=1, le=4096)
    """What one replica has under way at once. With none, 64 clip-views in vLLM, or 8 requests to a server."""
    engine_args: dict[str, Any] = Field(default_factory=dict)
    """Arguments of `from_pretrained` or of vLLM's engine, or fields of a server's request. A secret is refused."""

    url: Annotated[str | None, UNKEYED] = None
    """For `server`: its address, such as `http://127.0.0.1:8000/v1`, with no password or query."""
    api_key_env: Annotated[str | None, UNKEYED] = None
    """For `server`: the variable that holds the key. With none, only OpenAI's own address gets OPENAI_API_KEY."""
    timeout_seconds: Annotated[float, UNKEYED] = Field(default=120, gt=0)
    """For `server`: of one request."""
    retries: Annotated[int, UNKEYED] = Field(default=6, ge=0, le=100)
    """For `server`: after a time-out, a lost connection, or status 408, 409, 425, 429 or 5xx."""

    @property
    def key_variable(self) -> str | None:
        """The environment variable whose value may be sent to `url`."""
        address = urlsplit(self.url or "")
        is_openai = (address.scheme, address.hostname, address.port or 443) == ("https", "api.openai.com", 443)
        return self.api_key_env or (_OPENAI_KEY if is_openai else None)

    @field_validator("api_key_env")
    @classmethod
    def _a_variable_may_have_its_dollar(cls, name: str | None) -> str | None:
        return name and name.removeprefix("$")

    @field_serializer("api_key_env")
    def _as_named(self, name: str | None) -> str | None:
        """The dollar tells the user's choice from a default in stored settings: see `without_implied_key`."""
        return f"${name}" if name == _OPENAI_KEY else name

    @model_validator(mode="after")
    def _gpus_can_be_placed(self) -> Self:
        if self.gpus is not None and self.gpus > 1 and self.gpus % 1:
            raise ValueError(f"`gpus` is {self.gpus:g}, but above 1 it must be a whole number")
        return self

    # Not field validators: the message for a bad field quotes its value.
    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        advice = "Settings are stored, so put the key in the environment variable that `api_key_env` names"
        if self.api_key_env is not None and not re.fullmatch(r"[A-Z_][A-Z0-9_]*", self.api_key_env):
            raise ValueError("`api_key_env` takes the name of a variable, such as OPENAI_API_KEY, and not the key")
        if self.url is not None and re.search(r"[@?#]", self.url):
            raise ValueError(f"`url` may hold no user, password or query. {advice}")
        if self.url is not None and not _is_web_address(self.url):
            raise ValueError("`url` must be an address such as http://127.0.0.1:8000/v1")
        for name, value in self.engine_args.items():
            if holds_secret({name: value}):
                raise ValueError(
                    f"`engine_args.{shown_key(name)}` seems to hold a secret. Settings are stored, so put it in the "
                    "environment: in HF_TOKEN for the Hub, or for a server in the variable that `api_key_env` names"
                )
        return self


def without_implied_key(stored: dict[str, Any]) -> dict[str, Any]:
    """Make a stage's stored settings safe to use again.

    Earlier workspaces have OPENAI_API_KEY whether or not the user named it, and may have secrets in `engine_args`.
    """

    def safe(captioner: dict[str, Any]) -> dict[str, Any]:
        arguments = captioner.get("engine_args", {})
        changes: dict[str, Any] = {"api_key_env": None} if captioner.get("api_key_env") == _OPENAI_KEY else {}
        if holds_secret(arguments):
            changes["engine_args"] = {name: item for name, item in arguments.items() if not holds_secret({name: item})}
        return captioner | changes

    return stored | {"captioners": list(map(safe, stored["captioners"]))} if stored.get("captioners") else stored


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in url
    except ValueError:
        return False


# Three families, so that their mistakes differ. Each takes video natively and brings no code of its own.
_ON_GPUS = [
    {"name": "qwen3-vl", "engine": "vllm", "model": "Qwen/Qwen3-VL-8B-Instruct"},
    {"name": "internvl", "engine": "vllm", "model": "OpenGVLab/InternVL3_5-8B-HF"},
    {"name": "llava-onevision", "engine": "vllm", "model": "llava-hf/llava-onevision-qwen2-7b-ov-hf"},
]
# The same families, for a card of 16 GB. A T4 has no bfloat16, and a cluster's card may be unknown until it starts.
FOR_SMALL_GPUS = {"precision": "float16"}
_ON_SMALL_GPUS = [
    {"name": "qwen3-vl-2b", "engine": "vllm", "model": "Qwen/Qwen3-VL-2B-Instruct"},
    {"name": "internvl-2b", "engine": "vllm", "model": "OpenGVLab/InternVL3_5-2B-HF"},
    {"name": "llava-onevision-0.5b", "engine": "vllm", "model": "llava-hf/llava-onevision-qwen2-0.5b-ov-hf"},
]

PRESETS: Presets = {
    "cpu": {"captioners": [{"name": "smolvlm2", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"}]},
    "fast": {"captioners": []},
    "gpu": {"captioners": _ON_GPUS},
    "gpu-small": {"captioners": [captioner | FOR_SMALL_GPUS for captioner in _ON_SMALL_GPUS]},
    "paper": {"captioners": _ON_GPUS},  # vLLM runs none of the paper's own three
}
