"""`cut`: from a take to a finished video."""

from dataclasses import dataclass

from langview import models
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.datasets import read_one_take
from langview.editing.edit import sound_sources
from langview.editing.scores import Scores, from_file, from_labels, from_selector
from langview.editing.write import check_ending, check_is_no_input, write_edit
from langview.errors import InputError
from langview.keys import digest
from langview.media.render_edit import Chapter
from langview.progress import log
from langview.records import Problem, Take
from langview.storage import Location, PathLike
from langview.workspace import Workspace


@dataclass(frozen=True)
class Shot:
    start: float
    end: float
    view: str


@dataclass(frozen=True)
class CutResult:
    """Times are seconds, the same in the take and in the video."""

    shots: tuple[Shot, ...]
    chapters: tuple[Chapter, ...]
    duration: float
    width: int
    height: int
    fps: float
    has_sound: bool
    problems: int
    path: str


def cut(
    take: PathLike,
    out: PathLike,
    *,
    model: "PathLike | None" = None,
    scores: "PathLike | None" = None,
    name: str = "main",
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> CutResult:
    """Cut the take in the folder `take` into one video, `out`, that shows the best view of each moment.

    The scores come from `model` (a workspace, whose run `name` is used, or a selector's folder), from the
    file `scores`, or with neither from the take's narrations. What a model computes is kept in LangView's
    cache, so another shot length runs no model.
    """
    if model is not None and scores is not None:
        raise InputError("give either --model or --scores, not both.")
    source, target = Location.of(take), Location.of(out)
    check_ending(target)
    settings = load_settings(config, overrides)
    # Only narrations need speech. For them `import` does the listening below, and remembers what it heard.
    by_narrations = model is None and scores is None
    unheard = {"import.transcribe": False} | ({"import.sync": "none"} if by_narrations else {})
    recorded, problems = read_one_take(source, load_settings(settings, unheard))
    check_is_no_input(target, recorded, source)
    sound_sources(recorded, settings.cut.sound)  # a wrong name should fail before any model runs

    cache = Location.of(models.cache_folder()) / "cuts"
    if scores is not None:
        scored = from_file(recorded, Location.of(scores))
    elif model is not None:
        from langview.api.select import load_selector

        scored = from_selector(recorded, load_selector(model, name), settings.cut.window_seconds, cache / "windows")
    else:
        work = cache / digest(source.uri)
        recorded, problems = _imported(recorded.name, source, work, settings)
        scored, unlabelled = _labelled(recorded, source, work, config, overrides)
        problems += unlabelled

    edit, left_out = write_edit(recorded, scored, target, settings)
    problems += left_out
    for problem in problems:
        log.warning("%s", problem.reason)
    canvas = edit.canvas
    return CutResult(
        shots=tuple(Shot(canvas.seconds(shot.first), canvas.seconds(shot.stop), shot.view.name) for shot in edit.shots),
        chapters=edit.chapters,
        duration=canvas.seconds(canvas.frames),
        width=canvas.width,
        height=canvas.height,
        fps=float(canvas.rate),
        has_sound=bool(edit.sounds),
        problems=len(problems),
        path=target.uri,
    )


def _imported(name: str, source: Location, work: Location, settings: Settings) -> tuple[Take, list[Problem]]:
    from langview.api.importing import import_

    # Left unset, these would follow an earlier cut of the take, through a workspace that the user never sees.
    pinned = {"import.sync": settings.import_.sync or "none", "import.transcribe": bool(settings.import_.transcribe)}
    problems = list(import_(source, work, config=settings, overrides=pinned).set_aside)
    take = Workspace.open(work).take(name)
    if not any(clip.narrations for clip in take.clips):
        speech = ", and no speech was found. Use" if settings.import_.transcribe else ". Use --transcribe,"
        raise InputError(f"{source}: the take has no narrations{speech} a narrations file, --model or --scores.")
    return take, problems


def _labelled(
    take: Take, source: Location, work: Location, config: ConfigLike, overrides: Overrides
) -> tuple[Scores, list[Problem]]:
    from langview.api.label import label

    label(work, config=config, overrides=overrides)
    run = Workspace.open(work).run("main")
    labels, problems = run.labels(take.name), list(run.problems)
    if labels is None or not labels.best.any():
        raise InputError(f"{source}: no clip could be scored. {problems[0].reason if problems else ''}".strip())
    return from_labels(take, labels), problems
