"""Whether a run's step model is up to date. It needs neither torch nor Ray."""

from langview.config.steps import StepsSettings
from langview.models.selector import card as selectors
from langview.models.selector.state import State
from langview.models.steps.card import folder_in, is_whole, read_card
from langview.models.steps.examples import takes_stamp
from langview.models.steps.features import selector_folder
from langview.parallel import thread_map
from langview.workspace import Run, Workspace


def step_model_state(workspace: Workspace, run: Run) -> State:
    """Say whether the step model is what training on all takes, with the run's stored settings, would give now.

    Feature files lie outside the workspace, so a model of those is judged by its settings alone.
    """
    folder = folder_in(run)
    card = read_card(folder)
    if card is None:
        return "left"
    settings = StepsSettings.model_validate((run.settings("steps") or {}).get("steps", card.recipe))
    if settings.recipe() != card.recipe or not is_whole(folder, card):
        return "stale"
    if card.sight is None:
        return "done"
    selector = selectors.read_card(selector_folder(workspace, run))
    takes = thread_map(workspace.take, workspace.first_names().in_order(workspace.take_names()), workspace.threads)
    now = takes_stamp(takes), selector and selector.key, settings.window_seconds, settings.max_windows
    then = card.takes, card.sight.selector, card.sight.window_seconds, card.sight.max_windows
    return "done" if now == then else "stale"
