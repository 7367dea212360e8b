"""Having each run's selector choose on the evaluated clips."""

import functools
from collections.abc import Callable

from langview import runtime
from langview.config import Settings
from langview.evaluation.choices import selector_likings
from langview.evaluation.ranking import Liking, Marks
from langview.evaluation.scope import Scope
from langview.models.selector.card import Card
from langview.models.selector.job import device_for
from langview.models.selector.state import selection_state
from langview.records import Take
from langview.workspace import Run, Workspace


def bring_up_to_date(workspace: Workspace, run: Run, card: Card, scope: Scope, settings: Settings) -> None:
    """Select anew in each take whose selections are missing, or come from an earlier selector."""
    stale = [name for name in scope.picked if selection_state(workspace, run, workspace.take(name)) != "done"]
    if stale:
        from langview.models.selector.inference import select_takes

        device = device_for(settings.train, runtime.current_hardware(settings.wants_gpus))
        select_takes(workspace, run, card, dict.fromkeys(stale), settings.media.decoder, device)


def with_fewer_views(workspace: Workspace, cards: dict[str, Card]) -> Callable[[Take, Marks], dict[str, Liking]]:
    """Give a function that asks the selectors again, about some views only.

    A selector weighs views against each other, so its stored choices draw on cameras that a smaller rig lacks.
    """
    from langview.models.selector.inference import Selector, from_tokens, selection_stage, too_many_views
    from langview.models.selector.tokens import Tokens, read_tokens

    selectors = {name: Selector(workspace.run(name).selector, card) for name, card in cards.items()}
    keys = {name: selection_stage(workspace.run(name).selector, card, "cpu").key for name, card in cards.items()}

    @functools.lru_cache(maxsize=len(cards))
    def tokens(key: str, take: Take) -> list[list[Tokens | None]]:
        return read_tokens(workspace.outputs(key), take.views, [clip.span for clip in take.clips])

    def likings(take: Take, present: Marks) -> dict[str, Liking]:
        found: dict[str, Liking] = {}
        for name, selector in selectors.items():
            if not too_many_views(cards[name], take):
                shown = [
                    [seen if there else None for seen, there in zip(clip, present, strict=True)]
                    for clip in tokens(keys[name], take)
                ]
                found |= selector_likings(name, from_tokens(selector, shown, len(take.views)))
        return found

    return likings
