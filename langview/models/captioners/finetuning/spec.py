"""A captioner as the trainer sees it, and the folder that is made of it, which transformers and vLLM both load.

LoRA gives a PEFT adapter. A connector cannot be one, so it gives a copy of the model with those weights replaced.
"""

import functools
import hashlib
import json
import math
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.config.finetune import FinetuneSettings
from langview.errors import RunError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.models.captioners import engines
from langview.models.captioners.finetuning.card import WEIGHTS, Card, adopt, can_be_tuned, folder_of, read_card
from langview.models.captioners.finetuning.examples import Examples
from langview.models.captioners.loading import misfit, model_folder, trusts_code
from langview.records import Problem
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log
from langview.training.batches import steps_per_epoch
from langview.training.checkpoints import TrainState, tensor_bytes
from langview.training.config import TrainerConfig, WarmUpThenCosine
from langview.training.resources import Resources, plan_resources
from langview.training.spec import TrainSpec
from langview.training.tracking import Trackers
from langview.training.trainer import fit, publish
from langview.training.worker import Worker
from langview.video.footage import absent_views
from langview.workspace import Run, Workspace
from langview.workspace.files import json_bytes

if TYPE_CHECKING:
    import torch

    from langview.models.captioners.finetuning.task import CaptionerTask

_USEFUL_CPUS = 16
_TYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


@dataclass(frozen=True)
class CaptionerSpec(TrainSpec[Card]):
    """Its `folder` is named by all that it depends on, and gets the result too."""

    captioner: CaptionerSettings
    """Resolved, and as the transformers engine would load it."""
    settings: FinetuneSettings
    train: Examples
    validation: Examples
    gpu: bool = False
    decoder: str = "auto"
    absent: Sequence[Problem] = ()
    """The views that it has to do without, because their files are away."""

    @property
    def checkpoint(self) -> Location:
        return self.folder / "checkpoint.safetensors"

    @property
    def config(self) -> TrainerConfig:
        settings = self.settings
        per_epoch = steps_per_epoch(len(self.train), settings.batch_size)
        steps = settings.epochs * per_epoch
        steps = min(steps, settings.max_steps or steps)
        return TrainerConfig(
            epochs=math.ceil(steps / per_epoch),
            steps_per_epoch=per_epoch,
            schedule=WarmUpThenCosine(
                steps, settings.warm_up_steps, settings.start_learning_rate, settings.final_learning_rate
            ),
            patience=settings.patience,
            max_gradient_norm=settings.max_gradient_norm,
            seed=int(digest(settings.seed, self.captioner.name)[:12], 16),
            device="cuda" if self.gpu else "cpu",
            precision=self.captioner.precision,
            checkpoint_seconds=settings.checkpoint_seconds,
            retries=settings.retries,
        )

    @property
    def title(self) -> str:
        return f"Fine-tuning {self.captioner.name}"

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

    def announce(self) -> None:
        if not len(self.validation):
            log.warning(
                "No clip is in the validation split, so all %d epochs run and the last is kept.", self.config.epochs
            )

    def task(self, worker: Worker, device: "torch.device") -> "CaptionerTask":
        from langview.models.captioners.finetuning.task import CaptionerTask

        examples = self.train, self.validation
        task = CaptionerTask(self.captioner, self.settings, examples, self.decoder, self.config.seed, worker, device)
        if self.gpu:
            task.network.save_memory()
        return task

    def export(self, state: TrainState, weights: dict[str, "torch.Tensor"], folder: Location) -> Card:
        if state.kept.get("train_loss") is None:
            self.checkpoint.delete()
            first = state.problems[0]
            raise RunError(f"no training clip could be read. {first.take}, {first.view}: {first.reason}")
        views = [*self.train.views, *self.validation.views]
        card = Card(
            base=self.captioner.model,
            method=self.settings.method,
            video=bool(self.captioner.video),
            settings=self.settings.recipe(),
            history=state.history,
            kept_epoch=state.kept_epoch,
            problems=state.problems,
            footage=tuple(digest(file.identity) for _, view in views for file in view.files),
        )
        tuned = {name: weights[f"weights.{at}"] for at, name in enumerate(state.notes["names"])}
        data, target = tensor_bytes(tuned), folder / WEIGHTS
        with card.replacing(folder):
            if config := state.notes["adapter_config"]:
                (target / "adapter_model.safetensors").write_bytes(data)
                (target / "adapter_config.json").write_bytes(json_bytes(config))
            else:
                _copy_with(model_folder(self.captioner), tuned, target)
            # A large file is known by its two ends, which a changed connector in its middle would leave as they were.
            (target / "tuned.json").write_bytes(json_bytes({"sha256": hashlib.sha256(data).hexdigest()}))
        return card


