"""From a finished checkpoint to a folder that transformers and vLLM both load.

LoRA gives a PEFT adapter. A connector cannot be one, so it gives a copy of the model with those weights replaced.
"""

import hashlib
import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from langview.errors import RunError
from langview.io import Location
from langview.keys import digest
from langview.models.captioners.finetuning.card import WEIGHTS, Card, write_card
from langview.models.captioners.finetuning.job import Job
from langview.models.captioners.loading import model_folder
from langview.records import Problem
from langview.training.checkpoints import read_result, tensor_bytes
from langview.workspace.files import json_bytes

if TYPE_CHECKING:
    from torch import Tensor

_TYPES = {"F32": "float32", "F16": "float16", "BF16": "bfloat16"}


def publish(job: Job) -> Card:
    state, kept = read_result(job.checkpoint)
    if not state.finished:
        raise RunError(f"{job.checkpoint}: the workers left no finished checkpoint. They must share the workspace.")
    problems = [Problem(**note) for name, note in state.notes.items() if name.startswith("unreadable ")]
    if state.kept.get("train_loss") is None:
        job.checkpoint.delete()
        raise RunError(f"no training clip could be read. {problems[0].take}, {problems[0].view}: {problems[0].reason}")
    tuned = {name: kept[f"weights.{at}"] for at, name in enumerate(state.notes["names"])}
    data, target = tensor_bytes(tuned), job.folder / WEIGHTS
    if config := state.notes["adapter_config"]:
        (target / "adapter_model.safetensors").write_bytes(data)
        (target / "adapter_config.json").write_bytes(json_bytes(config))
    else:
        _copy_with(model_folder(job.captioner), tuned, target)
    # A large file is known by its two ends, which a changed connector in its middle would leave as they were.
    (target / "tuned.json").write_bytes(json_bytes({"sha256": hashlib.sha256(data).hexdigest()}))
    views = [*job.train.views, *job.validation.views]
    card = Card(
        base=job.captioner.model,
        method=job.settings.method,
        video=bool(job.captioner.video),
        settings=job.settings.recipe(),
        history=state.history,
        kept_epoch=state.kept_epoch,
        problems=problems,
        footage=tuple(digest(file.fingerprint) for _, view in views for file in view.files),
    )
    write_card(job.folder, card)
    job.checkpoint.delete()
    return card


def _copy_with(model: Path, tuned: Mapping[str, "Tensor"], target: Location) -> None:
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


def _overwrite(file: Path, tuned: Mapping[str, "Tensor"]) -> list[str]:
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
