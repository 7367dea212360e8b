"""Bringing a run's labels up to date, take by take, from its scorers' models."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from langview import runtime
from langview.config import Settings
from langview.config.captioners import CaptionerSettings, without_implied_key
from langview.config.label import LabelSettings
from langview.errors import InputError
from langview.inference.executor import Clips, Executor
from langview.inference.monitor import record_timing
from langview.inference.tasks import for_each_take
from langview.io import Location
from langview.labeling.forecast import captioning_seconds, measured_rates
from langview.labeling.labeler import Labeler
from langview.labeling.labels import LabelRecipe, LabelsArtifact, labels_destination, refresh_statistics
from langview.labeling.scorers import SCORERS, asked_captioners, label_models, own_models
from langview.models.captioners.arithmetic import estimated_seconds
from langview.models.captioners.engines import ENGINES, resolve
from langview.models.captioners.finetuning.card import can_be_tuned, with_tuning
from langview.parallel import thread_map
from langview.records import Problem, Take
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log, progress
from langview.video.footage import has_returned, with_absences
from langview.workspace import OutputCache, Picked, Run, TakeLabels, Workspace
from langview.workspace.artifacts import RunRequest, command
from langview.workspace.settings import RunSettings
from langview.workspace.take_files import packing

_TAKES_TO_SCORE_HERE = 1000


@dataclass
class Work:
    """What a call did, or in a dry run would do. The counts are clip-views by model."""

    stale_takes: int
    computed: dict[str, int] = field(default_factory=dict)
    left: dict[str, int] = field(default_factory=dict)
    hours: float | None = None
    is_upper_bound: bool = False
    """Whether the cascade is yet to drop some of what is `left`."""
    is_by_arithmetic: bool = False


class Captioning:
    """The models with which a run would label: the scorers' own and the captioners, resolved and tuned."""

    def __init__(self, workspace: Workspace, run: Run, settings: Settings, hardware: Hardware) -> None:
        self.settings, self.hardware = settings, hardware
        untuned = tuple(resolve(each, settings.label, workspace, hardware) for each in asked_captioners(settings))
        own = tuple(resolve(each, settings.label, workspace, hardware) for each in own_models(settings.label))
        captioners = with_tuning(untuned, settings, workspace, run) if untuned else ()
        self.captioners = untuned
        self.untuned = [each.name for each in untuned if can_be_tuned(each) and each in captioners]
        self.labeler = Labeler(workspace, settings.label, [*own, *captioners])

    def outdates(self, run: Run) -> bool:
        recipe = self.labeler.recipe
        return bool(recipe != (run.settings("label") or {}).get("recipe", recipe))


def label_one_take(folder: Location, take: Take, settings: Settings) -> tuple[TakeLabels, list[Problem]]:
    """Label a take by itself, with no tuning. `folder` keeps the models' outputs, and what the scorers freeze."""
    cache, hardware = OutputCache(folder, [take]), runtime.current_hardware(settings.wants_gpus)
    models = [resolve(model, settings.label, cache, hardware) for model in label_models(settings)]
    labeler, clips = Labeler(cache, settings.label, models), Clips({take.name: take}.__getitem__, {take.name: None})
    result = labeler.run(Executor(cache.output_cache, settings.media.decoder), clips, hardware, {})
    return labeler.labels(take, labeler.scored(take)[0]), with_absences(take, result.problems.get(take.name, []))


