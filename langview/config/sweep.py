"""The `sweep` and `track` sections, and the ways to write a search space."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from langview.config.section import UNKEYED, Section, Shapes


class Range(Section):
    """Every number from `low` to `high`. Only Optuna can search it."""

    low: float
    high: float
    log: bool = False

    @model_validator(mode="after")
    def _is_not_empty(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("`low` must be below `high`, and above 0 with `log`")
        return self


Choice = bool | int | float | str | None
_SEARCHED_BY_DEFAULT = {"pose_bin_degrees": (15, 30, 45, 60, 90), "pose_weight": (0, 0.1, 0.5, 1)}


class SweepSettings(Section):
    space: Annotated[dict[str, tuple[Choice, ...] | Range | None], Shapes("selector")] = Field(
        default_factory=dict, validate_default=True
    )
    """Keys of `train`, each with its values. They join the default two; null takes a key out."""
    search: Literal["grid", "optuna"] = "grid"
    """`optuna` is TPE, after five random trials."""
    trials: Annotated[int | None, UNKEYED] = Field(default=None, ge=1)
    """How many settings to try, each with every seed. With none, the whole grid, or 16 for Optuna."""
    seeds: Annotated[tuple[Annotated[int, Field(ge=0)], ...] | None, UNKEYED] = Field(default=None, min_length=1)
    """Each setting is trained with each of these, and ranked by its mean. With none, once, with the model's `seed`."""
    metric: Annotated[Literal["accuracy", "probability", "score"], Shapes("selector")] = "accuracy"
    """The measure on the validation clips that ranks the trials."""
    grace_epochs: int | None = Field(default=4, ge=1)
    """With one seed, the worse half of the trials stops after this many epochs, after twice as many, and so on."""
    concurrent: Annotated[int | None, UNKEYED] = Field(default=None, ge=1)
    """With none, as many trials at once as the cluster holds."""
    trials_per_gpu: Annotated[int | None, UNKEYED] = Field(default=None, ge=1, le=64)
    """The most trials of one worker that share a GPU. With none, 4, or 1 where the encoder learns."""
    seed: int = Field(default=0, ge=0)
    """Optuna's."""

    @field_validator("seeds", mode="before")
    @classmethod
    def _are_listed(cls, given: object) -> object:
        if isinstance(given, int):
            raise ValueError("list the seeds, such as [0, 1, 2]")
        return _listed(given)

    @field_validator("space", mode="before")
    @classmethod
    def _joins_the_default(cls, given: object) -> object:
        return _SEARCHED_BY_DEFAULT | _by_dotted_key(given) if isinstance(given, Mapping) else given


class TrackSettings(Section):
    to: tuple[Literal["wandb", "mlflow", "tensorboard"], ...] = ()
    """Where a training's settings and measures are sent. A run does not remember it."""
    project: str = Field(default="langview", min_length=1)
    """W&B's project, and MLflow's experiment."""

    @field_validator("to", mode="before")
    @classmethod
    def _in_any_letter_case(cls, given: object) -> object:
        names = _listed(given or ())
        return [str(name).lower() for name in names] if isinstance(names, list | tuple) else names


def _listed(given: object) -> object:
    """Take `a,b` for `[a, b]`."""
    return given.replace(",", " ").split() if isinstance(given, str) else given


def _by_dotted_key(space: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, values in space.items():
        key = f"{prefix}{name}".removeprefix("train.")
        if not isinstance(values, Mapping):
            flat[key] = (values,) if isinstance(values, int | float | str) else values
        elif values.keys() & Range.model_fields.keys():
            flat[key] = Range.model_validate(values)
        else:
            flat |= _by_dotted_key(values, f"{key}.")
    return flat
