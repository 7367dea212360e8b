"""Bringing a run's labels up to date, take by take, from captioners or from a file."""

from dataclasses import dataclass, field

import numpy as np

from langview.captioners.engines import captioner_stage, resolve
from langview.captioners.finetuning.tuned import with_tuning
from langview.config import Settings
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
    names = [stage.name for stage in stages]
    rules = settings.label.model_dump(include=_SHAPE_A_LABEL[settings.label.scorer])
    recipe = digest([(stage.name, stage.key) for stage in stages], rules)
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
        stamp = "" if unfinished_clips(take, stages, scored[0]).any() else stamps.of(take)
        run.problems.replace("label", name, streamed.problems.get(name, []))
        run.save_labels(take_labels(take, names, scored, settings.label.aggregate, stamp))

    with progress("scoring", len(due), "takes") as advance:
        for _ in thread_map(finish, due, workspace.threads):
            advance(1)
    return Work(len(due), computed=streamed.computed)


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
        stamp = stamps.of(take) if limit is None else ""
        run.problems.replace("label", take.name, problems)
        run.save_labels(take_labels(take, file.captioners, scored, settings.label.aggregate, stamp))
    return Work(len(names))