def label_with_captioners(
    workspace: Workspace, request: RunRequest, chosen: RunSettings, *, dry_run: bool, refresh: bool
) -> tuple[Run, Work]:
    """Label the picked takes, and say which run has the labels."""
    run, picked, settings = request.run, request.picked, chosen.settings
    captioning = Captioning(workspace, run, settings, runtime.current_hardware(settings.wants_gpus))
    if dry_run:
        return run, from_captioners(workspace, run, picked, captioning, dry_run=True, overwrite=request.overwrite)
    if settings.finetune.enabled and captioning.untuned and not request.is_trial:
        raise InputError(
            f"`finetune.enabled` is true, and the captioner {captioning.untuned[0]} is not fine-tuned. Run "
            f"{command('finetune', workspace, run)} with the same settings, or add --set finetune.enabled=false."
        )
    if refresh:
        refresh_statistics(workspace)

    def outdates_others() -> bool:
        return (
            request.is_trial and captioning.outdates(request.run) and has_labels_beyond(workspace, request.run, picked)
        )

    run = labels_destination(request, outdates_others)
    with (
        chosen.remembered_by(run),
        record_timing(run, "label", "planning and scoring", settings.label.scorer, only_with_passes=True),
    ):
        return run, from_captioners(workspace, run, picked, captioning, dry_run=False, overwrite=request.overwrite)


def has_labels_beyond(workspace: Workspace, run: Run, picked: Picked) -> bool:
    """Say whether a run's captioners have labelled a clip that is not picked."""
    for name in run.label_files.names():
        limit = picked.get(name, 0)
        labels = None if limit is None else run.labels(name)
        if labels and not labels.given and set(labels.spans) - {c.span for c in workspace.take(name).clips[:limit]}:
            return True
    return False


def from_captioners(
    workspace: Workspace, run: Run, picked: Picked, captioning: Captioning, *, dry_run: bool, overwrite: bool
) -> Work:
    """Label what is missing or stale. Only `overwrite` replaces what a file gave, other than in a trial."""
    settings, hardware, labeler = captioning.settings, captioning.hardware, captioning.labeler
    wanted = LabelRecipe.of(workspace, labeler.recipe)

    def state(name: str) -> str:
        labels = LabelsArtifact(run, workspace.take(name), wanted)
        return "given" if labels.stored and labels.stored.given and labels.is_whole() else labels.state()

    states = dict(zip(picked, thread_map(state, picked, workspace.threads), strict=True))
    due = {name: picked[name] for name in picked if states[name] != "done" and (overwrite or states[name] != "given")}
    if not overwrite and (given := list(states.values()).count("given")):
        log.info("%d take(s) keep the labels that a file gave. With --overwrite, the captioners label them.", given)
        if not due and not has_labels_beyond(workspace, run, {}):
            return Work(0)
    executor, clips = Executor(workspace.output_cache, settings.media.decoder), Clips(workspace.take, due)
    if dry_run:
        return _forecast(workspace, captioning, executor, clips)
    rates = measured_rates([workspace], settings.label.scorer) if due else {}
    streamed = labeler.run(executor, clips, hardware, rates)
    resolved = settings.model_copy(update={"captioners": labeler.models}).dump("captioners", "label", "media")
    run.save_settings("label", resolved | {"recipe": labeler.recipe})

    finish = functools.partial(_finish, workspace, run, labeler, wanted)
    takes = [(name, limit, streamed.problems.get(name, [])) for name, limit in due.items()]
    on_ray = len(takes) > _TAKES_TO_SCORE_HERE and any(streamed.computed.values()) and runtime.is_connected()
    with progress("scoring", len(takes), "takes") as advance:
        if len(takes) > 1 and (on_ray or workspace.threads > 1):
            # This freezes a scorer's statistics, which each worker or thread would otherwise count by itself.
            labeler.scored(workspace.take(takes[0][0]))
        for_each_take(finish, takes, workspace.threads, on_ray=on_ray, advance=advance)
    return Work(len(due), computed=streamed.computed)


