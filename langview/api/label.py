"""`langview.label`."""

from dataclasses import dataclass

from langview.config import ConfigLike, Overrides
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.labeling.from_file import FileLabels, GivenFile, note_the_file
from langview.labeling.relabel import Work, label_with_captioners
from langview.parallel import thread_map
from langview.workspace import Picked, Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.settings import resolve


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
    """By model, the clip-views that it ran on."""
    left: dict[str, int]
    """By model, the clip-views that it would run on. Only a dry run fills this in."""
    is_upper_bound: bool
    """Whether the captioners' counts in `left`, and the estimate, include views that the cascade is yet to drop."""
    estimated_hours: float | None
    """For a dry run: what is left, at the rates measured here, or else by arithmetic. None with neither."""
    is_by_arithmetic: bool
    """Whether that comes from the captioners' arithmetic and the GPUs' peak rate, and from no measurement."""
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
    """Score the views of every narrated clip, and label each clip with its best views.

    Only what is missing or stale is computed. What would cost the run labels that it does not make anew goes into
    the run `NAME+trial`.

    Args:
        work: The workspace.
        captions: A file of captions to score. No model is loaded.
        scores: A file of scores to label by. No model is loaded.
        name: The run.
        takes: A glob for the names of the takes to label.
        limit: Label only this many clips.
        dry_run: Count what is left to do, and change nothing.
        refresh: Work out the frozen statistics anew, which can change old labels.
        overwrite: Replace the run's labels in any case, also those that a file gave.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key, such as `{"label.frames": 4}`.

    Returns:
        The counts of the chosen takes, and the run that has their labels.

    Raises:
        InputError: The workspace, a file or a setting is wrong, or two arguments exclude each other.
        RunError: A model or the storage failed. What was finished is kept.
    """
    if captions is not None and scores is not None:
        raise InputError("give --captions or --scores, not both.")
    if dry_run and refresh:
        raise InputError("--refresh changes the workspace, so it cannot be part of a dry run.")
    workspace = Workspace.open(work, to_write=not dry_run)
    request, source = RunRequest.of(workspace, name, takes, limit, overwrite), captions if scores is None else scores
    chosen = resolve(request.run, "label", config, overrides, ask_hardware=source is None)
    file, encoding = None, chosen.settings.import_.encoding
    if source is not None:
        file = GivenFile(
            Location.of(source), "caption" if scores is None else "score", workspace.take_names(), encoding
        )
    if dry_run:
        workspace.frozen = workspace.frozen.trial()
        chosen.announce(dry_run=True)
    else:
        note_the_file(workspace, request.run)
    if file is None:
        run, done = label_with_captioners(workspace, request, chosen, dry_run=dry_run, refresh=refresh)
    else:
        labels = FileLabels(workspace, request.picked, chosen.settings, file)
        run, done = request.run if dry_run else labels.apply(request, chosen, refresh), Work(len(labels.takes))
    return _result(workspace, run, request.picked, done)


def _result(workspace: Workspace, run: Run, picked: Picked, done: Work) -> LabelResult:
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
        is_upper_bound=done.is_upper_bound,
        estimated_hours=done.hours,
        is_by_arithmetic=done.is_by_arithmetic,
        problems=problems,
        path=run.label_files.folder.uri,
        name=run.name,
    )
