"""The judgements that the review shows and makes."""

import secrets
from collections.abc import Sequence

import numpy as np

from langview.evaluation.agreement import scores_of
from langview.metrics.ranking import Marks
from langview.parallel import thread_map
from langview.records import Span
from langview.reviewing.queues import Array, Place, read_results
from langview.workspace import Workspace
from langview.workspace.judgements import Judgement, sort_out


class Ledger:
    """Every change is stored before it shows here. It is for one thread at a time."""

    def __init__(self, workspace: Workspace, names: Sequence[str], method: str | None) -> None:
        self._workspace, self._store, self._method = workspace, workspace.judgements, method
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

    def sample(self) -> list[tuple[Array, Marks, Marks]]:
        """Give each take's scores of the clips that were judged blind, and their good and poor views."""
        changed = sorted(self._takes.keys() - self._sampled.keys())
        self._sampled |= zip(changed, thread_map(self._marked, changed, self._workspace.threads), strict=True)
        return [marked for _, marked in sorted(self._sampled.items()) if marked]

    def _marked(self, name: str) -> tuple[Array, Marks, Marks] | None:
        judged = self.shown(name, blind=True)
        if not judged or (results := read_results(self._workspace, self._method, name)) is None:
            return None
        take = self._workspace.take(name)
        rows = {row: judged[clip.span] for row, clip in enumerate(take.clips) if clip.span in judged}
        good, poor = np.zeros((2, len(rows), len(take.views)), bool)
        for row, each in enumerate(rows.values()):
            worse = each.worse(view.name for view in take.views if view.covers(sum(each.span) / 2))
            good[row], poor[row] = ([view.name in names for view in take.views] for names in (each.good, worse))
        return scores_of(take, results)[list(rows)], good, poor

    def _put(self, place: Place, blind: bool, judgement: Judgement | None) -> None:
        if judgement:
            self._store.save(judgement)
        else:
            self._store.withdraw(place.take, place.span, blind=blind)
        others = [each for each in self._takes.get(place.take, ()) if (each.span, each.is_blind) != (place.span, blind)]
        self._takes[place.take] = [*others, judgement] if judgement else others
        if blind:
            self._sampled.pop(place.take, None)
