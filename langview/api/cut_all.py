"""`cut_all`: a cut of every take of a workspace."""

from langview.config import ConfigLike, Overrides, load_settings
from langview.editing.batch import CutAllResult, cut_takes, output_pattern
from langview.editing.following import score_source
from langview.editing.rules import check_rules, read_rules
from langview.editing.steps import StepPredictor, step_source
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.parallel import thread_map
from langview.workspace import Workspace
from langview.workspace.settings import settings_for_hardware, settings_for_run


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
    workspace = Workspace.open(work)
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
