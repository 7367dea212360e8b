"""All that a worker must be told to train one selector."""

from dataclasses import dataclass

from langview.config.train import Device, TrainSettings
from langview.io import Location
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.selector.examples import Examples, count_clips
from langview.runtime.hardware import Hardware
from langview.training.resources import Resources, plan_resources, runs_that_fit
from langview.training.sampler import steps_per_epoch
from langview.training.worker import Worker
from langview.workspace import Workspace

_USEFUL_CPUS = 8


@dataclass(frozen=True)
class Job:
    workspace: Workspace
    settings: TrainSettings
    encoder: PinnedEncoder
    examples: Examples
    checkpoint: Location
    logs: Location
    decoder: str = "auto"

    @property
    def steps_per_epoch(self) -> int:
        return steps_per_epoch(
            count_clips(self.examples.train), self.settings.batch_size, self.settings.min_epoch_steps
        )

    def __call__(self, worker: Worker) -> None:
        from langview.models.selector.task import fit_selector

        fit_selector(self, worker)


def inputs_key(settings: TrainSettings, examples: Examples) -> str:
    return digest(settings.recipe(), examples.key)


def device_for(settings: TrainSettings, hardware: Hardware) -> Device:
    """Settle whether workers reserve GPUs. Where `auto` remains, each looks for Apple's GPU by itself."""
    return "cuda" if settings.device == "auto" and hardware.offers_gpus else settings.device


def resources_for(settings: TrainSettings, hardware: Hardware, runs: int = 1) -> Resources:
    gpu, learns = device_for(settings, hardware) == "cuda", settings.encoder.learn
    # The default head on cached tokens is so light that a second worker or thread costs more than it gives.
    return plan_resources(
        hardware,
        settings.workers or 1,
        gpu=gpu,
        fed=learns,
        cpus=settings.cpus,
        useful_cpus=_USEFUL_CPUS if learns or settings.head == "paper" else 1,
        runs=runs,
        most_workers=settings.workers or (settings.batch_size if learns else 1),
    )


def trials_that_fit(settings: TrainSettings, hardware: Hardware) -> int:
    gpu = device_for(settings, hardware) == "cuda"
    return runs_that_fit(hardware, settings.workers or 1, gpu=gpu, fed=settings.encoder.learn, cpus=settings.cpus)
