"""The selector as the trainer sees it: its spec, what must be ready before it, and the space that a sweep searches."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from langview.config import Settings
from langview.config.train import Device, EncoderSettings, TrainSettings
from langview.inference.executor import Clips, Executor
from langview.io import Location
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.selector.card import Card, weights_key
from langview.models.selector.examples import (
    Examples,
    count_clips,
    inputs_key,
)
from langview.models.selector.tokens import token_stage
from langview.records import Problem
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log
from langview.training.cards import write_weights
from langview.training.checkpoints import TrainState, tensor_bytes
from langview.training.config import Cosine, TrainerConfig
from langview.training.resources import Resources, device_for, plan_resources, runs_that_fit
from langview.training.sampler import steps_per_epoch
from langview.training.search import Interval, Point, Searched, Space
from langview.training.spec import PortableSpec
from langview.training.worker import Worker
from langview.video.footage import absent_views
from langview.workspace import Workspace

if TYPE_CHECKING:
    import torch

    from langview.models.selector.task import SelectorTask

SEARCHED = Searched("train", "sweep.space", TrainSettings.outside_recipe(), "labels and resources")
_POSE_KEYS = ("pose_bin_degrees", "pose_displacement", "pose_weight")
_USEFUL_CPUS = 8


@dataclass(frozen=True)
class SelectorSpec(PortableSpec[Card]):
    workspace: Workspace
    settings: TrainSettings
    encoder: PinnedEncoder
    examples: Examples
    decoder: str = "auto"
    problems: Sequence[Problem] = ()
    """The views that it is known to lack."""
    encoders: Mapping[EncoderSettings, PinnedEncoder] = field(default_factory=dict)
    """In a sweep, each that some trial may use."""

    @property
    def inputs(self) -> str:
        return inputs_key(self.settings, self.examples)

    @property
    def checkpoint(self) -> Location:
        lacking = sorted({(problem.take, problem.view or "") for problem in self.problems})
        return self.folder / f"{digest(self.inputs, self.encoder.identity, lacking)}.safetensors"

    @property
    def config(self) -> TrainerConfig:
        settings = self.settings
        steps = steps_per_epoch(count_clips(self.examples.train), settings.batch_size, settings.min_epoch_steps)
        return TrainerConfig(
            epochs=settings.epochs,
            steps_per_epoch=steps,
            schedule=Cosine(settings.epochs * steps) if settings.schedule == "cosine" else None,
            patience=settings.patience,
            max_gradient_norm=settings.max_gradient_norm,
            seed=settings.seed,
            device=settings.device,
            precision=settings.precision,
            checkpoint_seconds=settings.checkpoint_seconds,
            retries=settings.retries,
        )

    def with_settings(self, settings: Settings) -> Self:
        return dataclasses.replace(self, settings=settings.train, encoder=self.encoders[settings.train.encoder])

    def announce(self) -> None:
        examples = self.examples
        log.info(
            "Training on %s clips, and validating on %s.", f"{count_clips(examples.train):,}", f"{examples.judged:,}"
        )
        if examples.judged < self.settings.min_validation_clips:
            log.info("That is too few to choose an epoch by, so the last is kept.")
        if self.settings.pose_weight and not examples.has_poses:
            log.info("No training take has camera poses, so there is no pose loss.")

    def task(self, worker: Worker, device: "torch.device") -> "SelectorTask":
        from langview.models.selector.task import SelectorTask

        return SelectorTask(self.workspace, self.settings, self.encoder, self.examples, self.decoder, worker, device)

    def export(self, state: TrainState, weights: dict[str, "torch.Tensor"], folder: Location) -> Card:
        layout = state.notes["layout"]
        if layout is None and not self.encoder.is_on_the_hub:  # its files may not be where the folder is going
            from langview.models.encoders.encoder import load_encoder

            encoder = load_encoder(self.encoder)
            weights, layout = weights | encoder.state_dict(prefix="encoder."), encoder.layout
        data, first = tensor_bytes(weights), self.workspace.first_names()
        card = Card(
            key=weights_key(data, self.encoder),
            encoder=self.encoder,
            encoder_layout=layout,
            architecture=state.notes["architecture"],
            settings=self.settings.model_dump(mode="json"),
            trained_on=tuple(digest(first.of(take.take)) for take in self.examples.train),
            validated_on=tuple(digest(first.of(take.take)) for take in self.examples.validation),
            **self.card_fields(state),
        )
        with card.replacing(folder):
            write_weights(folder, data, state)
        return card


def fill_cache(
    workspace: Workspace, encoders: Iterable[PinnedEncoder], examples: Examples, decoder: str, device: Device
) -> tuple[int, list[Problem]]:
    """Encode what the frozen ones among the encoders have not. Give the clip-views encoded, and what failed."""
    executor, clips = Executor(workspace.output_cache, decoder), Clips(workspace.take, examples.picked)
    encoded, problems = 0, []
    for encoder in {encoder.token_key: encoder for encoder in encoders if not encoder.learn}.values():
        result = executor.run([token_stage(encoder, device)], clips)
        encoded += sum(result.computed.values())
        problems += [problem for found in result.problems.values() for problem in found if problem not in problems]
    used = {take.take for take in examples.train + examples.validation}
    return encoded, [problem for problem in problems if problem.take in used]


def absent_footage(workspace: Workspace, encoders: Iterable[PinnedEncoder], examples: Examples) -> list[Problem]:
    """Name the views that an encoder which learns would have to do without. A frozen one has its cache."""
    takes = examples.train + examples.validation if any(encoder.learn for encoder in encoders) else []
    return absent_views("train", [(take.take, view) for take in takes for view in take.views], workspace.threads)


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


def search_space(base: Settings, *, has_poses: bool) -> Space:
    return Space(SEARCHED.values(base, base.sweep.space), functools.partial(_identity, base, has_poses))


def encoders_of(base: Settings, space: Space) -> list[EncoderSettings]:
    """List each encoder that some trial may use."""
    lists = {key: values for key, values in space.values.items() if key.startswith("encoder.")}
    choices = itertools.product(*(values for values in lists.values() if not isinstance(values, Interval)))
    return [SEARCHED.settings_at(base, dict(zip(lists, choice, strict=True))).train.encoder for choice in choices]


def _identity(base: Settings, has_poses: bool, point: Point) -> str:
    recipe = base.train.recipe() | point
    learns_poses = has_poses and recipe["pose_weight"] > 0
    return digest({key: value for key, value in recipe.items() if learns_poses or key not in _POSE_KEYS})
