"""Bringing a workspace's takes into line with a source."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from typing import Literal, NamedTuple

from langview.config.footage import ImportSettings
from langview.datasets.building import FROZEN_ALPHA, build_take, check_limits, probe_take
from langview.datasets.clips import is_whole, mean_of_gaps
from langview.datasets.manifest import AnalysisCache, ImportManifest
from langview.datasets.matching import StoredTake, TakeMatcher, relocated, what_is_lost
from langview.datasets.plan import STAGE, TakePlan, TakeSplit
from langview.datasets.probing import probe_view
from langview.datasets.splits import settle_splits
from langview.errors import InputError
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Problem, Take, View
from langview.runtime.progress import progress
from langview.workspace import Workspace
from langview.workspace.runs import ProblemLog
from langview.workspace.take_files import packing
from langview.workspace.workspace import matching


class Outcome(NamedTuple):
    name: str
    change: Literal["added", "changed", "unchanged", "removed", "missing", "skipped"]
    take: Take | None = None
    problems: Sequence[Problem] = ()
    split: TakeSplit | None = None
    held_out: bool = False


class Importer:
    """`check` changes nothing and raises for all that should stop an import. `run` then does it, take by take."""

    def __init__(
        self,
        source: Location,
        work: Location,
        plans: list[TakePlan],
        settings: ImportSettings,
        *,
        prune: bool,
        overwrite: bool,
        dry_run: bool = False,
    ) -> None:
        self._source = source
        self._plans = plans
        self._settings = settings
        self._prune = prune
        self._overwrite = overwrite
        self.workspace = Workspace.open(work) if Workspace.is_at(work) else Workspace(work)
        self._dry_run = dry_run
        if dry_run:
            self.workspace = _UnwrittenWorkspace(work)
        self._existing = set(self.workspace.take_names())
        self._manifest = ImportManifest(work, dry_run)
        # Probing is part waiting and part decoding, and PyAV lets other threads run during both.
        self._threads = max(self.workspace.threads, min(2 * (os.cpu_count() or 1), 32) if source.is_local else 32)
        if all(view.spans for plan in plans for view in plan.views):  # few files to probe, so threads only contend
            self._threads = self.workspace.threads
        takes = thread_map(self._old, sorted(self._existing), self.workspace.threads)
        self._stored = {take.name: StoredTake.of(take) for take in takes if take}
        self._matcher = TakeMatcher(self._stored, self._threads)
        self._replaced: set[str] = set()
        """The takes whose names the source gives to other footage."""
        self._broken: set[str] = set()
        """The takes that have their videos, and a file that cannot be read. They are not missing, so not pruned."""
        self.renames: dict[str, str] = {}

    def check(self, pattern: str | None) -> list[TakePlan]:
        """Give the plans that match the pattern."""
        names = set(matching([plan.name for plan in self._plans], pattern, self._source))
        for plan in self._plans:
            check_limits(plan)
            if plan.is_damaged:
                self._broken.add(plan.name)
            if plan.fault and plan.name in names:
                if self._settings.broken_takes == "stop":
                    raise plan.fault
                if plan.views:
                    self._broken.add(plan.name)
                plan.views, plan.narrations = [], []
                plan.note(str(plan.fault))
        # Another source's take of the same name is none of this import's business unless it would be replaced.
        chosen = [plan for plan in self._plans if plan.name in names and (plan.views or self._is_ours(plan.name))]
        self._refuse_takes_as_views()
        usable = [plan for plan in self._plans if plan.views and not plan.fault]
        self.renames = self._matcher.renames(usable, self._gone())
        self._find_replaced([plan for plan in usable if plan.name in names])
        self._refuse_a_source_without_footage(chosen)
        return chosen

    def run(
        self, chosen: list[TakePlan], limit: int | None, whole: bool, refresh: bool
    ) -> Generator[Outcome, None, None]:
        """`whole` says that the import is of all the source, so that a take that it lacks is missing.

        The last takes are stored when the generator ends or is closed.
        """
        frozen = None if refresh else self.workspace.frozen.peek(FROZEN_ALPHA)
        alpha = frozen or mean_of_gaps(plan.narrations for plan in self._plans)
        if not self._dry_run:
            Workspace.create(self.workspace.root)
            if refresh:
                self.workspace.frozen.thaw(FROZEN_ALPHA)
        if alpha and not self._dry_run:
            alpha = self.workspace.frozen.value(FROZEN_ALPHA, lambda: alpha)
        try:
            self._rename()
            with packing(len(chosen) + whole * len(self._gone())):
                if whole:
                    yield from self._deal_with_what_left()
                yield from self._import_each(chosen, limit, alpha)
        finally:
            self._manifest.save()

    def _import_each(self, chosen: list[TakePlan], limit: int | None, alpha: float | None) -> Iterator[Outcome]:
        splits, clips = self._settle_splits(), 0
        with_problems = set(self.workspace.problems.takes(STAGE))
        with progress("Importing", len(chosen), "takes") as advance:
            for plan, cache, views, old in thread_map(self._probe, chosen, self._threads):
                outcome = self._import(plan, cache, views, old, alpha, splits.get(plan.name, "train"))
                known = self.workspace.problems.read(STAGE, plan.name) if plan.name in with_problems else []
                if known != plan.problems or plan.name in self._replaced or outcome.change == "removed":
                    self.workspace.problems.replace(STAGE, plan.name, plan.problems)
                advance(1)
                yield outcome
                clips += len(outcome.take.clips) if outcome.take else 0
                if limit is not None and clips >= limit:
                    break

    def _old(self, name: str) -> Take | None:
        with contextlib.suppress(InputError):  # a damaged take is written anew
            return self.workspace.take(name) if name in self._existing else None
        return None

    def _is_ours(self, name: str) -> bool:
        """Say whether a name is free, or belongs to a take from this source."""
        if name not in self._existing:
            return True
        if source := self._manifest.entry(name).source:
            return source == self._source.uri
        return name not in self._stored or self._stored[name].footage[0].uri.startswith(f"{self._source}/")

    def _gone(self) -> set[str]:
        return set(filter(self._is_ours, self._existing)) - {plan.name for plan in self._plans}

    def _refuse_takes_as_views(self) -> None:
        """One stray video beside the takes makes the source look like one take, whose views are their folders."""
        if len(self._plans) == 1:
            for view in self._plans[0].views:
                take, first = self._stored.get(view.name), view.files[0]
                is_inside = first.uri.startswith(f"{self._source / view.name}/") and view.name != self._plans[0].name
                if take and is_inside and any(file.uri == first.uri for file in take.footage):
                    new = (other.files[0] for other in self._plans[0].views if other.name not in self._stored)
                    stray = next(new, self._plans[0].origin)
                    raise InputError(
                        f"{stray}: this lies beside takes, such as {view.name}. Move it into one, or away."
                    )

    def _find_replaced(self, chosen: list[TakePlan]) -> None:
        """A second card has the first one's names, and may have its address too."""
        stay = self._stored.keys() - self.renames.keys()
        found = self._matcher.files(plan for plan in chosen if plan.name in stay)
        self._replaced = {
            name for name, files in found.items() if files and not self._stored[name].shares_a_file(files)
        }
        self._replaced |= stay & set(self.renames.values())
        for name in sorted(() if self._overwrite else self._replaced):
            if not self._is_ours(name) or self.workspace.has_results(name):
                raise InputError(
                    f"{self._source}: the workspace already has a take {name!r} with other footage, from "
                    f"{Location.of(self._stored[name].footage[0].uri).parent}. Give the new take another name to keep "
                    "both, or replace the old one and its labels with --overwrite."
                )

    def _refuse_a_source_without_footage(self, chosen: list[TakePlan]) -> None:
        """Otherwise --prune on a drive that is not plugged in would empty the workspace."""
        reasons = []
        for plan in chosen:
            cache = self._manifest.cache(plan.name, trial=True) if plan.views else AnalysisCache()
            scratch = TakePlan(plan.name, plan.origin)
            if any(probe_view(scratch, view, cache) for view in plan.views):
                return
            reasons += [f" {plan.name}: {problem.reason}" for problem in (scratch.problems or plan.problems)[:1]]
        raise InputError(f"{self._source}: no take has a video that can be read.{''.join(reasons[:1])}")

    def _rename(self) -> None:
        for name in self._replaced & set(self.renames.values()):
            self._remove(name)
            self._replaced.remove(name)
        waiting = dict(self.renames)
        while waiting:
            steps = [(old, new) for old, new in waiting.items() if new not in waiting]
            if not steps:  # the names were swapped, so one take steps aside
                old, new = next(iter(waiting.items()))
                steps, waiting[f"{old} (renaming)"] = [(old, f"{old} (renaming)")], new
            for old, new in steps:
                self._manifest.rename(old, new, self._source.uri)
                self.workspace.rename_take(old, new)
                self._stored[new] = self._stored.pop(old)
                self._existing.remove(old)
                self._existing.add(new)
                del waiting[old]

    def _settle_splits(self) -> dict[str, TakeSplit]:
        """Settle them for the whole source at once, so that a trial on a few takes decides nothing by itself."""
        usable = [plan for plan in self._plans if plan.views]
        unknown = [p for p in usable if not p.split and (p.name not in self._stored or p.name in self._replaced)]
        splits = settle_splits(
            usable,
            self._matcher.files(plan for plan in unknown if not plan.fault),
            self._stored,
            self._manifest,
            transcribes=bool(self._settings.transcribe),
            may_take_validation=self._overwrite,
        )
        for plan in usable:
            if plan.name not in self._existing:
                self._manifest.update(plan.name, source=self._source.uri)
        self._manifest.save()
        return splits

    def _probe(self, plan: TakePlan) -> tuple[TakePlan, AnalysisCache, list[View], Take | None]:
        cache = self._manifest.cache(plan.name) if plan.views else AnalysisCache()
        return plan, cache, probe_take(plan, cache), self._old(plan.name)

    def _import(
        self,
        plan: TakePlan,
        cache: AnalysisCache,
        views: list[View],
        old: Take | None,
        alpha: float | None,
        split: TakeSplit,
    ) -> Outcome:
        name = plan.name
        if name in self._broken and name in self._existing:
            plan.note("the take stays as it was until that is mended.")
            return Outcome(name, "missing", problems=plan.problems)
        was_listening = self._manifest.listening(name, cache, old)
        listening = was_listening | self._settings.listening()
        settings = self._settings.model_copy(update=listening) if listening else self._settings
        was_whole = _has_a_whole_clip(old) and not self._manifest.entry(name).is_one_window
        if settings.split_whole_takes is None and was_whole and name not in self._replaced:
            settings = settings.model_copy(update={"split_whole_takes": False})
        take = build_take(plan, views, cache, settings, alpha, split)
        self._manifest.save_cache(name, cache, listening if views else None)
        if views or name not in self._existing:
            self._manifest.update(name, source=self._source.uri, listening=listening)
        if take and name in self._replaced:
            self._remove(name, stays_in_source=True)
        elif old and not self._prune and (lost := what_is_lost(old, take, plan, bool(was_listening.get("transcribe")))):
            if (kept := relocated(old, take)) != old:
                self.workspace.save_take(kept)
            plan.note(_kept(lost))
            return Outcome(name, "missing", problems=plan.problems)
        if take is None:
            if self._prune and name in self._existing:
                self._remove(name, stays_in_source=True)
                return Outcome(name, "removed", problems=plan.problems)
            return Outcome(name, "skipped", problems=plan.problems)
        self._manifest.update(name, is_one_window=settings.split_whole_takes is not False and _has_a_whole_clip(take))
        if take != old:
            self.workspace.save_take(take)
        outcome = Outcome(name, "added", take, plan.problems, split, bool(self._manifest.entry(name).held_out_of))
        if old or name in self._existing:
            # A dump leaves out the files' versions, so a file that was only touched changes nothing.
            is_same = old is not None and (take == old or take.model_dump() == old.model_dump())
            return outcome._replace(change="unchanged" if is_same else "changed")
        return outcome

    def _deal_with_what_left(self) -> Iterator[Outcome]:
        may_prune = self._prune and not any(plan.holds_takes for plan in self._plans)
        for name in sorted(self._gone()):
            if may_prune:
                self._remove(name)
                yield Outcome(name, "removed")
            else:
                problems = [Problem(take=name, stage=STAGE, reason=_kept(["the whole take"]))]
                self.workspace.problems.replace(STAGE, name, problems)
                yield Outcome(name, "missing", problems=problems)
        present = self._existing | {plan.name for plan in self._plans}
        for name, entry in list(self._manifest.entries.items()):
            if entry.source == self._source.uri and name not in present:  # it was only ever skipped
                self.workspace.problems.forget(name)
                self._manifest.update(name, source=None)

    def _remove(self, name: str, stays_in_source: bool = False) -> None:
        if take := self._stored.pop(name, None):
            self._manifest.update(
                name, earlier=self._manifest.entry(name).earlier | dict.fromkeys(take.files, take.split)
            )
        if not stays_in_source:
            self._manifest.update(name, source=None)
        self.workspace.delete_take(name)
        self._existing.remove(name)


