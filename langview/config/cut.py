"""The `cut` section."""

from pydantic import Field

from langview.config.section import Section


class CutSettings(Section):
    min_shot_seconds: float = Field(default=2.0, ge=0)
    cost: float | None = Field(default=None, ge=0)
    """What a cut must gain, in standard deviations times seconds. By default a quarter of the minimum shot length."""
    window_seconds: float = Field(default=2.0, ge=0.1)
    """The length of the sliding windows that a selector scores. Each overlaps the next by half."""

    width: int | None = Field(default=None, ge=16, le=8192, multiple_of=2)
    height: int | None = Field(default=None, ge=16, le=8192, multiple_of=2)
    fps: float | None = Field(default=None, ge=1, le=240)
    crf: int = Field(default=18, ge=1, le=51)
    """The quality of H.264. Lower is better and larger."""
    sound: str | None = None
    """The view to take the sound from."""
