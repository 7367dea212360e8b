"""`langview.select` and `langview.load_selector`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from langview import runtime
from langview.config import ConfigLike, Overrides, load_settings
from langview.inference.monitor import record_timing
from langview.io import PathLike
from langview.models.encoders.backbones import named_backbone
from langview.models.selector.artifacts import SelectionsArtifact
from langview.models.selector.sources import (
    SelectorSource,
    default_selector,
    find_selector,
    find_selector_for,
    names_the_ready_one,
    put_in_use,
    selector_in_use,
)
from langview.parallel import thread_map
from langview.runtime.progress import log
from langview.training.resources import device_for
from langview.workspace import OutputCache, Picked, Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.settings import settings_for_run

if TYPE_CHECKING:
    from langview.models.selector.inference import Selector


@dataclass(frozen=True)
class SelectResult:
    """The state of the chosen takes after the call."""

    takes: int
    clips: int
    selected: int
    """Clips in which some view has a picture."""
    stale_takes: int
    """Takes that were not up to date before the call."""
    encoded: int
    """Clip-views that this call ran the encoder on."""
    problems: int
    path: str
    selector: str
    """`ready`, `own` for the run's own, or where it came from."""
    name: str
    """The run that has the selections: the one named, or the one beside it for trials."""


def select(
    work: PathLike,
    *,
    model: "PathLike | None" = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SelectResult:
    """Choose a view for every clip, from pixels alone. Takes that are up to date are left as they are.

    With no `model`, it applies the run's own selector, or else the one that it was last given, or else the ready one.
    A trained selector brings its own encoder and frame settings, so no preset changes the result.

    Args:
        work: The workspace.
        model: Another selector: a workspace, a selector's folder, a name on the Hugging Face Hub, or `ready`.
        name: The run.
        takes: A glob of the takes' names.
        limit: Stop after so many clips. No take is left with fewer selections than it has.
        overwrite: Let `limit` leave a take with fewer, or a trial of `model` outdate the other takes' selections.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key.

    Returns:
        The state of the chosen takes, and where their selections are.

    Raises:
        InputError: `model` is no selector, or no take matches.
        RunError: The encoder loads nowhere, or fails on clip after clip.
    """
    workspace = Workspace.open(work, to_write=True)
    request = RunRequest.of(workspace, name, takes, limit, overwrite)
    run, picked = request.run, request.picked
    settings = settings_for_run(run, config, overrides, stage="train", ask_hardware=False)
    if model is None:
        source = default_selector(workspace, run, settings.label.encoder)
    elif names_the_ready_one(model):
        source = SelectorSource.ready(workspace, settings.label.encoder)
    else:
        source = find_selector_for(run, model).kept_in(workspace)
    if model is not None and run.selection_files.names() and (used := selector_in_use(run)) and used.key != source.key:
        if request.is_trial and not request.may_replace and _has_selections_beyond(run, picked):
            run = request.beside("selections")
        else:
            log.warning("These selections replace those of %s.", used.title)
    put_in_use(run, source)

    def look(take: str) -> tuple[bool, int | None]:
        """Say whether the take is up to date, and to how many clips the call reaches."""
        selections, clips = SelectionsArtifact(run, workspace.take(take), source), picked[take]
        if (found := selections.stored) is None:
            return False, clips
        reach = clips if clips is None or overwrite else max(clips, len(found.spans))
        return selections.state() == "done", reach

    looks = zip(picked, thread_map(look, picked, workspace.threads), strict=True)
    stale = {take: reach for take, (is_done, reach) in looks if not is_done}
    encoded = 0
    if stale:
        from langview.models.selector.inference import select_takes

        named_backbone(settings.train.encoder)
        log.info("Selecting with %s.", source.title)
        hardware = runtime.current_hardware(settings.wants_gpus)
        device = device_for(settings.train, hardware)
        with record_timing(run, "select", "selecting"):
            encoded = select_takes(workspace, run, source, stale, settings.media.decoder, device, hardware)
    run.save_settings("select", settings.dump("media") | {"selector": source.key})
    return _result(workspace, run, picked, len(stale), encoded, source.origin)


def load_selector(path: PathLike, name: str = "main") -> "Selector":
    """Load a selector. It works without Ray.

    Args:
        path: A workspace, a selector's own folder, a name on the Hugging Face Hub, or `ready`.
        name: The run, where `path` is a workspace.

    Returns:
        The selector, whose `predict` scores spans of any take.

    Raises:
        InputError: No selector is there, or its files are damaged.
    """
    if names_the_ready_one(path):
        source = SelectorSource.ready(OutputCache.on_this_machine("selectors"), load_settings().label.encoder)
    else:
        source = find_selector(path, name)
    from langview.models.selector.inference import Selector

    return Selector.of(source)


def _has_selections_beyond(run: Run, picked: Picked) -> bool:
    def reaches_beyond(take: str) -> bool:
        limit = picked.get(take, 0)
        return limit is not None and (found := run.selections(take)) is not None and len(found.spans) > limit

    return any(map(reaches_beyond, run.selection_files.names()))


def _result(workspace: Workspace, run: Run, picked: Picked, stale: int, encoded: int, origin: str) -> SelectResult:
    troubled = set(run.problems.takes("select"))

    def count(take: str) -> tuple[int, int, int]:
        selections = run.selections(take)
        chosen = selections.chosen()[: picked[take]] if selections else []
        problems = len(run.problems.read("select", take)) if take in troubled else 0
        return len(chosen), sum(view is not None for view in chosen), problems

    clips, selected, problems = map(sum, zip(*thread_map(count, picked, workspace.threads), strict=True))
    path = run.selection_files.folder.uri
    return SelectResult(len(picked), clips, selected, stale, encoded, problems, path, origin, run.name)
