"""A sweep's settings as a search space, and its trials as jobs and as a table."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from langview.config import Settings, load_settings
from langview.config.train import PLACEMENT_KEYS, EncoderSettings, Range, TrainSettings
from langview.errors import InputError
from langview.keys import digest
from langview.records import Problem
from langview.selector.card import PinnedEncoder
from langview.selector.job import Job
from langview.selector.preparing import checkpoint_name
from langview.training.search import Interval, Point, Space, Trial

_POSE_KEYS = ("pose_bin_degrees", "pose_displacement", "pose_weight")


def settings_at(base: Settings, point: Point) -> Settings:
    try:
        return load_settings(base, {f"train.{key}": value for key, value in point.items()})
    except InputError as error:
        raise InputError(f"sweep.space: {str(error).removeprefix('--set: ')}") from None


def search_space(base: Settings, *, has_poses: bool) -> Space:
    """Check every value of `sweep.space` before any trial starts."""
    values: dict[str, Sequence[Any] | Interval] = {}
    for key, given in base.sweep.space.items():
        if given is None:
            continue
        if key in PLACEMENT_KEYS:
            raise InputError(f"sweep.space: `{key}` cannot be searched. All trials share their labels and resources.")
        if not given:
            raise InputError(f"sweep.space: `{key}` has no values. List some, or take the key out with null.")
        if not isinstance(given, Range):
            values[key] = list(dict.fromkeys(_checked(base, key, value) for value in given))
        elif base.sweep.search != "optuna" or key.startswith("encoder."):
            raise InputError(
                f"sweep.space: `{key}` needs a list. A range is for `sweep.search=optuna`, and no encoder."
            )
        else:
            low, high = _checked(base, key, given.low), _checked(base, key, given.high)
            values[key] = Interval(low, high, given.log, whole=isinstance(low, int))
    if not values:
        raise InputError("sweep.space: there is no key to search.")
    return Space(values, functools.partial(_identity, base, has_poses))


def encoders_of(base: Settings, space: Space) -> list[EncoderSettings]:
    """List each encoder that some trial may use."""
    lists = {key: values for key, values in space.values.items() if key.startswith("encoder.")}
    choices = itertools.product(*(values for values in lists.values() if not isinstance(values, Interval)))
    return [settings_at(base, dict(zip(lists, choice, strict=True))).train.encoder for choice in choices]


@dataclass(frozen=True)
class TrialJobs:
    """Makes the job of a point. `template`'s checkpoint and logs are the folders that hold those of the trials."""

    template: Job
    base: Settings
    encoders: Mapping[EncoderSettings, PinnedEncoder]
    problems: Sequence[Problem]

    def __call__(self, point: Point) -> Job:
        settings = settings_at(self.base, point).train
        encoder, template = self.encoders[settings.encoder], self.template
        name = checkpoint_name(settings, encoder, template.examples, self.problems)
        title = re.sub(r"[^\w.,=+-]", "_", ",".join(f"{key}={shown(value)}" for key, value in point.items()))
        logs = template.logs / f"{title[:160]}-{name[:6]}"
        return dataclasses.replace(
            template, settings=settings, encoder=encoder, checkpoint=template.checkpoint / name, logs=logs
        )


def shown(value: object) -> str:
    return f"{value:.4g}" if isinstance(value, float) else "null" if value is None else str(value)


def trials_table(base: TrainSettings, trials: Sequence[Trial], best: int) -> pa.Table:
    """Give a row for each trial. The two pose settings are always columns, searched or not."""
    pose = {"pose_bin_degrees": base.pose_bin_degrees, "pose_weight": base.pose_weight}
    return pa.Table.from_pylist(
        [
            {"trial": number}
            | {key: trial.point.get(key, value) for key, value in pose.items()}
            | {"metric": trial.metrics[-1] if trial.is_settled else None}
            | trial.point
            | {"status": trial.status, "epochs_run": len(trial.metrics), "best": number == best}
            for number, trial in enumerate(trials)
        ]
    )


def _checked(base: Settings, key: str, value: object) -> Any:
    return functools.reduce(getattr, key.split("."), settings_at(base, {key: value}).train)


def _identity(base: Settings, has_poses: bool, point: Point) -> str:
    recipe = base.train.recipe() | point
    learns_poses = has_poses and recipe["pose_weight"] > 0
    return digest({key: value for key, value in recipe.items() if learns_poses or key not in _POSE_KEYS})
