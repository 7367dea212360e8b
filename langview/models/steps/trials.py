"""The step model's settings as a search space, and its trials as jobs."""

import dataclasses
import functools
from dataclasses import dataclass

from langview.config import Settings
from langview.config.steps import StepsSettings
from langview.keys import digest
from langview.models.steps.job import StepJob
from langview.training.search import Point, Searched, Space, logs_name

SEARCHED = Searched("steps", "steps.space", StepsSettings.outside_recipe(), "features")


def search_space(base: Settings) -> Space:
    return Space(SEARCHED.values(base, base.steps.space), functools.partial(_identity, base))


@dataclass(frozen=True)
class TrialJobs:
    """Makes the job of a point. `template`'s logs are the folder that holds those of the trials."""

    template: StepJob
    base: Settings

    def __call__(self, point: Point) -> StepJob:
        job = dataclasses.replace(self.template, settings=SEARCHED.settings_at(self.base, point).steps)
        return dataclasses.replace(job, logs=job.logs / logs_name(point, job.inputs))


def _identity(base: Settings, point: Point) -> str:
    recipe = base.steps.recipe() | point
    return digest(recipe if recipe["matcher"] == "softsoda" else recipe | {"gamma": None})
