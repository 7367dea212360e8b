"""`langview.finetune`."""

import time
from dataclasses import dataclass

from langview import runtime
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.config.captioners import without_implied_key
from langview.errors import InputError
from langview.io import PathLike
from langview.labeling.relabel import has_labels_beyond
from langview.models.captioners.finetuning.card import WEIGHTS, TunedArtifact, adopted_keys, can_be_tuned
from langview.models.captioners.finetuning.examples import frozen_examples
from langview.models.captioners.finetuning.spec import CaptionerSpec, plan_specs, tune_and_adopt
from langview.records import Problem
from langview.runtime.progress import log
from langview.training.tracking import Trackers
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.runs import Timing
from langview.workspace.settings import differences, resolve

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

    An interrupted call goes on from its checkpoint.

    Args:
        work: The workspace.
        name: The run.
        takes: A glob of the takes to learn from. With it or `limit`, the result may go into the run `NAME+trial`.
        limit: At most so many clips of each take.
        refresh: Learns from the takes that were imported since the first call too.
        overwrite: Lets other settings replace the run's tuned captioners.
        config: A preset's name, a YAML file, or settings.
        overrides: Values for dotted keys, over `config`.

    Returns:
        Each tuned captioner's losses and path.

    Raises:
        InputError: No captioner can be tuned, no training clip is narrated, or `overwrite` is needed.
        RunError: The training failed, or no clip could be read.
    """
    workspace = Workspace.open(work, to_write=True)
    request = RunRequest.of(workspace, name, takes, limit, overwrite)
    chosen = resolve(request.run, "label", config, overrides)
    settings, trackers = chosen.settings, Trackers(chosen.settings.track, name)
    if settings.finetune.enabled is False:  # remembered, it would keep `label` from using the result
        settings = load_settings(settings, {"finetune.enabled": None})
    if not settings.captioners:
        raise InputError(f"there is no captioner to fine-tune, on the preset {settings.preset}. Use --config cpu.")
    left_out = [captioner.name for captioner in settings.captioners if not can_be_tuned(captioner)]
    if len(left_out) == len(settings.captioners):
        raise InputError(f"captioner {left_out[0]}: {_WHO_CAN}.")
    if left_out:
        log.warning("Leaving %s as is: %s.", ", ".join(left_out), _WHO_CAN)
    hardware = runtime.current_hardware(settings.wants_gpus)
    train, validation = frozen_examples(workspace, takes, limit, refresh)
    tuned, problems, began = [], set[Problem](), time.monotonic()
    specs = plan_specs(workspace, settings, hardware, train, validation)
    planned = {spec.captioner.name: spec.folder.name for spec in specs}
    run = _destination(workspace, request, settings, specs, planned)
    artifact = TunedArtifact(run, planned)
    was_done = artifact.state() == "done"
    with chosen.remembered_by(run, settings):
        finished = [tune_and_adopt(spec, run, settings, hardware, trackers) for spec in specs]
    if not was_done:
        artifact.record(request)
    for spec, (card, trained) in zip(specs, finished, strict=True):
        kept = card.history[card.kept_epoch - 1]
        problems.update(card.problems)
        tuned.append(
            TunedCaptioner(
                name=spec.captioner.name,
                trained=trained,
                method=card.method,
                epochs=len(card.history),
                kept_epoch=card.kept_epoch,
                train_loss=kept.get("train_loss"),
                validation_loss=kept.get("validation_loss"),
                path=(spec.folder / WEIGHTS).uri,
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


def _destination(
    workspace: Workspace, request: RunRequest, settings: Settings, specs: list[CaptionerSpec], planned: dict[str, str]
) -> Run:
    adopted = adopted_keys(request.run)
    new = [name for name, key in planned.items() if adopted.get(name) != key]
    if (
        new
        and request.is_trial
        and not request.may_replace
        and has_labels_beyond(workspace, request.run, request.picked)
    ):
        return request.beside_the_labels()  # or the next `label` would make them anew, by what a trial learnt
    if not (replaced := [name for name in new if name in adopted]):
        return request.run

    def shaping(settings: Settings) -> dict[str, object]:
        return {
            "captioners": [each.model_dump(mode="json") for each in settings.captioners if each.name in replaced],
            "label": settings.label.model_dump(mode="json", include=set(settings.label.marked("answers"))),
            "finetune": settings.finetune.recipe(),
        }

    stored = without_implied_key(request.run.settings("finetune") or {})
    old = load_settings({key: value for key, value in stored.items() if key != "tuned"})
    run = TunedArtifact(request.run, planned).destination(request, differences(shaping(old), shaping(settings)))
    absent = [problem for spec in specs if spec.captioner.name in replaced for problem in spec.absent]
    TunedArtifact(run, planned).check_footage(request, absent, "finetune")
    return run
