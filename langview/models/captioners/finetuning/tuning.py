"""Bringing a run's tuned captioners up to date."""

from collections.abc import Callable

from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.io import pretrained
from langview.keys import digest
from langview.models.captioners import engines
from langview.models.captioners.finetuning.card import Card, adopt, can_be_tuned, folder_of, read_card
from langview.models.captioners.finetuning.examples import Examples, split_examples
from langview.models.captioners.finetuning.job import Job
from langview.models.captioners.finetuning.publish import publish
from langview.models.captioners.loading import trusts_code
from langview.parallel import thread_map
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log
from langview.training.checkpoints import read_state
from langview.training.launch import launch
from langview.training.resources import Resources
from langview.training.trainer import steps_shown
from langview.training.worker import Report
from langview.video.footage import absent_views
from langview.workspace import Run, Workspace

Launcher = Callable[[Job, Resources, Callable[[Report], None], int], None]


def frozen_examples(
    workspace: Workspace, takes: str | None, limit: int | None, refresh: bool
) -> tuple[Examples, Examples]:
    """Give the examples of the takes that were there at first: learning from a new one would change every label."""
    name = f"finetune/{digest(takes, limit)}"
    present, names = workspace.pick(takes, limit), workspace.first_names()
    first = None if refresh else workspace.frozen.peek(name)
    picked = {take: present[take] for take in names.in_order(present) if first is None or names.of(take) in first}
    train, validation = split_examples(
        zip(thread_map(workspace.take, picked, workspace.threads), picked.values(), strict=True)
    )
    if not len(train) and len(picked) < len(present):
        return frozen_examples(workspace, takes, limit, refresh=True)
    if not len(train):
        raise InputError(f"{workspace.root}: the chosen takes have no narrated clip in the train split.")
    if refresh:
        workspace.frozen.thaw(name)
    workspace.frozen.value(name, lambda: [*map(names.of, picked)])
    if len(picked) < len(present):
        log.info("Fine-tuning leaves out %d newer take(s). --refresh takes them in.", len(present) - len(picked))
    return train, validation


def plan_jobs(
    workspace: Workspace, settings: Settings, hardware: Hardware, train: Examples, validation: Examples
) -> list[Job]:
    jobs, absent = [], absent_views("finetune", [*train.views, *validation.views], workspace.threads)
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
        jobs.append(Job(captioner, settings.finetune, train, validation, folder, gpu, settings.media.decoder, lacking))
    return jobs


def finish_job(
    job: Job, run: Run, settings: Settings, hardware: Hardware, launcher: Launcher = launch
) -> tuple[Card, bool]:
    """Do what is left of a job, and give its result to the run. Also say whether anything was left."""
    card = read_card(job.folder)
    was_due = card is None
    if card is None:
        _fit(job, hardware, launcher)
        card = publish(job)
    adopt(run, settings, job.captioner, job.folder.name)
    return card, was_due


def _fit(job: Job, hardware: Hardware, launcher: Launcher) -> None:
    state = read_state(job.checkpoint)
    if state and state.finished:
        return
    resources = job.resources(hardware)
    if not len(job.validation):
        log.warning("No clip is in the validation split, so all %d epochs run and the last is kept.", job.epochs)
    title = f"Fine-tuning {job.captioner.name}{', from the checkpoint' if state else ''}"
    with steps_shown(title, job.epochs * job.steps_per_epoch) as on_report:
        launcher(job, resources, on_report, job.settings.retries)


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
