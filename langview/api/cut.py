"""`cut`: from a take to a finished video, or to a timeline for an editor."""

from dataclasses import replace

from langview.config import ConfigLike, Overrides, load_settings
from langview.datasets.building import read_one_take, reclassify_sounds
from langview.datasets.layouts import read_source
from langview.datasets.sync import needs_placing
from langview.editing.rules import check_rules, read_rules
from langview.editing.scores import from_file, from_selector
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
from langview.records import Problem
from langview.runtime.progress import log
from langview.workspace import Workspace
from langview.workspace.settings import settings_for_hardware

__all__ = ["CutResult", "cut"]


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

    With neither `model` nor `scores`, a captioner scores the views against the take's narrations. What a model computes
    is kept in LangView's cache, so another shot length runs no model. With `import.transcribe`, what is said is
    written beside the cut as subtitles.

    Args:
        take: The take's folder.
        out: A video (.mp4) or a timeline (.otio, .fcpxml, .xml or .edl).
        model: A trained selector to follow: a workspace or a selector's folder.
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
    recorded, problems = read_one_take(
        source, load_settings(settings, {"import.transcribe": False, "import.sync": "none"})
    )
    check_is_no_input(target, recorded, [source])
    checked_canvas(recorded, target, settings.cut)
    given = chapters.of(recorded.name) if isinstance(chapters, StepFile) else None
    if isinstance(chapters, StepFile) and given is None:
        raise InputError(f"{chapters.location}: the file has no steps for take {recorded.name!r}.")
    check_writable(target)
    inputs = [chapters.location] if isinstance(chapters, StepFile) else []
    check_replaceable(target, inputs, overwrite)
    if settings.import_.transcribe:
        check_subtitles(target, source, inputs, overwrite)

    cache = TakeCache(source, recorded.name)
    _, (plan,) = read_source(source, settings.import_)
    reclassify_sounds(plan, recorded.views)
    if settings.import_.sync != "none" and needs_placing(plan, settings.import_):
        recorded, problems = cache.synced(settings)
    check_rules(rules, [recorded])
    narrated = model is None and scores is None
    if narrated and not has_narrations(recorded) and not settings.import_.transcribe:
        raise InputError(
            f"{source}: the take has no narrations. Use --transcribe, a narrations file, --model or --scores."
        )
    if narrated or isinstance(chapters, StepPredictor):
        settings = settings_for_hardware(config, overrides)
    if narrated:
        recorded, scored, problems = cache.scored(settings)
    elif scores is not None:
        scored = from_file(recorded, Location.of(scores), settings.import_.encoding)
    elif model is not None:
        from langview.api.select import load_selector

        scored = from_selector(recorded, load_selector(model, name), settings, cache.outputs)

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
    return replace(result, problems=len(problems + unmet))
