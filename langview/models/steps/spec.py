"""The step model as the trainer sees it: its spec, its resources, and the space that a sweep searches."""

import dataclasses
import functools
import statistics
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from langview.config import Settings
from langview.config.steps import SOFT_WEIGHT, StepsSettings
from langview.config.train import TrainSettings
from langview.io import Location
from langview.keys import digest
from langview.models.steps.card import SELECTOR, StepCard, weights_key
from langview.models.steps.examples import FEWEST_TO_CHOOSE_BY, Examples, inputs_key
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log
from langview.training.batches import steps_per_epoch
from langview.training.cards import write_weights
from langview.training.checkpoints import TrainState, tensor_bytes
from langview.training.config import Cosine, TrainerConfig
from langview.training.resources import Resources, device_for, plan_resources
from langview.training.search import Point, Searched, Space
from langview.training.spec import PortableSpec
from langview.training.worker import Worker

if TYPE_CHECKING:
    import torch

    from langview.models.steps.task import StepTask

SEARCHED = Searched("steps", "steps.space", StepsSettings.outside_recipe(), "features")
_MAX_GRADIENT_NORM = 1.0
_WIDTH_FOR_A_CPU = 64


@dataclass(frozen=True)
class StepSpec(PortableSpec[StepCard]):
    UNIT = "updates"  # a step is a part of the procedure here

    settings: StepsSettings
    placement: TrainSettings
    """Only where to train: its `device`, `memory_gib`, `checkpoint_seconds` and `retries`."""
    examples: Examples

    @property
    def inputs(self) -> str:
        return inputs_key(self.settings, self.examples)

    @property
    def checkpoint(self) -> Location:
        return self.folder / f"{self.inputs}.safetensors"

    @property
    def config(self) -> TrainerConfig:
        settings = self.settings
        steps = steps_per_epoch(len(self.examples.train), settings.batch_size, settings.min_epoch_steps)
        return TrainerConfig(
            epochs=settings.epochs,
            steps_per_epoch=steps,
            schedule=Cosine(settings.epochs * steps) if settings.schedule == "cosine" else None,
            max_gradient_norm=_MAX_GRADIENT_NORM,
            seed=settings.seed,
            device=self.placement.device,
            precision="float32",  # half precision could not tell neighbouring positions apart
            checkpoint_seconds=self.placement.checkpoint_seconds,
            retries=self.placement.retries,
        )

    def with_settings(self, settings: Settings) -> Self:
        return dataclasses.replace(self, settings=settings.steps)

    def announce(self) -> None:
        train, validation = len(self.examples.train), len(self.examples.validation)
        log.info("Training on %s videos, and validating on %s.", f"{train:,}", f"{validation:,}")
        if validation < FEWEST_TO_CHOOSE_BY:
            log.info("That is too few to choose an epoch by, so the last is kept.")

    def task(self, worker: Worker, device: "torch.device") -> "StepTask":
        from langview.models.steps.task import StepTask

        self.examples.check_queries(self.settings)
        return StepTask(self.settings, self.examples, self.placement.memory_gib, worker, device)

    def export(self, state: TrainState, weights: dict[str, "torch.Tensor"], folder: Location) -> StepCard:
        examples = self.examples
        data = tensor_bytes({name.removeprefix("model."): tensor for name, tensor in weights.items()})
        card = StepCard(
            key=weights_key(data),
            takes=examples.takes,
            recipe=self.settings.recipe(),
            shape=examples.shape,
            sight=examples.sight,
            features_per_second=statistics.median(example.frames / example.duration for example in examples.train),
            **self.card_fields(state),
        )
        with card.replacing(folder):
            (folder / SELECTOR).delete_tree()
            if examples.selector is not None:  # a copy, since the run's own may be trained anew
                examples.selector.copy_to(folder / SELECTOR)
            write_weights(folder, data, state)
        return card


def resources_for(settings: Settings, hardware: Hardware) -> Resources:
    train, useful = settings.train, min(8, max(1, settings.steps.width // _WIDTH_FOR_A_CPU))
    gpu = device_for(train, hardware) == "cuda"
    return plan_resources(hardware, train.workers or 1, gpu=gpu, fed=False, cpus=train.cpus, useful_cpus=useful)


def search_space(base: Settings) -> Space:
    return Space(SEARCHED.values(base, base.steps.space), functools.partial(_identity, base))


def _identity(base: Settings, point: Point) -> str:
    recipe = base.steps.recipe() | point
    is_soft = recipe["matcher"] == "softsoda"
    if not is_soft or recipe.get("soft_weight") == SOFT_WEIGHT:
        recipe.pop("soft_weight", None)
    return digest(recipe if is_soft else recipe | {"gamma": None})
