"""What all sections of the settings share."""

from typing import Any, Literal, TypeAlias, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

Presets: TypeAlias = dict[str, dict[str, Any]]
"""For each preset, the top-level keys that it changes from the defaults."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_letter_case(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        is_a_choice = any(get_origin(kind) is Literal for kind in (annotation, *get_args(annotation)))
        return value.lower() if is_a_choice and isinstance(value, str) else value
