"""All that a worker must be told to fine-tune one captioner."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

from langview.config.captioners import CaptionerSettings
from langview.config.finetune import FinetuneSettings
from langview.io import Location
from langview.keys import digest
from langview.models.captioners.finetuning.examples import Examples
from langview.models.captioners.loading import misfit
from langview.records import Problem
from langview.runtime.hardware import Hardware
from langview.training.resources import Resources, plan_resources
from langview.training.sampler import steps_per_epoch
from langview.training.worker import Worker

_USEFUL_CPUS = 16


@dataclass(frozen=True)
class Job:
    captioner: CaptionerSettings
    """Resolved, and as the transformers engine would load it."""
    settings: FinetuneSettings
    train: Examples
    validation: Examples
    folder: Location
    gpu: bool = False
    decoder: str = "auto"
    absent: Sequence[Problem] = ()
    """The views that it has to do without, because their files are away."""

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.safetensors"

    @property
    def seed(self) -> int:
        return int(digest(self.settings.seed, self.captioner.name)[:12], 16)

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(len(self.train), self.settings.batch_size)

    @property
    def scheduled_steps(self) -> int:
        steps = self.settings.epochs * self.steps_per_epoch
        return min(steps, self.settings.max_steps or steps)

    @property
    def epochs(self) -> int:
        return math.ceil(self.scheduled_steps / self.steps_per_epoch)

    def resources(self, hardware: Hardware) -> Resources:
        settings = self.settings
        return plan_resources(
            hardware,
            settings.workers or 1,
            gpu=self.gpu,
            fed=True,
            cpus=settings.cpus,
            useful_cpus=_USEFUL_CPUS,
            most_workers=settings.workers or settings.batch_size,
            misfit=functools.partial(misfit, self.captioner, 1.0),
        )

    def __call__(self, worker: Worker) -> None:
        from langview.models.captioners.finetuning.task import fit_captioner

        fit_captioner(self, worker)
