"""The `report` section."""

from typing import Literal

from pydantic import Field

from langview.config.section import Section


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
