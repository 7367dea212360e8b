"""The `study` section."""

from typing import Annotated

from pydantic import Field, field_validator

from langview.config.section import Section


class StudySettings(Section):
    compare: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """Each is `METHOD vs METHOD`. With none, the paper's two: the labels' best and worst view, and the selector
    and the best baseline."""
    pairs: int | None = Field(default=None, ge=1, le=10_000)
    """For each comparison. With none, the paper's 70, or as many as a comparison had when judges began on it."""
    seed: int = Field(default=0, ge=0)
    """Decides the pairs, their order and their sides. Another begins a new study beside the old one."""
    min_seconds: float = Field(default=2.0, ge=0.1, le=60)
    """A shorter clip is shown with what comes before and after it."""
    max_seconds: float = Field(default=10.0, ge=0.1, le=60)
    """Of a longer clip, the middle is shown."""
    size: int = Field(default=720, ge=32, le=2048)
    """The longer side of each video at most, in pixels."""

    @field_validator("compare", mode="before")
    @classmethod
    def _one_needs_no_list(cls, given: object) -> object:
        return (given,) if isinstance(given, str) else given