def _has_a_whole_clip(take: Take | None) -> bool:
    if take is None:
        return False
    duration = take.duration
    return any(clip.narrations and is_whole(clip.start, clip.end, duration) for clip in take.clips)


def _kept(lost: list[str]) -> str:
    return (
        f"{' and '.join(lost)} {'is' if len(lost) == 1 else 'are'} missing or unreadable, so the take stays as it was. "
        "`langview import --prune` removes what is missing."
    )


class _UnwrittenProblems(ProblemLog):
    def replace(self, stage: str, take: str, problems: Sequence[Problem]) -> None:
        pass

    def forget(self, take: str) -> None:
        pass


class _UnwrittenWorkspace(Workspace):
    """For `--dry-run`. It follows which takes there would be, so that the import counts as a real one does."""

    def __init__(self, root: Location) -> None:
        super().__init__(root)
        self.frozen, self.problems = self.frozen.trial(), _UnwrittenProblems(root / "problems")
        self._stored_as = {name: name for name in super().take_names()}

    def take_names(self) -> list[str]:
        return sorted(self._stored_as)

    def take(self, name: str) -> Take:
        return super().take(self._stored_as[name]).model_copy(update={"name": name})

    def save_take(self, take: Take) -> None:
        self._stored_as.setdefault(take.name, take.name)

    def delete_take(self, name: str) -> None:
        del self._stored_as[name]

    def rename_take(self, old: str, new: str) -> None:
        self._stored_as[new] = self._stored_as.pop(old)
