"""Whether a run's selector and selections are up to date. It needs neither torch nor Ray."""

from typing import Literal, TypeAlias

from langview.config.train import TrainSettings
from langview.errors import InputError
from langview.keys import digest
from langview.models.selector.card import Card, read_card
from langview.models.selector.examples import collect_examples, labels_run
from langview.models.selector.job import inputs_key
from langview.records import Take
from langview.workspace import Run, Workspace

State: TypeAlias = Literal["left", "stale", "failed", "done"]


def selector_state(workspace: Workspace, run: Run) -> State:
    """Say whether the selector is what training on all takes, with the run's stored settings, would give now."""
    card = read_card(run.selector)
    if card is None:
        return "left"
    settings = TrainSettings.model_validate((run.settings("train") or {}).get("train", card.settings))
    try:
        examples = collect_examples(workspace, labels_run(workspace, run, settings.labels), workspace.pick())
    except InputError:
        return "stale"
    return "done" if card.inputs == inputs_key(settings, examples) else "stale"


def selection_state(workspace: Workspace, run: Run, take: Take) -> State:
    """Say whether every clip of the take has been judged by the run's present selector."""
    selections, card = run.selections(take.name), read_card(run.selector)
    if selections is None:
        return "left"
    if card is None or (selections.inputs or selections.stamp) != selection_stamp(card, take):
        return "stale"
    return "done" if selections.stamp else "failed" if run.problems.read("select", take.name) else "left"


def selection_stamp(card: Card, take: Take) -> str:
    return digest(card.key, [(view.name, view.key) for view in take.views], [clip.span for clip in take.clips])
