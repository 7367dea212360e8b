"""The whole of the settings, the presets, and which preset suits the hardware."""

import importlib.util
from typing import Any, Self

from pydantic import Field, model_validator

from langview import runtime
from langview.config import captioners, evaluate, finetune, label, steps, train
from langview.config.captioners import CaptionerSettings
from langview.config.evaluate import EvaluateSettings
from langview.config.finetune import FinetuneSettings
from langview.config.footage import ImportSettings, MediaSettings
from langview.config.label import LabelSettings
from langview.config.outputs import CutSettings, ReportSettings, ReviewSettings, StudySettings
from langview.config.section import Section
from langview.config.steps import StepsSettings
from langview.config.sweep import SweepSettings, TrackSettings
from langview.config.train import TrainSettings
from langview.errors import InputError
from langview.runtime import capacity
from langview.runtime.hardware import GIB, Gpu
from langview.runtime.progress import log

PRESET_NAMES = ("cpu", "fast", "gpu", "gpu-small", "paper")
_BASES = {"fast": "cpu", "gpu-small": "gpu"}
_PRESET_PARTS = [module.PRESETS for module in (captioners, evaluate, finetune, label, steps, train)]


class Settings(Section):
    preset: str
    captioners: tuple[CaptionerSettings, ...]
    import_: ImportSettings = Field(default_factory=ImportSettings, alias="import")
    media: MediaSettings = Field(default_factory=MediaSettings)
    finetune: FinetuneSettings = Field(default_factory=FinetuneSettings)
    label: LabelSettings = Field(default_factory=LabelSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    sweep: SweepSettings = Field(default_factory=SweepSettings)
    track: TrackSettings = Field(default_factory=TrackSettings)
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)
    cut: CutSettings = Field(default_factory=CutSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    review: ReviewSettings = Field(default_factory=ReviewSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    steps: StepsSettings = Field(default_factory=StepsSettings)

    @model_validator(mode="after")
    def _captioner_names_differ(self) -> Self:
        names = [captioner.name for captioner in self.captioners]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two captioners are named {name!r}")
        return self

    @property
    def wants_gpus(self) -> bool:
        """Whether to ask a cluster that has no GPU yet for one."""
        return self.preset not in ("cpu", "fast")

    def dump(self, *sections: str) -> dict[str, Any]:
        """Give the named sections, or all, as plain data that loads again."""
        whole = self.model_dump(mode="json", by_alias=True)
        return {key: whole[key] for key in ("preset", *sections)} if sections else whole


def preset_values(name: str) -> dict[str, Any]:
    """Give what a preset changes from the defaults. Where a module has no part for a variant, its base's holds."""
    parts = [part.get(name) or part.get(_BASES.get(name, name), {}) for part in _PRESET_PARTS]
    return {key: value for part in parts for key, value in part.items()} | {"preset": name}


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
