"""The `steps` section."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from langview.config.section import Presets, Section, Shapes
from langview.config.sweep import Choice, Range

Matcher = Literal["hungarian", "soda", "softsoda"]

SOFT_WEIGHT = 1.0
_SEARCHED_BY_DEFAULT = {"matcher": ("hungarian", "soda", "softsoda")}


class StepsSettings(Section):
    window_seconds: Annotated[float, Shapes("features")] = Field(default=0.5, gt=0)
    """The encoder looks once at each window of each view."""
    max_windows: Annotated[int, Shapes("features")] = Field(default=200, ge=2, le=10_000)
    """A long take has this many windows, and longer ones."""
    features_per_second: Annotated[float | None, Shapes("prediction")] = Field(default=None, gt=0)
    """For feature files whose durations are not given. With none, the rate that the step model was trained on."""

    method: Annotated[Literal["auto", "equal", "change_points"], Shapes("prediction")] = "auto"
    """With no step model: `auto` takes equal parts, unless the features have plain change points."""
    min_seconds: Annotated[float, Shapes("prediction")] = Field(default=1.5, ge=0)
    """With no step model: the least distance between change points."""
    penalty: Annotated[float, Shapes("prediction")] = Field(default=0.04, gt=0, le=1)
    """With no step model: the share of the features' variance that one more change point must explain."""
    summaries: Annotated[bool, Shapes("prediction")] = True
    """With no step model: whether a captioner describes each step."""

    positions: int = Field(default=64, ge=8, le=2048)
    """Every video is resampled to this many feature vectors."""
    levels: int = Field(default=3, ge=1, le=8)
    """The resolutions at which the transformer sees those vectors."""
    width: int = Field(default=64, ge=8, le=4096, multiple_of=8)
    """Of the transformer."""
    heads: int = Field(default=4, ge=1)
    """Of its attention."""
    points: int = Field(default=4, ge=1, le=64)
    """That each head samples at each level."""
    layers: int = Field(default=2, ge=1, le=24)
    """Of the transformer's encoder, and as many of its decoder."""
    queries: int = Field(default=32, ge=1, le=2000)
    """At least the most steps of any video."""
    dropout: float = Field(default=0.1, ge=0, lt=1)
    max_overlap: float = Field(default=0.25, ge=0, le=1)
    """A query is passed over where its IoU with a more confident one is above this."""

    matcher: Matcher = "soda"
    """How true steps are paired with queries in training."""
    gamma: float = Field(default=0.01, ge=1e-4)
    """How soft SoftSODA's minimum is."""
    # At its default it is in no key, so a model that was stored without it stays current.
    soft_weight: float = Field(default=SOFT_WEIGHT, ge=0, exclude_if=lambda weight: weight == SOFT_WEIGHT)
    """Of SoftSODA's added loss."""
    augment: bool = True
    """Crop, stretch and splice the training videos."""
    epochs: int = Field(default=8, ge=1)
    min_epoch_steps: int = Field(default=50, ge=1)
    """An epoch goes over a small dataset again and again until it has this many updates."""
    batch_size: int = Field(default=8, ge=1)
    """Videos in one update, over all workers."""
    learning_rate: float = Field(default=2e-3, gt=0)
    schedule: Literal["cosine", "constant"] = "cosine"
    seed: int = Field(default=0, ge=0)

    space: Annotated[dict[str, tuple[Choice, ...] | Range | None], Shapes("sweep")] = Field(
        default_factory=dict, validate_default=True
    )
    """For `steps sweep`: keys of this section, each with its values. They join `matcher`; null takes a key out."""

    @field_validator("space", mode="before")
    @classmethod
    def _joins_the_default(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        return _SEARCHED_BY_DEFAULT | {
            str(key).removeprefix("steps."): (values,) if isinstance(values, int | float | str) else values
            for key, values in given.items()
        }

    @model_validator(mode="after")
    def _heads_share_the_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"a `width` of {self.width} cannot be shared among {self.heads} `heads`")
        return self


_POSTER_SIZE = {"positions": 200, "levels": 4, "width": 512, "heads": 8, "queries": 100, "epochs": 30}

PRESETS: Presets = {
    "gpu": {"steps": _POSTER_SIZE | {"learning_rate": 1e-4}},
    "paper": {
        "steps": _POSTER_SIZE
        | {
            "max_overlap": 1.0,
            "matcher": "softsoda",
            "augment": False,
            "min_epoch_steps": 1,
            "batch_size": 1,
            "learning_rate": 5e-5,
            "schedule": "constant",
        }
    },
}
