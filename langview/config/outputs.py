"""The sections for what people watch: `cut`, `report`, `review` and `study`."""

from typing import Annotated, Any, Literal, Self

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


class ReportSettings(Section):
    clips: int = Field(default=200, ge=0)
    """The most clips to show. The summary counts them all."""
    order: Literal["take", "least_confident", "most_confident"] = "take"
    """`take` shows a uniform random sample. The others show those labels of the whole run."""
    timelines: int = Field(default=200, ge=0)
    """The most takes to draw a timeline of. Those of the shown clips come first."""
    attention: bool = True
    """Whether to load the selector, for its attention maps and the t-SNE of its features."""
    seed: int = Field(default=0, ge=0)
    """Decides the samples."""
    picture_size: int = Field(default=384, ge=32, le=2048)
    """The longer side of each picture, in pixels."""


class ReviewSettings(Section):
    min_seconds: float = Field(default=1.5, ge=0.1, le=60)
    """A shorter clip is shown with what comes before and after it."""
    size: int = Field(default=640, ge=32, le=2048)
    """The longer side of each view at most, in pixels. All together have at most the pixels of four such squares."""


class StudySettings(Section):
    compare: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    """Each is `METHOD vs METHOD`. With none, the paper's two: the labels' best and worst view, and the selector
    and the best baseline."""
    pairs: int | None = Field(default=None, ge=1, le=10_000)
    """For each comparison. With none, the paper's 70, or as many as a comparison had when judges began on it."""
    seed: int | None = Field(default=None, ge=0)
    """Decides the pairs, their order and their sides. Another begins a new study beside the old one. With none, that
    of the run's latest study, and at first 0."""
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
