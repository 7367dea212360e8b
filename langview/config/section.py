"""What all sections of the settings share."""

from typing import Any, TypeAlias

from pydantic import BaseModel, ConfigDict

Presets: TypeAlias = dict[str, dict[str, Any]]
"""For each preset, the top-level keys that it changes from the defaults."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)
