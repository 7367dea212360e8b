"""`langview.select` and `langview.load_selector`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from langview import runtime
from langview.config import ConfigLike, Overrides
from langview.inference.monitor import record_timing
from langview.io import Location, PathLike
from langview.models.encoders.pinned import named_plugin
from langview.models.selector.artifacts import SelectionsArtifact
from langview.models.selector.card import card_of, find_selector
from langview.parallel import thread_map
from langview.training.resources import device_for
from langview.workspace import Picked, Run, Workspace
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


def select(
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SelectResult:
    """Apply a run's selector to every clip, from pixels alone. Takes that are up to date are left as they are.

    The selector brings its own encoder and frame settings, so no preset changes the result.

    Args:
        work: The workspace.
        name: The run whose selector is applied.
        takes: A glob of the takes' names.
        limit: Stop after so many clips. No take is left with fewer selections than it has.
        overwrite: Let `limit` leave a take with fewer.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key.

    Returns:
        The state of the chosen takes, and where their selections are.

    Raises:
        InputError: The run has no selector, or no take matches.
        RunError: The encoder loads nowhere, or fails on clip after clip.
    """
    workspace = Workspace.open(work)
    run = workspace.run(name)
    picked = workspace.pick(takes, limit)
    settings = settings_for_run(run, config, overrides, stage="train", ask_hardware=False)
    card = card_of(run)

    def look(take: str) -> tuple[bool, int | None]:
        """Say whether the take is up to date, and to how many clips the call reaches."""
        selections, clips = SelectionsArtifact(run, workspace.take(take), card), picked[take]
        if (found := selections.stored) is None:
            return False, clips
        reach = clips if clips is None or overwrite else max(clips, len(found.spans))
        return selections.state() == "done", reach

    looks = zip(picked, thread_map(look, picked, workspace.threads), strict=True)
    stale = {take: reach for take, (is_done, reach) in looks if not is_done}
    encoded = 0
    if stale:
        from langview.models.selector.inference import select_takes

        named_plugin(settings.train.encoder)
        device = device_for(settings.train, runtime.current_hardware(settings.wants_gpus))
        with record_timing(run, "select", "selecting"):
            encoded = select_takes(workspace, run, card, stale, settings.media.decoder, device)
    run.save_settings("select", settings.dump("media") | {"selector": card.key})
    return _result(workspace, run, picked, len(stale), encoded)


def load_selector(path: PathLike, name: str = "main") -> "Selector":
    """Load a trained selector. It works without Ray.

    Args:
        path: A workspace, or a selector's own folder.
        name: The run, where `path` is a workspace.

    Returns:
        The selector, whose `predict` scores spans of any take.

    Raises:
        InputError: No selector is there, or its files are damaged.
    """
    folder, card = find_selector(Location.of(path), name)
    from langview.models.selector.inference import Selector

    return Selector(folder, card)


def _result(workspace: Workspace, run: Run, picked: Picked, stale_takes: int, encoded: int) -> SelectResult:
    troubled = set(run.problems.takes("select"))

    def count(take: str) -> tuple[int, int, int]:
        selections = run.selections(take)
        chosen = selections.chosen()[: picked[take]] if selections else []
        problems = len(run.problems.read("select", take)) if take in troubled else 0
        return len(chosen), sum(view is not None for view in chosen), problems

    clips, selected, problems = map(sum, zip(*thread_map(count, picked, workspace.threads), strict=True))
    return SelectResult(len(picked), clips, selected, stale_takes, encoded, problems, run.selection_files.folder.uri)
