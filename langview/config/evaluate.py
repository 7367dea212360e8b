"""The `evaluate` section."""

from langview.config.section import Presets, Section


class EvaluateSettings(Section):
    judge: str | None = None


PRESETS: Presets = {}
