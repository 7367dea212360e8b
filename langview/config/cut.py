"""The `cut` section."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from langview.config.section import Section


class CutSettings(Section):
    min_shot_seconds: float = Field(default=2.0, ge=0)
    """With 0, cuts are free, and each clip shows its best view."""
    max_shot_seconds: float | None = Field(default=None, gt=0)
    cost: float | None = Field(default=None, ge=0, le=1e6)
    """What a cut must gain, in standard deviations times seconds. By default a quarter of the minimum shot length."""
    pin: tuple[str, ...] = ()
    """Views that must be shown, each as `[TAKE/]VIEW[@START-END]`."""
    ban: tuple[str, ...] = ()
    """Views that must not be shown, each written as a pin is."""
    window_seconds: float = Field(default=2.0, ge=0.1)
    """The length of the sliding windows that a selector scores. Each overlaps the next by half."""

    width: int | None = Field(default=None, ge=16, le=8192, multiple_of=2)
    """With neither this nor `height`, that of the largest view of the most common shape."""
    height: int | None = Field(default=None, ge=16, le=8192, multiple_of=2)
    """With only one of this and `width`, the other keeps the shape."""
    fps: float | None = Field(default=None, ge=1, le=240)
    """With none, the most common rate, and in a tie the highest. One within 2% of a usual rate becomes that one."""
    crf: int = Field(default=18, ge=1, le=51)
    """The quality of H.264. Lower is better and larger."""
    sound: str | None = None
    """The view to take the sound from. With none, the separate recordings, or else the camera that ran longest."""
    review: bool = False
    """Show all views in a grid, with the chosen one marked."""

    @field_validator("pin", "ban", mode="before")
    @classmethod
    def _one_needs_no_list(cls, value: Any) -> Any:
        return () if value is None else (value,) if isinstance(value, str | int) else value

    @model_validator(mode="after")
    def _the_limits_leave_room(self) -> Self:
        if self.max_shot_seconds is not None and self.max_shot_seconds < self.min_shot_seconds:
            least, most = self.min_shot_seconds, self.max_shot_seconds
            raise ValueError(f"`max_shot_seconds` ({most:g}) is below `min_shot_seconds` ({least:g})")
        return self
