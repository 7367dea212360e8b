"""`langview.demo`."""

from dataclasses import dataclass
from statistics import fmean

from langview.api.cut import CutResult, cut
from langview.api.run import RunResult, run
from langview.config import ConfigLike, Overrides
from langview.config.load import given_values
from langview.datasets.rig import VISIBLE, is_rig, read_visibility, render_rig
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.workspace import Run, Workspace
from langview.workspace.settings import settings_for_run


@dataclass(frozen=True)
class Visibility:
    """How often each way of choosing picks a view in which the action is truly visible, from 0 to 1."""

    clips: int
    unseen_clips: int
    labels: float
    """Over all clips. A tie counts as a random pick among its views."""
    selector: float
    """Over the takes that took no part in training."""
    best_fixed_camera: float
    """Each take's best camera, chosen in hindsight."""
    chance: float


@dataclass(frozen=True)
class DemoResult:
    run: RunResult
    cut: CutResult
    visible: Visibility


def demo(
    work: PathLike = "langview-demo", *, overwrite: bool = False, config: ConfigLike = None, overrides: Overrides = None
) -> DemoResult:
    """Render the synthetic rig, run the main job on it, and cut a take that the selector never saw.

    Args:
        work: A folder for the footage, the workspace and the cut.
        overwrite: Replace an earlier demo's results, where the settings have changed.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key, such as `{"label.frames": 4}`.

    Returns:
        The results of `run` and `cut`, and how often the chosen views truly show the action.

    Raises:
        InputError: A setting is wrong, or `work` holds takes or footage that are not the demo's.
        RunError: A stage could not finish.
    """
    given_values(config)  # a wrong file should fail before anything is rendered
    root = Location.of(work)
    footage = root / "footage"
    if not is_rig(footage) and (footage.entries() or Workspace(root).take_names()):
        raise InputError(f"{root}: this holds takes or footage that are not the demo's. Name a new folder.")
    workspace = Workspace.create(work)
    render_rig(footage)
    ran = run(footage, work, overwrite=overwrite, config=config, overrides=overrides)
    settings = settings_for_run(workspace.run("main"), config, overrides)
    unseen = [take.name for take in workspace.takes() if all(clip.split == "test" for clip in take.clips)]
    video = cut(footage / unseen[0], workspace.root / "cut.mp4", model=work, overwrite=overwrite, config=settings)
    return DemoResult(ran, video, _judge(footage, workspace.run("main"), unseen))


def _judge(footage: Location, results: Run, unseen: list[str]) -> Visibility:
    takes: dict[str, dict[tuple[float, float], dict[str, bool]]] = {}
    for (take, start, end), shares in read_visibility(footage).items():
        takes.setdefault(take, {})[start, end] = {view: share >= VISIBLE for view, share in shares.items()}
    by_labels: list[float] = []
    by_selector: list[bool] = []
    by_chance: list[float] = []
    by_fixed = 0
    for take, clips in takes.items():
        labels, selections = results.labels(take), results.selections(take)
        best = dict(zip(labels.spans, labels.best, strict=True)) if labels else {}
        chosen = dict(zip(selections.spans, selections.chosen(), strict=True)) if selections else {}
        by_fixed += max(sum(visible[view] for visible in clips.values()) for view in next(iter(clips.values())))
        for span, visible in clips.items():
            picks = (
                [view for view, wins in zip(labels.views, best[span], strict=True) if wins]
                if labels and span in best
                else []
            )
            by_labels.append(fmean([visible[view] for view in picks] or [0]))
            by_chance.append(fmean(visible.values()))
            if take in unseen:
                by_selector.append(visible.get(chosen.get(span) or "", False))
    count = len(by_labels)
    return Visibility(count, len(by_selector), fmean(by_labels), fmean(by_selector), by_fixed / count, fmean(by_chance))
