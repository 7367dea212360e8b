"""The judgements that the review shows and makes, and the accuracy that follows from the blind ones."""

import secrets
from collections.abc import Callable, Sequence

import numpy as np

from langview.metrics.ranking import Accuracy, Marks, accuracy
from langview.parallel import thread_map
from langview.records import Span
from langview.reviewing.queues import Array, Choices, Place
from langview.workspace import Workspace
from langview.workspace.judgements import Judgement, sort_out


class Ledger:
    """Every change is stored before it shows here. It is for one thread at a time."""

    def __init__(self, workspace: Workspace, names: Sequence[str]) -> None:
        self._store = workspace.judgements
        judged = sorted(set(self._store.takes()).intersection(names))
        found = thread_map(
            lambda name: sort_out(workspace.take(name), self._store.read(name))[0], judged, workspace.threads
        )
        self._takes = dict(zip(judged, found, strict=True))
        self._earlier: dict[str, tuple[Place, bool, Judgement | None]] = {}
        self._sampled: dict[str, tuple[Array, Marks, Marks] | None] = {}

    def shown(self, take: str, blind: bool) -> dict[Span, Judgement]:
        """Give each clip's correction, or else its last judgement. The blind sample shows only its own."""
        seen = (each for each in self._takes.get(take, ()) if each.is_blind or not blind)
        return {each.span: each for each in sorted(seen, key=lambda each: (bool(each.good), each.made))}

    def done(self, blind: bool) -> dict[str, set[Span]]:
        return {take: set(self.shown(take, blind)) for take in self._takes}

    def corrected(self) -> int:
        return sum(len({each.span for each in judgements if each.good}) for judgements in self._takes.values())

    def change(self, place: Place, blind: bool, judgement: Judgement | None) -> str:
        """Replace or withdraw a clip's blind judgement, or its other one. Give a ticket that undoes this."""
        stored = self._store.of_clip(place.take, place.span)  # another command may have written it since the start
        ticket = secrets.token_hex(8)
        self._earlier[ticket] = place, blind, next((each for each in stored if each.is_blind == blind), None)
        self._put(place, blind, judgement)
        return ticket

    def undo(self, ticket: str) -> Place | None:
        if ticket not in self._earlier:
            return None
        self._put(*self._earlier[ticket])
        return self._earlier[ticket][0]

    def accuracy(self, choices_of: Callable[[str], Choices | None]) -> Accuracy:
        for take in self._takes.keys() - self._sampled.keys():
            judgements = self.shown(take, blind=True)
            choices = choices_of(take) if judgements else None
            self._sampled[take] = choices and _marked(choices, judgements)
        return accuracy([marked for _, marked in sorted(self._sampled.items()) if marked])

    def _put(self, place: Place, blind: bool, judgement: Judgement | None) -> None:
        if judgement:
            self._store.save(judgement)
        else:
            self._store.withdraw(place.take, place.span, blind=blind)
        others = [each for each in self._takes.get(place.take, ()) if (each.span, each.is_blind) != (place.span, blind)]
        self._takes[place.take] = [*others, judgement] if judgement else others
        self._sampled.pop(place.take, None)


def _marked(choices: Choices, judgements: dict[Span, Judgement]) -> tuple[Array, Marks, Marks]:
    rows = {row: judgements[span] for row, span in enumerate(choices.spans) if span in judgements}
    good, poor = np.zeros((2, len(rows), len(choices.views)), bool)
    for row, judgement in enumerate(rows.values()):
        good[row] = np.isin(choices.views, judgement.good)
        poor[row] = np.isin(choices.views, judgement.worse(choices.views))
    return choices.scores[list(rows)], good, poor
