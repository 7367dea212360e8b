"""`langview.label`."""

from dataclasses import dataclass

from langview import runtime
from langview.config import ConfigLike, Overrides
from langview.errors import InputError
from langview.inference.monitor import recorded
from langview.io import Location, PathLike
from langview.labeling import relabel
from langview.labeling.current import command
from langview.labeling.from_file import FileLabels, GivenFile, note_the_file
from langview.labeling.stamps import refresh_statistics
from langview.models.selector.card import read_card
from langview.parallel import thread_map
from langview.workspace import Picked, Run, Workspace
from langview.workspace.artifacts import Request
from langview.workspace.settings import RunSettings, resolve


@dataclass(frozen=True)
class LabelResult:
    """The state of the chosen takes after the call."""

    takes: int
    clips: int
    """Those with a narration."""
    labelled: int
    ties: int
    """Labels with more than one view."""
    stale_takes: int
    """Takes that were not up to date before the call."""
    computed: dict[str, int]
    """By captioner, the clip-views that it ran on."""
    left: dict[str, int]
    """By captioner, the clip-views that it would run on. Only a dry run fills this in."""
    estimated_hours: float | None
    """For a dry run: what is left, at the rates measured in this workspace. None where a captioner has none yet."""
    problems: int
    path: str
    name: str
    """The run that has the labels: the one named, or the one beside it for trials."""


def label(
    work: PathLike,
    *,
    captions: "PathLike | None" = None,
    scores: "PathLike | None" = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    dry_run: bool = False,
    refresh: bool = False,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> LabelResult:
    """Score every view of every narrated clip, and label each clip with its best views.

    Only what is missing or stale is computed. With a file of `captions` or of `scores`, no model is loaded.
    `dry_run` changes nothing. `refresh` works out the frozen statistics anew, which can change old labels.
    What would cost the run labels that it does not make anew goes into the run `NAME+trial`, unless `overwrite` is set.
    """
    if captions is not None and scores is not None:
        raise InputError("give --captions or --scores, not both.")
    if dry_run and refresh:
        raise InputError("--refresh changes the workspace, so it cannot be part of a dry run.")
    workspace = Workspace.open(work)
    call, source = Request.of(workspace, name, takes, limit, overwrite), captions if scores is None else scores
    chosen = resolve(call.run, "label", config, overrides, ask_hardware=source is None)
    file, encoding = None, chosen.settings.import_.encoding
    if source is not None:
        file = GivenFile(
            Location.of(source), "caption" if scores is None else "score", workspace.take_names(), encoding
        )
    if dry_run:
        workspace.frozen = workspace.frozen.trial()
        chosen.announce()
    else:
        note_the_file(workspace, call.run)
    if file is None:
        run, done = _from_captioners(workspace, call, chosen, dry_run, refresh)
    else:
        run, done = _from_file(workspace, call, chosen, file, dry_run, refresh)
    return _result(workspace, run, call.picked, done)


def _from_captioners(
    workspace: Workspace, call: Request, chosen: RunSettings, dry_run: bool, refresh: bool
) -> tuple[Run, relabel.Work]:
    run, settings = call.run, chosen.settings
    captioning = relabel.Captioning(workspace, run, settings, runtime.current_hardware(settings.wants_gpus))
    if settings.finetune.enabled and captioning.untuned and not (dry_run or call.is_trial):
        raise InputError(
            f"`finetune.enabled` is true, and the captioner {captioning.untuned[0]} is not fine-tuned. Run "
            f"{command('finetune', workspace, run)} with the same settings, or add --set finetune.enabled=false."
        )
    if refresh:
        refresh_statistics(workspace)
    if dry_run:
        return run, relabel.from_captioners(
            workspace, run, call.picked, captioning, dry_run=True, overwrite=call.overwrite
        )
    if call.is_trial and not call.may_replace:
        outdates = captioning.outdates(run) and relabel.has_labels_beyond(workspace, run, call.picked)
        if outdates or _learns_from_another(run):
            run = call.beside_the_labels()
    with (
        chosen.remembered_by(run),
        recorded(run, "label", "planning and scoring", settings.label.scorer, only_with_passes=True),
    ):
        return run, relabel.from_captioners(
            workspace, run, call.picked, captioning, dry_run=False, overwrite=call.overwrite
        )


def _from_file(
    workspace: Workspace, call: Request, chosen: RunSettings, file: GivenFile, dry_run: bool, refresh: bool
) -> tuple[Run, relabel.Work]:
    run, labels = call.run, FileLabels(workspace, call.picked, chosen.settings, file)
    if not dry_run:
        if refresh:
            refresh_statistics(workspace)
        is_few = call.is_trial and _learns_from_another(run)
        if not call.may_replace and (is_few or labels.would_lose_labels(run, call.is_trial)):
            run = call.beside_the_labels()
        with chosen.remembered_by(run):
            labels.save(run, call.overwrite)
    return run, relabel.Work(len(labels.takes))


def _learns_from_another(run: Run) -> bool:
    """With a few labels of its own, such a run would next be trained on those alone."""
    card = None if run.label_files.names() else read_card(run.selector)
    return card is not None and card.settings.get("labels") is None


def _result(workspace: Workspace, run: Run, picked: Picked, done: relabel.Work) -> LabelResult:
    troubled = set(run.problems.takes("label"))

    def count(name: str) -> tuple[int, int, int, int]:
        spans = {clip.span for clip in workspace.take(name).clips[: picked[name]] if clip.narrations}
        labels = run.labels(name)
        winners = labels.best.sum(axis=1)[[span in spans for span in labels.spans]].tolist() if labels else []
        problems = len(run.problems.read("label", name)) if name in troubled else 0
        return len(spans), len(winners), sum(count > 1 for count in winners), problems

    clips, labelled, ties, problems = map(sum, zip(*thread_map(count, picked, workspace.threads), strict=True))
    return LabelResult(
        takes=len(picked),
        clips=clips,
        labelled=labelled,
        ties=ties,
        stale_takes=done.stale_takes,
        computed=done.computed,
        left=done.left,
        estimated_hours=done.hours,
        problems=problems,
        path=run.label_files.folder.uri,
        name=run.name,
    )
