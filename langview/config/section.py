"""What all sections of the settings share, and the marks that say which results a setting shapes."""

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator

Presets: TypeAlias = dict[str, dict[str, Any]]
"""For each preset, the top-level keys that it changes from the defaults."""


@dataclass(frozen=True)
class Shapes:
    """Marks a setting that shapes one result alone, as in `Annotated[int, Shapes("contrast")]`.

    A setting with no mark shapes all that its section makes, so a forgotten mark costs time and is never wrong.
    """

    result: str | None


UNKEYED = Shapes(None)
"""Marks a setting that outdates nothing, such as one that says where or how fast to work."""


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _choices_in_any_letter_case(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[info.field_name or ""].annotation
        is_a_choice = any(get_origin(kind) is Literal for kind in (annotation, *get_args(annotation)))
        return value.lower() if is_a_choice and isinstance(value, str) else value

    def recipe(self, result: str | None = None, *, exclude_defaults: bool = False) -> dict[str, Any]:
        """Give the values from which a key is made: those of the unmarked settings, and of those marked `result`."""
        left_out = set(self.outside_recipe()) - set(self.marked(result) if result else ())
        return self.model_dump(mode="json", exclude=left_out, exclude_defaults=exclude_defaults)

    @classmethod
    def marked(cls, result: str) -> tuple[str, ...]:
        """Name the settings that are marked as shaping `result`."""
        return tuple(name for name, field in cls.model_fields.items() if Shapes(result) in field.metadata)

    @classmethod
    def outside_recipe(cls) -> tuple[str, ...]:
        """Name the settings that do not shape the section's own result."""
        fields = cls.model_fields.items()
        return tuple(name for name, field in fields if any(isinstance(mark, Shapes) for mark in field.metadata))
