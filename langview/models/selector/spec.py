"""The selector as the trainer sees it: its spec, what must be ready before it, and the space that a sweep searches."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from langview.config import Settings
from langview.config.train import TrainSettings
from langview.errors import InputError
from langview.inference.executor import Clips, Executor
from langview.io import Location
from langview.keys import digest
from langview.models.selector.card import Card, Lessons, readme, shares_pass, weights_key
from langview.models.selector.examples import Examples, count_clips, inputs_key
from langview.models.selector.ready import READY
from langview.models.selector.start import SCRATCH, Start, start_name
from langview.records import Problem
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log
from langview.training.batches import steps_per_epoch
from langview.training.cards import write_weights
from langview.training.checkpoints import TrainState, tensor_bytes
from langview.training.config import Cosine, TrainerConfig
from langview.training.resources import Resources, device_for, plan_resources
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
_MEASURES, _START = ("accuracy", "probability", "score"), "validation_start_"
_SCORE = "view_head.score.weight"


@dataclass(frozen=True)
class SelectorSpec(PortableSpec[Card]):
    workspace: Workspace
    settings: TrainSettings
    start: Start
    examples: Examples
    decoder: str = "auto"
    problems: Sequence[Problem] = ()
    """The views that it is known to lack."""
    starts: Mapping[str, Start] = field(default_factory=dict)
    """In a sweep, each that some trial may use."""

    @property
    def inputs(self) -> str:
        return inputs_key(self.settings, self.examples)

    @property
    def checkpoint(self) -> Location:
        lacking = sorted({(problem.take, problem.view or "") for problem in self.problems})
        name = digest(self.inputs, self.start.encoder.identity, lacking, *filter(None, [self.start.key]))
        return self.folder / f"{name}.safetensors"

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
        return dataclasses.replace(self, settings=settings.train, start=self.starts[_start_choice(settings.train)])

    def announce(self) -> None:
        examples = self.examples
        log.info(
            "Training on %s clips, and validating on %s.", f"{count_clips(examples.train):,}", f"{examples.judged:,}"
        )
        if examples.judged < self.settings.min_validation_clips:
            log.info("That is too few to choose an epoch by, so the last is kept.")
        if self.start.key is None and self.settings.start is None and self.settings.head != "paper":
            log.info("It learns from scratch, as it has an encoder of its own. `train.start=ready` suits few labels.")
        if self.settings.pose_weight and not examples.has_poses:
            log.info("No training take has camera poses, so there is no pose loss.")

    def task(self, worker: Worker, device: "torch.device") -> "SelectorTask":
        from langview.models.selector.task import SelectorTask

        return SelectorTask(self.workspace, self.settings, self.start, self.examples, self.decoder, worker, device)

    def export(self, state: TrainState, weights: dict[str, "torch.Tensor"], folder: Location) -> Card:
        start, fields, is_unchanged = self.start, self.card_fields(state), not _beats_start(state.kept)
        layout, architecture = state.notes["layout"], state.notes["architecture"]
        if is_unchanged:
            fields["measures"] = state.kept | {f"validation_{name}": state.kept[_START + name] for name in _MEASURES}
        if start.trained:
            from safetensors.torch import load

            place, earlier = start.trained
            theirs, layout = load(earlier.read_weights(place)), earlier.encoder_layout
            weights = {name: value for name, value in theirs.items() if name.startswith("encoder.")} | weights
            if is_unchanged:
                weights, architecture = theirs, earlier.architecture
        elif is_unchanged:
            weights = weights | {_SCORE: weights[_SCORE] * 0}
        is_elsewhere = start.encoder.is_on_the_hub or shares_pass(start.encoder, start.ready)
        if layout is None and not is_elsewhere:  # its files may not be where the folder is going
            from langview.models.encoders.encoder import load_encoder

            loaded = load_encoder(start.encoder)
            weights, layout = weights | loaded.state_dict(prefix="encoder."), loaded.layout
        data, first = tensor_bytes(weights), self.workspace.first_names()
        card = Card(
            key=weights_key(data, start.encoder, start.ready),
            encoder=start.encoder,
            encoder_layout=layout,
            architecture=architecture,
            settings=self.settings.model_dump(mode="json"),
            trained_on=tuple(digest(first.of(take.take)) for take in self.examples.train),
            validated_on=tuple(digest(first.of(take.take)) for take in self.examples.validation),
            footage=self._footage(),
            ready=start.ready,
            start=start.key,
            is_unchanged=is_unchanged,
            taught_by=self._lessons(),
            **fields,
        )
        with card.replacing(folder):
            write_weights(folder, data, state)
            (folder / "README.md").write_bytes(readme(card).encode())
        return card

    def as_exported(self, state: TrainState, measures: dict[str, float]) -> dict[str, float]:
        if _beats_start(state.kept):
            return measures
        return measures | {name: measures[f"start_{name}"] for name in _MEASURES if f"start_{name}" in measures}

    def _footage(self) -> tuple[str, ...]:
        keys = {take.views[0].key for take in self.examples.train + self.examples.validation}
        return tuple(sorted(keys.union(self.start.trained[1].footage if self.start.trained else ())))

    def _lessons(self) -> Lessons:
        trained, takes = self.start.trained, self.examples.train
        return Lessons(
            teachers=self.examples.teachers,
            takes=len(takes),
            clips=count_clips(takes),
            corrections=sum(take.corrections for take in takes),
            start="trained" if trained else READY if self.start.ready else SCRATCH,
            earlier=trained[1].taught_by if trained else None,
        )


def _beats_start(measures: Mapping[str, float | None]) -> bool:
    """With no start, or no validation clip, there is nothing to beat."""
    if measures.get(f"{_START}accuracy") is None:
        return True
    ours, theirs = ([measures[prefix + name] or 0 for name in _MEASURES[:2]] for prefix in ("validation_", _START))
    return ours > theirs


def fill_cache(
    workspace: Workspace, starts: Iterable[Start], examples: Examples, settings: Settings, hardware: Hardware
) -> tuple[int, list[Problem]]:
    """Run the frozen models on what they have not seen. Give the clip-views encoded, and what failed."""
    executor, clips = Executor(workspace.output_cache, settings.media.decoder), Clips(workspace.take, examples.picked)
    encoded, problems = 0, []
    for start in starts:
        stages = start.stages(device_for(settings.train, hardware), hardware)
        if frozen := stages.cues if start.encoder.learn else stages.all:
            result = executor.run(frozen, clips)
            encoded += max(result.computed.values())
            problems += [problem for found in result.problems.values() for problem in found if problem not in problems]
    used = {take.take for take in examples.train + examples.validation}
    return encoded, [problem for problem in problems if problem.take in used]


def absent_footage(workspace: Workspace, starts: Iterable[Start], examples: Examples) -> list[Problem]:
    """Name the views that an encoder which learns would have to do without. A frozen one has its cache."""
    takes = examples.train + examples.validation if any(start.encoder.learn for start in starts) else []
    return absent_views("train", [(take.take, view) for take in takes for view in take.views], workspace.threads)


def resources_for(settings: TrainSettings, hardware: Hardware) -> Resources:
    gpu, learns = device_for(settings, hardware) == "cuda", settings.encoder.learn
    # The default head on cached tokens is so light that a second worker or thread costs more than it gives.
    return plan_resources(
        hardware,
        settings.workers or 1,
        gpu=gpu,
        fed=learns,
        cpus=settings.cpus,
        useful_cpus=_USEFUL_CPUS if learns or settings.head == "paper" else 1,
        most_workers=settings.workers or (settings.batch_size if learns else 1),
    )


def search_space(base: Settings, *, has_poses: bool) -> Space:
    return Space(SEARCHED.values(base, base.sweep.space), functools.partial(_identity, base, has_poses))


def start_choices(base: Settings, space: Space) -> dict[str, Settings]:
    """Give, for each start that some trial may use, the settings of one such trial."""
    lists = {key: values for key, values in space.values.items() if key.split(".")[0] in ("encoder", "head", "start")}
    choices = itertools.product(*(values for values in lists.values() if not isinstance(values, Interval)))
    trials = [SEARCHED.settings_at(base, dict(zip(lists, choice, strict=True))) for choice in choices]
    if lists and any(start_name(each.train) not in (READY, SCRATCH) for each in trials):
        raise InputError(f"sweep.space: `{next(iter(lists))}` cannot be searched from a trained selector.")
    return {_start_choice(each.train): each for each in trials}


def _start_choice(settings: TrainSettings) -> str:
    return digest(settings.encoder.model_dump(mode="json"), start_name(settings))


def _identity(base: Settings, has_poses: bool, point: Point) -> str:
    recipe = base.train.recipe() | point
    learns_poses = has_poses and recipe["pose_weight"] > 0
    return digest({key: value for key, value in recipe.items() if learns_poses or key not in _POSE_KEYS})
