"""Making a run's labels and selections current, before anything uses them."""

from collections.abc import Iterable
from dataclasses import dataclass

from langview.errors import StaleError
from langview.labeling.labels import LabelRecipe, LabelsArtifact, is_partial
from langview.models.selector.artifacts import SelectionsArtifact
from langview.models.selector.examples import labels_run
from langview.models.selector.sources import SelectorSource, selector_in_use
from langview.parallel import thread_map
from langview.runtime.progress import log
from langview.workspace import Picked, Run, Workspace
from langview.workspace.artifacts import command
from langview.workspace.corrections import corrected_labels


@dataclass(frozen=True)
class Partial:
    """The takes that have results for only some of their clips, as a trial leaves them."""

    labels: frozenset[str]
    selections: frozenset[str]


def make_current(
    workspace: Workspace, run: Run, takes: Iterable[str] | None = None, *, labels: bool = True, selections: bool = True
) -> Partial:
    """Rebuild the stale labels and selections of `takes` from stored model outputs.

    Raise StaleError, naming the command to run, where a model would have to see footage or a file be read again.
    """
    chosen = set(workspace.take_names() if takes is None else takes)
    labelled = [name for name in run.label_files.names() if name in chosen] if labels else []
    selected = [name for name in run.selection_files.names() if name in chosen] if selections else []
    return Partial(_labels(workspace, run, labelled), _selections(workspace, run, selected))


def make_lessons_current(workspace: Workspace, run: Run, named: str | None, picked: Picked) -> None:
    """Do so for the labels that teach `run`. `named` is the setting `train.labels`."""
    make_current(workspace, labels_run(workspace, run, named), picked, selections=False)


def completion(workspace: Workspace, run: Run, take: str) -> str:
    """Give the command that labels the clips which a take lacks."""
    labels = run.labels(take)
    if labels is None or not labels.given:
        return command("label", workspace, run)
    if labels.stamp:
        return f"{command('label', workspace, run, f'{labels.given.split()[0]} FILE')} with rows for the other clips"
    return command("label", workspace, run, labels.given.splitlines()[-1])


def make_method_current(workspace: Workspace, method: str, takes: Iterable[str]) -> None:
    """`method` is a row of the evaluation's table, such as `labels:main:worst`. A baseline never goes stale."""
    kind, _, rest = method.partition(":")
    name = rest.partition(":")[0]
    if kind in ("labels", "selector") and name in workspace.run_names():
        make_current(workspace, workspace.run(name), takes, labels=kind == "labels", selections=kind == "selector")


def _labels(workspace: Workspace, run: Run, names: list[str]) -> frozenset[str]:
    recipe = LabelRecipe.last_used(workspace, run)

    def look(name: str) -> str:
        labels = LabelsArtifact(run, workspace.take(name), recipe)
        if labels.stored is None:
            return "none"
        if labels.is_stale():
            return "stale"
        lacking = corrected_labels(workspace, run, labels.take) if is_partial(labels.take, labels.stored) else None
        return "partial" if lacking and is_partial(labels.take, lacking.labels) else "whole"

    states = dict(zip(names, thread_map(look, names, workspace.threads), strict=True))
    if stale := [name for name in names if states[name] == "stale"]:
        from langview.labeling.relabel import from_outputs

        Workspace.open(workspace.root, to_write=True)
        if lacking := from_outputs(workspace, run, stale):
            first = run.labels(lacking[0])
            options = (first.given if first else "").split("\n")
            advice = ", and then ".join(command("label", workspace, run, option) for option in options)
            raise _refusal(run, "labels", lacking, advice)
        log.info("Brought the labels of %d take(s) up to date, from stored model outputs.", len(stale))
        states |= zip(stale, thread_map(look, stale, workspace.threads), strict=True)
    return frozenset(name for name in names if states[name] == "partial")


def _selections(workspace: Workspace, run: Run, names: list[str]) -> frozenset[str]:
    source = selector_in_use(run) if names else None
    partial: set[str] = set()
    stale: Picked = {}

    def look(name: str) -> None:
        selections = SelectionsArtifact(run, workspace.take(name), source)
        if (found := selections.stored) is None:
            return
        if not selections.is_whole() and len(found.spans) < len(selections.take.clips):
            partial.add(name)
        # An older file whose selector is gone can be judged only by its views.
        fits = not source and not found.inputs and found.views == [view.name for view in selections.take.views]
        if selections.is_stale() and not fits:
            stale[name] = len(found.spans) if name in partial else None

    list(thread_map(look, names, workspace.threads))
    if stale and source is None:
        advice = f"{command('train', workspace, run)}, and then {command('select', workspace, run)}"
        raise _refusal(run, "selections", sorted(stale), advice)
    if stale and source:
        _select_again(workspace, run, source, stale)
    return frozenset(partial)


def _select_again(workspace: Workspace, run: Run, source: SelectorSource, stale: Picked) -> None:
    from langview.inference.executor import Clips, Executor
    from langview.models.selector.inference import select_takes, selection_stages

    stages = selection_stages(source.folder, source.card).all
    if lacking := Executor(workspace.output_cache).backlog(stages, Clips(workspace.take, stale)).units:
        raise _refusal(run, "selections", sorted({take for take, _ in lacking}), command("select", workspace, run))
    select_takes(Workspace.open(workspace.root, to_write=True), run, source, stale)
    log.info("Brought the selections of %d take(s) up to date, from stored model outputs.", len(stale))


def _refusal(run: Run, what: str, takes: list[str], advice: str) -> StaleError:
    which = f"the take {takes[0]!r}" + (f" and {len(takes) - 1:,} more" if len(takes) > 1 else "")
    return StaleError(
        f"{run.folder}: the {what} of {which} are stale, as the footage, the clips or the settings have changed. "
        f"Run {advice}."
    )
