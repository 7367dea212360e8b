"""A sweep's settings as a search space, and its trials as jobs and as a table."""

import dataclasses
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from langview.config import Settings
from langview.config.train import EncoderSettings, TrainSettings
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.selector.job import Job
from langview.models.selector.preparing import checkpoint_name
from langview.records import Problem
from langview.training.campaign import trial_rows
from langview.training.search import Interval, Point, Searched, Space, Trial, logs_name

_POSE_KEYS = ("pose_bin_degrees", "pose_displacement", "pose_weight")
SEARCHED = Searched("train", "sweep.space", TrainSettings.outside_recipe(), "labels and resources")
settings_at = SEARCHED.settings_at


def search_space(base: Settings, *, has_poses: bool) -> Space:
    return Space(SEARCHED.values(base, base.sweep.space), functools.partial(_identity, base, has_poses))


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
        logs = template.logs / logs_name(point, name)
        return dataclasses.replace(
            template, settings=settings, encoder=encoder, checkpoint=template.checkpoint / name, logs=logs
        )


def trials_table(base: TrainSettings, trials: Sequence[Trial], best: int) -> pa.Table:
    """Give a row for each trial. The two pose settings are always columns, searched or not."""
    pose = {"pose_bin_degrees": base.pose_bin_degrees, "pose_weight": base.pose_weight}
    return pa.Table.from_pylist(trial_rows(trials, best, pose))


def _identity(base: Settings, has_poses: bool, point: Point) -> str:
    recipe = base.train.recipe() | point
    learns_poses = has_poses and recipe["pose_weight"] > 0
    return digest({key: value for key, value in recipe.items() if learns_poses or key not in _POSE_KEYS})