def _finish(
    workspace: Workspace, run: Run, labeler: Labeler, wanted: LabelRecipe, due: tuple[str, int | None, list[Problem]]
) -> None:
    """Score a take by the stored outputs, and store its labels. `due` has its name, its limit and its problems."""
    name, limit, skipped = due
    take = workspace.take(name)
    scored, unfinished = labeler.scored(take)
    problems = with_absences(take, skipped)
    if limit is not None:
        # Past the limit, a clip would be labelled by whichever of its views happen to have outputs.
        untried = unfinished & (np.arange(len(take.clips)) >= limit)
        had = _scores_had(take, run.labels(name))
        stays = (had > 0) & (np.isfinite(scored[0]).sum(axis=(1, 2)) >= had)
        scored[0][untried & ~stays] = np.nan
        if (untried & stays).any():
            problems = list(dict.fromkeys([*run.problems.read("label", name), *problems]))
    labels = labeler.labels(take, scored)
    run.problems.replace("label", name, problems)
    LabelsArtifact(run, take, wanted).save(labels, whole=not unfinished.any())


def _forecast(workspace: Workspace, captioning: Captioning, executor: Executor, clips: Clips) -> Work:
    """Count what is left. In a clip that the cheap scorers are yet to see, every view counts for the captioners."""
    labeler, rates = captioning.labeler, measured_rates([workspace], captioning.settings.label.scorer)
    backlogs = [executor.backlog(stages, clips) for stages in labeler.passes()]
    seconds = [
        captioning_seconds(labeler.models, todo.left, todo.unit_count, rates, captioning.hardware, workspace)
        for todo in backlogs
    ]
    left = {name: count for todo in backlogs for name, count in todo.left.items()}
    if is_unmeasured := None in seconds:
        seconds = [estimated_seconds(captioning.captioners, left, captioning.hardware)]
    return Work(
        len(clips.picked),
        left=left,
        is_by_arithmetic=is_unmeasured and None not in seconds,
        hours=None if None in seconds else sum(filter(None, seconds)) / 3600,
        is_upper_bound=labeler.has_cascade and bool(backlogs[0].units),
    )


def from_outputs(workspace: Workspace, run: Run, takes: Sequence[str]) -> list[str]:
    """Label stale takes again as the run last did, asking no model. Give those for which outputs are lacking."""
    stored = without_implied_key(run.settings("label") or {})
    if "captioners" not in stored:
        return list(takes)
    settings = LabelSettings.model_validate(stored["label"])
    models = [CaptionerSettings(**each) for each in stored["captioners"]]
    # This runs for `export`, and the workspace may be anybody's.
    engines = [model.engine for model in models]
    if not all(map(SCORERS.is_trusted, settings.scorers)) or not all(map(ENGINES.is_trusted, engines)):
        return list(takes)
    try:
        labeler = Labeler(workspace, settings, models)
    except InputError:  # the weights or a plug-in are not on this machine
        return list(takes)
    if labeler.recipe != stored["recipe"]:
        return list(takes)
    wanted = LabelRecipe.of(workspace, stored["recipe"])

    def rebuild(name: str) -> bool:
        take, old = workspace.take(name), run.labels(name)
        if old is None or old.given or has_returned(take, run.problems.read("label", name)):
            return False
        (scores, captions), unfinished = labeler.scored(take)
        had = _scores_had(take, old)
        for index in np.flatnonzero(unfinished):
            if old.stamp or np.isfinite(scores[index]).sum() < had[index]:
                return False
            if not had[index]:
                scores[index] = np.nan
        labels = labeler.labels(take, (scores, captions))
        LabelsArtifact(run, take, wanted).save(labels, whole=not unfinished.any())
        return True

    with packing(len(takes)):
        rebuilt = list(thread_map(rebuild, takes, workspace.threads))
    return [name for name, done in zip(takes, rebuilt, strict=True) if not done]


def _scores_had(take: Take, labels: TakeLabels | None) -> NDArray[np.int_]:
    """Count, for each clip of the take, the scores in its stored label."""
    counts = dict(zip(labels.spans, np.isfinite(labels.scores).sum(axis=(1, 2)), strict=True)) if labels else {}
    return np.array([counts.get(clip.span, 0) for clip in take.clips], int)
