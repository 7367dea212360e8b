"""Bringing a run's labels up to date, take by take, from captioners or from a file."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from langview.captioners.engines import captioner_stage, resolve
from langview.captioners.finetuning.tuned import with_tuning
from langview.config import Settings
from langview.config.captioners import CaptionerSettings, without_implied_key
from langview.config.label import LabelSettings
from langview.errors import InputError
from langview.hardware import Hardware
from langview.keys import digest
from langview.labeling.forecast import captioning_seconds, measured_rates
from langview.labeling.given import GivenFile
from langview.labeling.labels import scores_from_outputs, take_labels, unfinished_clips
from langview.labeling.scorers import SCORERS, Cider
from langview.labeling.stamps import Stamps
from langview.parallel import thread_map
from langview.progress import log, progress
from langview.records import Problem, Take
from langview.streaming.pipeline import run_stages
from langview.streaming.stage import Stage
from langview.streaming.units import survey
from langview.workspace import Picked, Run, Workspace

_SHAPE_A_LABEL = {
    "cider": {"scorer", "aggregate", "cider"},
    "likelihood": {"scorer", "aggregate"},
    "contrast": {"scorer", "aggregate", "contrast_weight", "others", "others_from", "stock_others"},
}


@dataclass
class Work:
    """What a call did, or in a dry run would do. The counts are clip-views by captioner."""

    stale_takes: int
    computed: dict[str, int] = field(default_factory=dict)
    left: dict[str, int] = field(default_factory=dict)
    hours: float | None = None


def from_captioners(
    workspace: Workspace, run: Run, picked: Picked, settings: Settings, hardware: Hardware, dry_run: bool
) -> Work:
    scorer = SCORERS[settings.label.scorer](workspace, settings.label)
    untuned = [resolve(captioner, settings.label, workspace, hardware) for captioner in settings.captioners]
    captioners = with_tuning(untuned, settings, workspace, run)
    stages = [captioner_stage(captioner, None, scorer.queries) for captioner in captioners]
    names, recipe = [stage.name for stage in stages], _recipe(stages, settings.label)
    stamps = Stamps(workspace, recipe)

    def is_due(name: str) -> bool:
        return stamps.state(run, workspace.take(name), run.labels(name)) != "done"

    verdicts = thread_map(is_due, picked, workspace.threads)
    due = {name: limit for (name, limit), verdict in zip(picked.items(), verdicts, strict=True) if verdict}
    if dry_run:
        todo, rates = survey(workspace, stages, due), measured_rates([workspace], settings.label.scorer)
        seconds = captioning_seconds(captioners, todo.left, todo.unit_count, rates, hardware)
        return Work(len(due), left=dict(todo.left), hours=None if seconds is None else seconds / 3600)
    if due:
        stages = [captioner_stage(captioner, hardware, scorer.queries) for captioner in captioners]
    streamed = run_stages(workspace, stages, due, settings.media.decoder)
    resolved = settings.model_copy(update={"captioners": captioners}).dump("captioners", "label", "media")
    run.save_settings("label", resolved | {"recipe": recipe})

    def finish(name: str) -> None:
        take = workspace.take(name)
        scored = scores_from_outputs(workspace, take, stages, scorer)
        unfinished = unfinished_clips(take, stages, scored[0])
        # Past the limit, a clip would be labelled by whichever of its views happen to have outputs.
        scored[0][unfinished & (np.arange(len(take.clips)) >= (due[name] or len(take.clips)))] = np.nan
        labels = take_labels(take, names, scored, settings.label.aggregate)
        run.problems.replace("label", name, streamed.problems.get(name, []))
        run.save_labels(stamps.mark(take, labels, whole=not unfinished.any()))

    with progress("scoring", len(due), "takes") as advance:
        for _ in thread_map(finish, due, workspace.threads):
            advance(1)
    return Work(len(due), computed=streamed.computed)


def from_outputs(workspace: Workspace, run: Run, takes: Sequence[str]) -> list[str]:
    """Label stale takes again as the run last did, asking no model. Give those for which outputs are lacking."""
    stored = without_implied_key(run.settings("label") or {})
    if "captioners" not in stored:
        return list(takes)
    settings = LabelSettings.model_validate(stored["label"])
    scorer = SCORERS[settings.scorer](workspace, settings)
    try:
        stages = [captioner_stage(CaptionerSettings(**each), None, scorer.queries) for each in stored["captioners"]]
    except InputError:  # the weights or the engine are not on this machine
        return list(takes)
    if _recipe(stages, settings) != stored["recipe"]:
        return list(takes)
    stamps = Stamps(workspace, stored["recipe"])

    def rebuild(name: str) -> bool:
        take, old = workspace.take(name), run.labels(name)
        if old is None or old.given:
            return False
        scores, captions = scores_from_outputs(workspace, take, stages, scorer)
        unfinished = unfinished_clips(take, stages, scores)
        had = dict(zip(old.spans, np.isfinite(old.scores).sum(axis=(1, 2)), strict=True))
        for index in np.flatnonzero(unfinished):
            count = had.get(take.clips[index].span, 0)
            if old.stamp or np.isfinite(scores[index]).sum() < count:
                return False
            if not count:
                scores[index] = np.nan
        labels = take_labels(take, [stage.name for stage in stages], (scores, captions), settings.aggregate)
        run.save_labels(stamps.mark(take, labels, whole=not unfinished.any()))
        return True

    return [name for name, done in zip(takes, thread_map(rebuild, takes, workspace.threads), strict=True) if not done]


def _recipe(stages: Sequence[Stage], settings: LabelSettings) -> str:
    rules = settings.model_dump(include=_SHAPE_A_LABEL[settings.scorer])
    return digest([(stage.name, stage.key) for stage in stages], rules)


def from_file(
    workspace: Workspace, run: Run, picked: Picked, settings: Settings, file: GivenFile, captions: bool, dry_run: bool
) -> Work:
    """Label the takes that the file names. It is checked as a whole before any label changes."""
    names = [name for name in picked if name in file.takes]
    if unknown := file.takes - set(workspace.take_names()):
        log.warning(
            "%s names %d take(s) that the workspace lacks, such as %r.", file.location, len(unknown), min(unknown)
        )
    cider = Cider(workspace, settings.label)

    def lay_out(name: str) -> tuple[Take, np.ndarray, np.ndarray, list[Problem]]:
        take = workspace.take(name)
        return take, *file.arrays(take, {problem.view for problem in workspace.problems.read("import", name)})

    usable = 0
    for _, scores, texts, _ in thread_map(lay_out, names, workspace.threads):
        usable += int(np.not_equal(texts, np.array(None)).sum() if captions else np.isfinite(scores).sum())
    if not usable:
        raise InputError(f"{file.location}: no row matches a take and a clip of {workspace.root}.")
    if dry_run:
        return Work(len(names))

    recipe = digest(file.location.fingerprint(), captions and settings.label.cider, settings.label.aggregate)
    stamps = Stamps(workspace, recipe)
    run.save_settings("label", settings.dump("label") | {"file": file.location.uri, "recipe": recipe})
    for take, scores, texts, problems in thread_map(lay_out, names, workspace.threads):
        if captions:
            scores = cider.score_captions(take, texts.transpose(1, 2, 0)).transpose(2, 0, 1)
        limit = picked[take.name]
        if limit is not None:
            scores[limit:] = np.nan
        scored = scores, texts if np.not_equal(texts, np.array(None)).any() else None
        labels = take_labels(take, file.captioners, scored, settings.label.aggregate)
        run.problems.replace("label", take.name, problems)
        run.save_labels(stamps.mark(take, labels, whole=limit is None, given=file.option))
    return Work(len(names))
