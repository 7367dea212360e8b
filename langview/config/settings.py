"""The whole of the settings, and the presets."""

from typing import Any, Self

from pydantic import Field, model_validator

from langview.config import captioners, evaluate, finetune, label, steps, train
from langview.config.captioners import CaptionerSettings
from langview.config.cut import CutSettings
from langview.config.evaluate import EvaluateSettings
from langview.config.finetune import FinetuneSettings
from langview.config.footage import ImportSettings, MediaSettings
from langview.config.label import LabelSettings
from langview.config.report import ReportSettings
from langview.config.section import Section
from langview.config.steps import StepsSettings
from langview.config.study import StudySettings
from langview.config.train import SweepSettings, TrainSettings

PRESET_NAMES = ("cpu", "gpu", "gpu-small", "paper")
_PRESET_PARTS = [module.PRESETS for module in (captioners, evaluate, finetune, label, steps, train)]


class Settings(Section):
    preset: str
    captioners: tuple[CaptionerSettings, ...] = Field(min_length=1)
    import_: ImportSettings = Field(default_factory=ImportSettings, alias="import")
    media: MediaSettings = Field(default_factory=MediaSettings)
    finetune: FinetuneSettings = Field(default_factory=FinetuneSettings)
    label: LabelSettings = Field(default_factory=LabelSettings)
    train: TrainSettings = Field(default_factory=TrainSettings)
    sweep: SweepSettings = Field(default_factory=SweepSettings)
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)
    cut: CutSettings = Field(default_factory=CutSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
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
        return self.preset != "cpu"

    def dump(self, *sections: str) -> dict[str, Any]:
        """Give the named sections, or all, as plain data that loads again."""
        whole = self.model_dump(mode="json", by_alias=True)
        return {key: whole[key] for key in ("preset", *sections)} if sections else whole


def preset_values(name: str) -> dict[str, Any]:
    """Give what a preset changes from the defaults. Where a module has no part for `gpu-small`, that of `gpu` holds."""
    parts = [part.get(name) or part.get(name.removesuffix("-small"), {}) for part in _PRESET_PARTS]
    return {key: value for part in parts for key, value in part.items()} | {"preset": name}
