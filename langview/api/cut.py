"""`cut`: from a take to a finished video, or to a timeline for an editor."""

from dataclasses import replace

from langview.api.cut_narrations import Narrated
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.datasets.building import read_one_take
from langview.datasets.layouts import read_source
from langview.datasets.manifest import ImportManifest
from langview.datasets.sync import needs_placing
from langview.editing.rules import check_rules, read_rules
from langview.editing.scores import from_file, from_selector
from langview.editing.steps import StepFile, StepPredictor, step_source, with_steps
from langview.editing.target import (
    check_is_no_input,
    check_replaceable,
    check_subtitles,
    check_writable,
    checked_canvas,
)
from langview.editing.write import STAGE, CutResult, check_ending, write_cut
from langview.errors import InputError
from langview.io import Location, PathLike, pretrained
from langview.keys import digest
from langview.records import Clip, Problem, Take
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

    cache = Location.of(pretrained.cache_folder()) / "cuts"
    work = cache / digest(source.uri)
    if settings.import_.sync != "none" and needs_placing(read_source(source, settings.import_)[1][0], settings.import_):
        recorded, problems = _in_step(recorded.name, source, work, settings)
    check_rules(rules, [recorded])
    narrated = Narrated(recorded, source, work, settings) if model is None and scores is None else None
    if narrated or isinstance(chapters, StepPredictor):
        settings = settings_for_hardware(config, overrides)
    if narrated:
        recorded, scored, problems = narrated.scored(settings)
    elif scores is not None:
        scored = from_file(recorded, Location.of(scores), settings.import_.encoding)
    elif model is not None:
        from langview.api.select import load_selector

        scored = from_selector(recorded, load_selector(model, name), settings, cache / "outputs")

    if isinstance(chapters, StepFile):
        recorded = with_steps(recorded, given)
    elif isinstance(chapters, StepPredictor):
        predicted, unnamed = chapters.of(recorded, scored, settings)
        recorded, problems = with_steps(recorded, predicted), problems + unnamed
    said = _transcript(recorded.name, source, work, settings) if settings.import_.transcribe else []
    if settings.import_.transcribe and not said:
        problems.append(Problem(take=recorded.name, stage=STAGE, reason="no speech was found, so no subtitles."))
    result, unmet = write_cut(recorded, scored, target, settings, inputs, said)
    for problem in problems + unmet:
        log.warning("%s", problem.reason)
    return replace(result, problems=len(problems + unmet))


def _transcript(name: str, source: Location, work: Location, settings: Settings) -> list[Clip]:
    """Give what is said, whatever the take's narrations say. Speech that was scored is not transcribed again."""
    manifest = ImportManifest(Workspace.create(work).root)
    cache = manifest.cache(name)
    take, _ = read_one_take(source, settings, cache, narrations=False)
    manifest.save_cache(name, cache)
    return [clip for clip in take.clips if clip.narrations]


def _in_step(name: str, source: Location, work: Location, settings: Settings) -> tuple[Take, list[Problem]]:
    """Find the offsets from sound. They are remembered where `import` looks for them too."""
    manifest = ImportManifest(Workspace.create(work).root)
    cache = manifest.cache(name)
    found = read_one_take(source, load_settings(settings, {"import.transcribe": False}), cache)
    manifest.save_cache(name, cache)
    return found
