"""The `import` and `media` sections."""

from typing import Literal

from langview.config.section import Presets, Section


class ImportSettings(Section):
    pass


class MediaSettings(Section):
    decoder: Literal["auto", "pyav", "decord"] = "auto"


PRESETS: Presets = {}
