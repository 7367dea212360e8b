"""`langview.status`."""

from collections import Counter
from dataclasses import dataclass
from typing import get_args

from langview.inference.bottleneck import Bottleneck, StageTime, bottleneck, stage_time
from langview.io import PathLike
from langview.labeling.labels import LabelRecipe, LabelsArtifact
from langview.models.selector.artifacts import SelectionsArtifact, SelectorArtifact
from langview.models.selector.sources import selector_in_use
from langview.parallel import thread_map
from langview.training.ranking import rankings
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import State
from langview.workspace.corrections import CorrectionStatus, correction_status

_STATES = get_args(State)
_STAGES = ("finetune", "label", "train", "select")


@dataclass(frozen=True)
class RunStatus:
    label: dict[str, int]
    """How many takes are done, stale, failed and left."""
    labelled_clips: int
    train: str
    """done, stale or left."""
    select: dict[str, int]
    selector: str | None
    """That which the selections follow: `ready`, `own`, or where it came from."""
    steps: str | None
    """The step model: done, stale or left. None where its training was never begun."""
    sweeps: dict[str, dict[str, int]]
    """For each of `sweep`, `step-sweep` and `label-sweep` that was begun, how many trials are done, failed and left."""
    problems: int
    time: dict[str, StageTime]
    """By stage, the last call that had work to do."""
    bottleneck: Bottleneck | None


@dataclass(frozen=True)
class Status:
    takes: int
    views: int
    clips: int
    problems: int
    """Those of import."""
    runs: dict[str, RunStatus]
    corrections: CorrectionStatus


def status(work: PathLike, *, name: str | None = None) -> Status:
    """Say what is done, stale, failed and left, by the settings that each run last used.

    Args:
        work: The workspace.
        name: The one run to look at. With none, all.

    Returns:
        The workspace's size, and the state of each run's stages.

    Raises:
        InputError: There is no such workspace or run, or one of its files is damaged.
    """
    workspace = Workspace.open(work)
    names = [name] if name else workspace.run_names() or ["main"]
    sizes = Counter[str]()
    for take in workspace.takes():
        sizes.update(takes=1, views=len(take.views), clips=len(take.clips))
    return Status(
        takes=sizes["takes"],
        views=sizes["views"],
        clips=sizes["clips"],
        problems=sum(1 for _ in workspace.problems),
        runs={name: _run_status(workspace, workspace.existing_run(name)) for name in names},
        corrections=correction_status(workspace),
    )


def _run_status(workspace: Workspace, run: Run) -> RunStatus:
    recipe, selector = LabelRecipe.last_used(workspace, run), selector_in_use(run)

    def look(name: str) -> tuple[str, int, str]:
        take = workspace.take(name)
        labels, selections = LabelsArtifact(run, take, recipe), SelectionsArtifact(run, take, selector)
        return labels.state(), len(labels.stored.spans) if labels.stored else 0, selections.state()

    label, select, clips = dict.fromkeys(_STATES, 0), dict.fromkeys(_STATES, 0), 0
    for labelled, count, selected in thread_map(look, workspace.take_names(), workspace.threads):
        label[labelled] += 1
        select[selected] += 1
        clips += count
    train = SelectorArtifact(run).state()
    timings = run.timings()
    times = {stage: stage_time(timings[stage]) for stage in _STAGES if stage in timings}
    sweeps, problems = {kind: ranking.counts for kind, ranking in rankings(run).items()}, sum(1 for _ in run.problems)
    origin, steps = selector.origin if selector else None, _steps(workspace, run)
    return RunStatus(label, clips, train, select, origin, steps, sweeps, problems, times, bottleneck(times))


def _steps(workspace: Workspace, run: Run) -> str | None:
    if run.settings("steps") is None:
        return None
    from langview.models.steps.artifacts import StepModelArtifact

    return StepModelArtifact(run).state()
