"""All that a worker must be told to train one step model, and the folder that is made of the result."""

import statistics
from dataclasses import dataclass
from typing import Any

from langview.config import Settings
from langview.config.steps import StepsSettings
from langview.config.train import TrainSettings
from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.selector.job import device_for
from langview.models.selector.portable import replacing, write_weights
from langview.models.steps.card import CARD, SELECTOR, StepCard, weights_key
from langview.models.steps.examples import Examples
from langview.runtime.hardware import Hardware
from langview.training.checkpoints import read_result, tensor_bytes
from langview.training.resources import Resources, plan_resources
from langview.training.sampler import steps_per_epoch
from langview.training.worker import Worker

FEWEST_TO_CHOOSE_BY = 10
"""With fewer validation videos the best epoch would be a matter of luck, so the last is kept."""
_WIDTH_FOR_A_CPU = 64


@dataclass(frozen=True)
class StepJob:
    settings: StepsSettings
    placement: TrainSettings
    """Only where to train: its `device` and `checkpoint_seconds`."""
    examples: Examples
    folder: Location
    """Holds the checkpoint."""
    logs: Location

    @property
    def inputs(self) -> str:
        return digest(self.settings.recipe(), self.examples.key)

    @property
    def checkpoint(self) -> Location:
        return self.folder / f"{self.inputs}.safetensors"

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(len(self.examples.train), self.settings.batch_size, self.settings.min_epoch_steps)

    def check(self) -> None:
        fullest = max(self.examples.train + self.examples.validation, key=lambda example: len(example.steps))
        if len(fullest.steps) > self.settings.queries:
            raise InputError(
                f"{fullest.name} has {len(fullest.steps):,} steps, and each needs a query of its own. "
                f"Raise `steps.queries` from {self.settings.queries} to well above that."
            )

    def __call__(self, worker: Worker) -> None:
        from langview.models.steps.task import fit_steps

        fit_steps(self, worker)


def resources_for(settings: Settings, hardware: Hardware, runs: int = 1) -> Resources:
    train, useful = settings.train, min(8, max(1, settings.steps.width // _WIDTH_FOR_A_CPU))
    gpu = device_for(train, hardware) == "cuda"
    return plan_resources(
        hardware, train.workers or 1, gpu=gpu, fed=False, cpus=train.cpus, useful_cpus=useful, runs=runs
    )


def publish(job: StepJob, folder: Location, swept: dict[str, Any] | None = None) -> StepCard:
    """Make a portable folder of the weights that a job's checkpoint has kept."""
    (state, weights), examples = read_result(job.checkpoint), job.examples
    data = tensor_bytes({name.removeprefix("model."): tensor for name, tensor in weights.items()})
    card = StepCard(
        key=weights_key(data),
        inputs=job.inputs,
        takes=examples.takes,
        recipe=job.settings.recipe(),
        shape=examples.shape,
        sight=examples.sight,
        features_per_second=statistics.median(example.frames / example.duration for example in examples.train),
        epochs=len(state.history),
        kept_epoch=state.kept_epoch,
        measures=state.kept,
        swept=swept,
    )
    with replacing(folder / CARD, card):
        (folder / SELECTOR).delete_tree()
        if examples.selector is not None:  # a copy, since the run's own may be trained anew
            examples.selector.copy_to(folder / SELECTOR)
        write_weights(folder, data, state)
    return card
