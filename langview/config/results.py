"""The `cut`, `report` and `evaluate` sections."""

from pydantic import Field

from langview.config.section import Presets, Section


class CutSettings(Section):
    min_shot_seconds: float = Field(2.0, ge=0)


class ReportSettings(Section):
    pass


class EvaluateSettings(Section):
    judge: str | None = None


PRESETS: Presets = {}
