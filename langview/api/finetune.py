"""`langview.finetune`."""

import time
from dataclasses import dataclass

from langview import runtime
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.config.captioners import without_implied_key
from langview.errors import InputError
from langview.io import PathLike
from langview.keys import digest
from langview.labeling.relabel import has_labels_beyond
from langview.models.captioners.finetuning.card import WEIGHTS, adopted_keys, can_be_tuned
from langview.models.captioners.finetuning.job import Job
from langview.models.captioners.finetuning.tuning import finish_job, frozen_examples, plan_jobs
from langview.records import Problem
from langview.runtime.progress import log
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.runs import Timing
from langview.workspace.settings import differences, resolve

_WHAT = "tuned captioner"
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
    name: str
    """The run that labels with them: the one named, or the one beside it for trials."""


def finetune(
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    refresh: bool = False,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> FinetuneResult:
    """Adapt each captioner to the narrations of the train split. From then on, `label` uses the results in this run.

    An interrupted call goes on from its checkpoint. Takes imported since the first call count only after a `refresh`.
    Other settings replace a run's tuned captioner only with `overwrite`, and a trial goes into the run `NAME+trial`.
    """
    workspace = Workspace.open(work)
    call = RunRequest.of(workspace, name, takes, limit, overwrite)
    chosen = resolve(call.run, "label", config, overrides)
    settings = chosen.settings
    if settings.finetune.enabled is False:  # remembered, it would keep `label` from using the result
        settings = load_settings(settings, {"finetune.enabled": None})
    left_out = [captioner.name for captioner in settings.captioners if not can_be_tuned(captioner)]
    if len(left_out) == len(settings.captioners):
        raise InputError(f"captioner {left_out[0]}: {_WHO_CAN}.")
    if left_out:
        log.warning("Leaving %s as is: %s.", ", ".join(left_out), _WHO_CAN)
    hardware = runtime.current_hardware(settings.wants_gpus)
    train, validation = frozen_examples(workspace, takes, limit, refresh)
    tuned, problems, began = [], set[Problem](), time.monotonic()
    jobs = plan_jobs(workspace, settings, hardware, train, validation)
    run = _destination(workspace, call, settings, jobs)
    before = adopted_keys(run)
    with chosen.remembered_by(run, settings):
        finished = [finish_job(job, run, settings, hardware) for job in jobs]
    if adopted_keys(run) != before:
        call.made(run, _WHAT, digest(adopted_keys(run)))
    for job, (card, trained) in zip(jobs, finished, strict=True):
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
    return FinetuneResult(tuple(tuned), len(train), len(validation), len(problems), run.name)


def is_enabled(settings: Settings) -> bool:
    """Say whether `run` fine-tunes between import and label."""
    if settings.finetune.enabled and not any(map(can_be_tuned, settings.captioners)):
        log.warning("No captioner is fine-tuned: %s.", _WHO_CAN)
        return False
    return bool(settings.finetune.enabled)


def _destination(workspace: Workspace, call: RunRequest, settings: Settings, jobs: list[Job]) -> Run:
    adopted = adopted_keys(call.run)
    new = [job.captioner.name for job in jobs if adopted.get(job.captioner.name) != job.folder.name]
    if new and call.is_trial and not call.may_replace and has_labels_beyond(workspace, call.run, call.picked):
        return call.beside_the_labels()  # or the next `label` would make them anew, by what a trial learnt
    if not (replaced := [name for name in new if name in adopted]):
        return call.run

    def shaping(settings: Settings) -> dict[str, object]:
        return {
            "captioners": [each.model_dump(mode="json") for each in settings.captioners if each.name in replaced],
            "label": settings.label.model_dump(mode="json", include=set(settings.label.marked("answers"))),
            "finetune": settings.finetune.recipe(),
        }

    stored = without_implied_key(call.run.settings("finetune") or {})
    old = load_settings({key: value for key, value in stored.items() if key != "tuned"})
    run = call.destination(_WHAT, digest(adopted), differences(shaping(old), shaping(settings)))
    absent = [problem for job in jobs if job.captioner.name in replaced for problem in job.absent]
    call.keep_from_less(run, _WHAT, absent, "finetune")
    return run
