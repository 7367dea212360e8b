"""`langview.finetune`."""

import time
from dataclasses import dataclass

from langview import runtime
from langview.api.settings import settings_for_hardware
from langview.captioners.finetuning.tuned import WEIGHTS, can_be_tuned
from langview.captioners.finetuning.tuning import finish_job, frozen_examples, plan_jobs
from langview.config import ConfigLike, Overrides, Settings
from langview.errors import InputError
from langview.progress import log
from langview.records import Problem
from langview.storage import PathLike
from langview.workspace import Workspace
from langview.workspace.timings import Timing

_WHO_CAN = "only one on the transformers or vllm engine, with no `adapter`, can be fine-tuned"


@dataclass(frozen=True)
class TunedCaptioner:
    name: str
    trained: bool
    """False where it was up to date."""
    method: str
    epochs: int
    kept_epoch: int
    train_loss: float | None
    validation_loss: float | None
    """This and `train_loss` are per token, in the kept epoch."""
    path: str
    """A captioner's `adapter` after LoRA, or its `model` after tuning the connector."""


@dataclass(frozen=True)
class FinetuneResult:
    captioners: tuple[TunedCaptioner, ...]
    train_examples: int
    validation_examples: int
    problems: int


def finetune(
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    refresh: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> FinetuneResult:
    """Adapt each captioner to the narrations of the train split. From then on, `label` uses the results in this run.

    An interrupted call goes on from its checkpoint. Takes imported since the first call count only after a `refresh`.
    """
    workspace = Workspace.open(work)
    run = workspace.run(name)
    settings = settings_for_hardware(config, overrides)
    left_out = [captioner.name for captioner in settings.captioners if not can_be_tuned(captioner)]
    if len(left_out) == len(settings.captioners):
        raise InputError(f"captioner {left_out[0]}: {_WHO_CAN}.")
    if left_out:
        log.warning("Leaving %s as is: %s.", ", ".join(left_out), _WHO_CAN)
    hardware = runtime.hardware(settings.wants_gpus)
    train, validation = frozen_examples(workspace, takes, limit, refresh)
    tuned, problems, began = [], set[Problem](), time.monotonic()
    for job in plan_jobs(workspace, settings, hardware, train, validation):
        card, trained = finish_job(job, run, settings, hardware)
        kept = card.history[card.kept_epoch - 1]
        problems.update(card.problems)
        tuned.append(
            TunedCaptioner(
                name=job.captioner.name,
                trained=trained,
                method=card.method,
                epochs=len(card.history),
                kept_epoch=card.kept_epoch,
                train_loss=kept.get("train_loss"),
                validation_loss=kept.get("validation_loss"),
                path=(job.folder / WEIGHTS).uri,
            )
        )
    run.problems.replace_all("finetune", sorted(problems, key=lambda problem: (problem.view, problem.reason)))
    if any(captioner.trained for captioner in tuned):
        run.save_timing("finetune", Timing(seconds=time.monotonic() - began, rest="tuning"))
    return FinetuneResult(tuple(tuned), len(train), len(validation), len(problems))


def finetune_if_enabled(
    work: PathLike, *, name: str, takes: str | None, limit: int | None, config: Settings
) -> FinetuneResult | None:
    """The stage of `run` between import and label."""
    if not config.finetune.enabled:
        return None
    if not any(map(can_be_tuned, config.captioners)):
        log.warning("No captioner is fine-tuned: %s.", _WHO_CAN)
        return None
    return finetune(work, name=name, takes=takes, limit=limit, config=config)
