"""Bringing a workspace's takes into line with a source."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from langview.config.footage import ImportSettings
from langview.datasets.building import build_take, check_limits, probe_take
from langview.datasets.clips import mean_of_gaps
from langview.datasets.ledger import Ledger
from langview.datasets.memo import Memo
from langview.datasets.plan import STAGE, TakePlan
from langview.datasets.probing import probe_view
from langview.datasets.splits import TakeSplit, assign_splits
from langview.errors import InputError
from langview.parallel import thread_map
from langview.progress import progress
from langview.records import Problem, Take, View
from langview.storage import Location
from langview.workspace import Workspace
from langview.workspace.picking import matching

_ALPHA = "import/alpha"


class Outcome(NamedTuple):
    change: Literal["added", "changed", "unchanged", "removed", "set_aside"]
    take: Take | None = None
    problems: Sequence[Problem] = ()
    split: TakeSplit | None = None


class Importer:
    """`check` changes nothing and raises for all that should stop an import. `run` then does it, take by take."""

    def __init__(self, source: Location, work: Location, plans: list[TakePlan], settings: ImportSettings) -> None:
        self._source = source
        self._plans = plans
        self._settings = settings
        self.workspace = Workspace.open(work) if Workspace.is_at(work) else Workspace(work)
        self._existing = set(self.workspace.take_names())
        self._ledger = Ledger(work)
        # Probing is part waiting and part decoding, and PyAV lets other threads run during both.
        self._threads = max(self.workspace.threads, min(2 * (os.cpu_count() or 1), 32) if source.is_local else 32)

    def check(self, pattern: str | None) -> list[TakePlan]:
        """Give the plans that match the pattern."""
        names = set(matching([plan.name for plan in self._plans], pattern, self._source))
        chosen = [plan for plan in self._plans if plan.name in names]
        for plan in chosen:
            check_limits(plan)
            if plan.fault and self._settings.broken_takes == "stop":
                raise plan.fault
            if plan.fault:
                plan.views, plan.narrations = [], []
                plan.note(str(plan.fault))
        # Another source's take of the same name is none of this import's business unless it would be replaced.
        chosen = [plan for plan in chosen if plan.views or not self._is_anothers(plan.name)]
        for _ in thread_map(self._refuse_another_take_of_this_name, chosen, self._threads):
            pass
        self._refuse_a_source_without_footage(chosen)
        return chosen

    def run(self, chosen: list[TakePlan], limit: int | None, removes: bool, refresh: bool) -> Iterator[Outcome]:
        Workspace.create(self.workspace.root)
        if refresh:
            self.workspace.frozen.thaw(_ALPHA)
        alpha = self.workspace.frozen.peek(_ALPHA) or mean_of_gaps(plan.narrations for plan in self._plans)
        if alpha:
            alpha = self.workspace.frozen.value(_ALPHA, lambda: alpha)
        self._assign_splits()
        with_problems = set(self.workspace.problems.takes(STAGE))
        clips = 0
        try:
            with progress("Importing", len(chosen), "takes") as advance:
                for plan, memo, views, old in thread_map(self._probe, chosen, self._threads):
                    outcome = self._import(plan, memo, views, old, alpha, removes)
                    known = self.workspace.problems.read(STAGE, plan.name) if plan.name in with_problems else []
                    if known != plan.problems:
                        self.workspace.problems.replace(STAGE, plan.name, plan.problems)
                    advance(1)
                    yield outcome
                    clips += len(outcome.take.clips) if outcome.take else 0
                    if limit is not None and clips >= limit:
                        break
            if removes:
                yield from self._remove_what_left()
        finally:
            self._ledger.save()

    def _is_anothers(self, name: str) -> bool:
        return name in self._existing and self._ledger.entry(name).source not in (None, self._source.uri)

    def _refuse_another_take_of_this_name(self, plan: TakePlan) -> None:
        """Footage that moved shares a file with the take that it was."""
        if not self._is_anothers(plan.name):
            return
        old = {file.fingerprint for view in self.workspace.take(plan.name).views for file in view.files}
        memo, scratch = self._ledger.memo(plan.name), TakePlan(plan.name, plan.origin)
        views = (probe_view(scratch, view, memo) for view in plan.views)
        if not any(file.fingerprint in old for view in views if view for file in view.files):
            raise InputError(
                f"{self._source}: the workspace already has a take {plan.name!r} with other footage, from "
                f"{self._ledger.entry(plan.name).source}. Rename one of the two, or use another workspace."
            )

    def _refuse_a_source_without_footage(self, chosen: list[TakePlan]) -> None:
        """Otherwise a drive that is not plugged in would empty the workspace."""
        reasons = []
        for plan in chosen:
            memo, scratch = self._ledger.memo(plan.name) if plan.views else Memo(), TakePlan(plan.name, plan.origin)
            if any(probe_view(scratch, view, memo) for view in plan.views):
                return
            reasons += [f" {plan.name}: {problem.reason}" for problem in (scratch.problems or plan.problems)[:1]]
        raise InputError(f"{self._source}: no take has a video that can be read.{''.join(reasons[:1])}")

    def _assign_splits(self) -> None:
        """Assign for the whole source at once, so that a trial on a few takes decides nothing by itself."""
        usable = [plan for plan in self._plans if plan.views]
        known: dict[str, TakeSplit] = {}
        for name in self._existing | {plan.name for plan in usable}:
            if split := self._ledger.entry(name).split:
                known[name] = split
        known |= dict.fromkeys(self._existing - {plan.name for plan in usable} - set(known), "train")
        known |= {plan.name: plan.split for plan in usable if plan.split}
        for name, split in assign_splits([plan.name for plan in usable if plan.name not in known], known).items():
            self._ledger.update(name, split=split, source=self._ledger.entry(name).source or self._source.uri)
        self._ledger.save()

    def _probe(self, plan: TakePlan) -> tuple[TakePlan, Memo, list[View], Take | None]:
        memo = self._ledger.memo(plan.name) if plan.views else Memo()
        old = None
        if plan.name in self._existing:
            with contextlib.suppress(InputError):  # a damaged take is written anew
                old = self.workspace.take(plan.name)
        return plan, memo, probe_take(plan, memo), old

    def _import(
        self, plan: TakePlan, memo: Memo, views: list[View], old: Take | None, alpha: float | None, removes: bool
    ) -> Outcome:
        entry = self._ledger.entry(plan.name)
        listening = entry.listening_with(self._settings)
        split = plan.split or entry.split or "train"
        take = build_take(plan, views, memo, self._settings.model_copy(update=listening), alpha, split)
        self._ledger.save_memo(plan.name, memo)
        self._ledger.update(plan.name, source=self._source.uri, listening=listening)
        if take is None:
            if removes and plan.name in self._existing:
                self.workspace.delete_take(plan.name)
                return Outcome("removed", problems=plan.problems)
            return Outcome("set_aside", problems=plan.problems)
        if take != old:
            self.workspace.save_take(take)
        if plan.name not in self._existing:
            return Outcome("added", take, plan.problems, split)
        return Outcome("unchanged" if take == old else "changed", take, plan.problems, split)

    def _remove_what_left(self) -> Iterator[Outcome]:
        present = {plan.name for plan in self._plans}
        for name, entry in list(self._ledger.entries.items()):
            if entry.source == self._source.uri and name not in present:
                self.workspace.delete_take(name)
                self._ledger.update(name, source=None)
                if name in self._existing:
                    yield Outcome("removed")
