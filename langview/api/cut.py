"""`cut`: from a take, or each take of a workspace, to a finished video, or to a timeline for an editor."""

from dataclasses import replace

from langview.config import ConfigLike, Overrides, load_settings
from langview.editing.batch import CutAllResult, cut_takes, output_pattern
from langview.editing.following import score_source
from langview.editing.rules import check_rules, read_rules
from langview.editing.scores import from_file, from_selector, windows_to_score
from langview.editing.steps import StepFile, StepPredictor, step_source, with_steps
from langview.editing.take_cache import TakeCache, has_narrations
from langview.editing.target import (
    check_is_no_input,
    check_replaceable,
    check_subtitles,
    check_writable,
    checked_canvas,
)
from langview.editing.write import STAGE, CutResult, check_ending, write_cut
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.models.selector.sources import find_selector, names_the_ready_one
from langview.parallel import thread_map
from langview.records import Problem
from langview.runtime.progress import log
from langview.workspace import Workspace
from langview.workspace.settings import settings_for_hardware, settings_for_run

__all__ = ["CutAllResult", "CutResult", "cut", "cut_all"]


def cut(
    take: PathLike,
    out: PathLike,
    *,
    model: "PathLike | None" = None,
    scores: "PathLike | None" = None,
    steps: "PathLike | None" = None,
    name: str = "main",
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> CutResult:
    """Cut one take so that it shows the best view of each moment.

    With neither `model` nor `scores`, the views are scored against the take's narrations, and by the ready selector
    wherever there are none. What a model computes is kept in LangView's cache, so another shot length runs no model,
    and so is `import.sync`. With `import.transcribe`, what is said is written beside the cut as subtitles.

    Args:
        take: The take's folder.
        out: A video (.mp4) or a timeline (.otio, .fcpxml, .xml or .edl).
        model: A selector to follow: a workspace, a selector's folder, a name on the Hugging Face Hub, or `ready`.
        scores: A file of scores to follow.
        steps: The chapters, in place of the take's steps.csv: a file, a step model, or the word `predict`.
        name: The run, where `model` or `steps` is a workspace.
        overwrite: Replace a file that LangView did not write.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key.

    Returns:
        The shots and chapters, and the files that were written.

    Raises:
        InputError: The take, the scores, the settings or `out` cannot be used.
        RunError: A model or the store failed.
    """
    if model is not None and scores is not None:
        raise InputError("give either --model or --scores, not both.")
    source, target = Location.of(take), Location.of(out)
    if Workspace.is_at(source):
        raise InputError(f"{source}: this is a workspace. `langview.cut_all` cuts its takes.")
    check_ending(target)
    settings = load_settings(config, overrides)
    rules, chapters = read_rules(settings.cut), step_source(steps, model, name, settings.import_.encoding)
    check_writable(target)
    cache = TakeCache(source)
    settings = cache.with_remembered_sync(settings)
    recorded, problems = cache.read(load_settings(settings, {"import.transcribe": False}))
    check_is_no_input(target, recorded, [source])
    checked_canvas(recorded, target, settings.cut)
    given = chapters.of(recorded.name) if isinstance(chapters, StepFile) else None
    if isinstance(chapters, StepFile) and given is None:
        raise InputError(f"{chapters.location}: the file has no steps for take {recorded.name!r}.")
    inputs = [chapters.location] if isinstance(chapters, StepFile) else []
    check_replaceable(target, inputs, overwrite)
    if settings.import_.transcribe:
        check_subtitles(target, source, inputs, overwrite)
    check_rules(rules, [recorded])

    is_default = model is None and scores is None
    if is_default and settings.import_.transcribe and not has_narrations(recorded):
        recorded, problems = cache.read(settings)
    narrated = is_default and has_narrations(recorded)
    if narrated or isinstance(chapters, StepPredictor):
        settings = cache.with_remembered_sync(settings_for_hardware(config, overrides))
    if scores is not None:
        follows, scored = "scores", from_file(recorded, Location.of(scores), settings.import_.encoding)
    elif narrated:
        follows, (scored, unscored) = "narrations", cache.scored(recorded, settings)
        problems += unscored
        if windows_to_score(recorded, settings, scored):
            log.info("The ready selector scores the gaps between the narrations.")
            scored = from_selector(recorded, cache.ready(settings), settings, cache.outputs, scored)
    else:
        if model is None:
            log.info("The take has no narrations, so the ready selector chooses, by motion and by close-ups.")
        selector = cache.ready(settings) if model is None or names_the_ready_one(model) else find_selector(model, name)
        follows, scored = selector.origin, from_selector(recorded, selector, settings, cache.outputs)

    if isinstance(chapters, StepFile):
        recorded = with_steps(recorded, given)
    elif isinstance(chapters, StepPredictor):
        predicted, unnamed = chapters.of(recorded, scored, settings)
        recorded, problems = with_steps(recorded, predicted), problems + unnamed
    said = cache.transcript(settings) if settings.import_.transcribe else []
    if settings.import_.transcribe and not said:
        problems.append(Problem(take=recorded.name, stage=STAGE, reason="no speech was found, so no subtitles."))
    result, unmet = write_cut(recorded, scored, target, settings, inputs, said)
    for problem in problems + unmet:
        log.warning("%s", problem.reason)
    return replace(result, follows=follows, problems=len(problems + unmet))


def cut_all(
    work: PathLike,
    out: PathLike,
    *,
    model: "PathLike | None" = None,
    scores: "PathLike | None" = None,
    steps: "PathLike | None" = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> CutAllResult:
    """Cut the takes of a workspace, spread over Ray. Cuts that are up to date are left as they are.

    With neither `model` nor `scores`, each take follows its labels, and the ready selector between narrations. With no
    labels it follows its selections, and with no narrations either, the selector that `select` would apply. People's
    corrections win over all of these.

    Args:
        work: The workspace.
        out: A folder for videos, or a name with `{take}` in it, such as `cuts/{take}.otio`.
        model: A selector to follow: a workspace, a selector's folder, a name on the Hugging Face Hub, or `ready`.
        scores: A file of scores to follow.
        steps: The chapters, in place of the takes' own steps: a file, a step model, or the word `predict`.
        name: The run.
        takes: A glob for the names of the takes to cut.
        limit: Cut only the takes that hold the first so many clips.
        overwrite: Replace files that LangView did not write.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key.

    Returns:
        Each take's cut, or why it has none.

    Raises:
        InputError: The labels are stale, or no take could be cut for a fault of the input.
        RunError: No take could be cut, since a model or the store failed.
    """
    if model is not None and scores is not None:
        raise InputError("give either --model or --scores, not both.")
    workspace = Workspace.open(work, to_write=True)
    run, names = workspace.run(name), list(workspace.pick(takes, limit))
    pattern = output_pattern(Location.of(out), len(names))
    settings = load_settings(config, overrides)
    chapters = step_source(steps, model, name, settings.import_.encoding)
    if isinstance(chapters, StepPredictor):
        settings = settings_for_hardware(config, overrides)
    check_rules(read_rules(settings.cut), thread_map(workspace.take, names, workspace.threads))
    encoder = settings_for_run(run, config, overrides, ask_hardware=False).label.encoder
    scores_of = score_source(workspace, run, model, scores, names, settings, encoder)
    return cut_takes(workspace, run, names, pattern, scores_of, chapters, settings, overwrite)
