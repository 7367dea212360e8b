"""`langview.run`: the main job."""

from dataclasses import dataclass
from typing import Any

from langview import runtime
from langview.api.finetune import FinetuneResult, finetune, is_enabled
from langview.api.importing import ImportResult, import_
from langview.api.label import LabelResult, label
from langview.api.report import ReportResult, report
from langview.api.select import SelectResult, select
from langview.api.train import TrainResult, train
from langview.config import ConfigLike, Overrides, load_settings
from langview.io import Location, PathLike
from langview.labeling.relabel import Captioning
from langview.labeling.scorers import scorer_weights
from langview.models.selector.artifacts import SelectorArtifact
from langview.runtime.progress import log
from langview.workspace import Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.corrections import corrections
from langview.workspace.settings import RunSettings, preset_in, resolve


@dataclass(frozen=True)
class RunResult:
    import_: ImportResult
    finetune: FinetuneResult | None
    label: LabelResult | None
    """None where no chosen take has narrations."""
    train: TrainResult | None
    """None where there is nothing to learn from: no narrations, and no corrections."""
    select: SelectResult
    report: ReportResult
    problems: int


def run(
    source: PathLike,
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    prune: bool = False,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> RunResult:
    """Import, fine-tune if the settings say so, label, train, select and report.

    Each stage does only what is missing or stale. Footage with no narrations is neither labelled nor trained on:
    the ready selector chooses its views, unless the run has another.

    Args:
        source: The footage, as for `import_`.
        work: The workspace. It is made if need be.
        name: The run.
        takes: A glob for the names of the takes to work on.
        limit: Work on only this many clips.
        prune: Remove the takes that the source no longer has.
        overwrite: Allow what replaces finished work, such as settings that change the run's selector.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key, such as `{"label.frames": 4}`.

    Returns:
        Each stage's result.

    Raises:
        InputError: The footage or a setting is wrong, or finished work would be replaced without `overwrite`.
        RunError: A stage could not finish. Calling again goes on from there.
    """
    workspace = Workspace(Location.of(work))
    asked = workspace.run(name)  # a wrong name should fail before anything is written
    # Import knows no run, and so none of the captioners that a run remembers.
    for_import = {key: value for key, value in (overrides or {}).items() if not key.startswith("captioners.")}
    scorer_weights(load_settings(config, for_import).label)  # a wrong scorer too
    imported = import_(
        source, work, takes=takes, limit=limit, prune=prune, overwrite=overwrite, config=config, overrides=for_import
    )
    labeling = resolve(asked, "label", config, overrides)
    if preset_in(labeling.memory, "label") is None:  # the hardware is asked once
        overrides = {**(overrides or {}), "preset": labeling.settings.preset}
    request = RunRequest.of(workspace, name, takes, limit, overwrite)
    _refuse_early(workspace, request, labeling, resolve(asked, "train", config, overrides))

    options: dict[str, Any] = {"takes": takes, "limit": limit, "overwrite": overwrite}
    options |= {"config": config, "overrides": overrides}
    is_narrated = any(clip.narrations for take in request.picked for clip in workspace.take(take).clips)
    if not is_narrated:
        log.info("The footage has no narrations, so nothing is labelled.")
    tuned = finetune(work, name=name, **options) if is_narrated and is_enabled(labeling.settings) else None
    labelled = label(work, name=tuned.name if tuned else name, **options) if is_narrated else None
    name = labelled.name if labelled else name
    can_learn = is_narrated or any(corrections(workspace, workspace.take(take)) for take in request.picked)
    trained = train(work, name=name, **options) if can_learn else None
    selected = select(work, name=trained.name if trained else name, **options)
    reported = report(work, name=selected.name, config=labeling.settings)
    problems = sum(stage.problems for stage in (imported, tuned, labelled, trained, selected) if stage)
    return RunResult(imported, tuned, labelled, trained, selected, reported, problems)


def _refuse_early(workspace: Workspace, request: RunRequest, labeling: RunSettings, training: RunSettings) -> None:
    """Refuse before any model runs. To `train`, labels by other settings would look like newer data."""
    run, settings, selector = request.run, labeling.settings, SelectorArtifact(request.run)
    if request.is_trial or request.may_replace or selector.key() is None:
        return
    changes = selector.changes(training.settings.train)
    if labeling.changes and training.settings.train.labels in (None, run.name):
        tunes = settings.finetune.enabled and any(change.key == "finetune.enabled" for change in labeling.changes)
        if tunes or Captioning(workspace, run, settings, runtime.current_hardware(settings.wants_gpus)).outdates(run):
            changes += labeling.changes
    selector.destination(request, changes)
