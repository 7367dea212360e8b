"""`langview.label`."""

from dataclasses import dataclass

from langview import runtime
from langview.api.settings import settings_for_hardware
from langview.config import ConfigLike, Overrides, load_settings
from langview.errors import InputError
from langview.labeling import relabel
from langview.labeling.given import GivenFile
from langview.labeling.stamps import refresh_statistics
from langview.parallel import thread_map
from langview.storage import Location, PathLike
from langview.streaming.timing import recorded
from langview.workspace import Picked, Run, Workspace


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
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> LabelResult:
    """Score every view of every narrated clip, and label each clip with its best views.

    Only what is missing or stale is computed. With a file of `captions` or of `scores`, no model is loaded.
    `dry_run` changes nothing. `refresh` works out the frozen statistics anew, which can change old labels.
    """
    if captions is not None and scores is not None:
        raise InputError("give --captions or --scores, not both.")
    if dry_run and refresh:
        raise InputError("--refresh changes the workspace, so it cannot be part of a dry run.")
    workspace = Workspace.open(work)
    run = workspace.run(name)
    picked = workspace.pick(takes, limit)
    source = captions if scores is None else scores
    settings = settings_for_hardware(config, overrides) if source is None else load_settings(config, overrides)
    file = None
    if source is not None:
        file = GivenFile(Location.of(source), "caption" if scores is None else "score", settings.import_.encoding)
    if dry_run:
        workspace.frozen = workspace.frozen.trial()
    if refresh:
        refresh_statistics(workspace)
    if file is None:
        hardware = runtime.hardware(settings.wants_gpus)
        with recorded(run, "label", "planning and scoring", settings.label.scorer, only_with_passes=True):
            done = relabel.from_captioners(workspace, run, picked, settings, hardware, dry_run)
    else:
        done = relabel.from_file(workspace, run, picked, settings, file, scores is None, dry_run)
    return _result(workspace, run, picked, done)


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
    )