def tune_and_adopt(
    spec: CaptionerSpec, run: Run, settings: Settings, hardware: Hardware, trackers: Trackers | None = None
) -> tuple[Card, bool]:
    """Do what is left of a fine-tuning, and give its result to the run. Also say whether anything was left."""
    card = read_card(spec.folder)
    was_due = card is None
    if card is None:
        shaping = settings.dump("finetune") | {"captioner": spec.captioner.name}
        name = f"{run.name}/finetune/{spec.captioner.name}"
        fit(spec, spec.resources(hardware), functools.partial(trackers.start, name, shaping) if trackers else None)
        card = publish(spec, spec.folder)
        spec.checkpoint.delete()
    adopt(run, settings, spec.captioner, spec.folder.name)
    return card, was_due


def plan_specs(
    workspace: Workspace, settings: Settings, hardware: Hardware, train: Examples, validation: Examples
) -> list[CaptionerSpec]:
    specs, absent = [], absent_views("finetune", [*train.views, *validation.views], workspace.threads)
    names = workspace.first_names()
    for given in filter(can_be_tuned, settings.captioners):
        captioner = _for_training(engines.resolve(given, settings.label, workspace, hardware))
        key = digest(
            engines.output_key(captioner, workspace),
            captioner.name,
            settings.finetune.recipe(),
            train.key,
            validation.key,
        )
        lacking = absent if read_card(folder_of(workspace, key)) is None else []
        if lacking:  # once the footage is back, the key of the whole is still free
            key = digest(key, [(names.of(problem.take), problem.view) for problem in lacking])
        gpu = hardware.offers_gpus and captioner.gpus != 0
        folder = folder_of(workspace, key)
        specs.append(
            CaptionerSpec(
                captioner,
                settings.finetune,
                train,
                validation,
                gpu,
                settings.media.decoder,
                lacking,
                folder=folder,
                logs=folder / "logs",
            )
        )
    return specs


def _for_training(captioner: CaptionerSettings) -> CaptionerSettings:
    """Training is always in transformers, but must show the frames as the captioner's own engine will."""
    changes = {"max_caption_tokens": CaptionerSettings.model_fields["max_caption_tokens"].default}
    if captioner.engine == "vllm":
        video = captioner.frames != 1 and _takes_video(captioner) if captioner.video is None else captioner.video
        arguments = {"trust_remote_code": True} if trusts_code(captioner) else {}
        changes |= {"engine": "transformers", "engine_args": arguments, "quantization": None, "video": video or None}
    return captioner.model_copy(update=changes)


def _takes_video(captioner: CaptionerSettings) -> bool:
    config = pretrained.read_config(captioner.model, captioner.revision)
    # InternVL marks video with its image token.
    return config.get("model_type") == "internvl" or any(key.startswith("video_token") for key in config)


def _copy_with(model: Path, tuned: Mapping[str, "torch.Tensor"], target: Location) -> None:
    """Keep the published names and files, which is what every engine is sure to load."""
    replaced: list[str] = []
    for file in sorted(model.iterdir()):
        if file.is_file() and file.suffix not in (".bin", ".pt", ".pth"):
            with (target / file.name).staged() as copy:
                shutil.copyfile(file, copy)
                if file.suffix == ".safetensors":
                    replaced += _overwrite(copy, tuned)
    if sorted(replaced) != sorted(tuned):
        raise RunError(
            f"{model}: its files name the connector's weights in an unknown way. Set `finetune.method=lora`."
        )


def _overwrite(file: Path, tuned: Mapping[str, "torch.Tensor"]) -> list[str]:
    """Replace, where they lie, the tensors whose names end as those of `tuned` do. No shard is read into memory."""
    import torch

    replaced = []
    with file.open("r+b") as stream:
        header = json.loads(stream.read(int.from_bytes(stream.read(8), "little")))
        data_start = stream.tell()
        for ending, tensor in tuned.items():
            for name, entry in header.items():
                if f".{name}".endswith(f".{ending}") and entry["shape"] == [*tensor.shape] and entry["dtype"] in _TYPES:
                    stream.seek(data_start + entry["data_offsets"][0])
                    stored = tensor.to(getattr(torch, _TYPES[entry["dtype"]]))
                    stream.write(stored.flatten().view(torch.uint8).numpy().tobytes())
                    replaced.append(ending)
    return replaced
