"""A sweep from its record to its best trial, whichever model it trains."""

import dataclasses
import functools
import statistics
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from langview import runtime
from langview.config import Settings, load_settings
from langview.errors import RunError
from langview.io import Location
from langview.runtime.progress import log
from langview.training import search
from langview.training.checkpoints import History, read_state
from langview.training.ranking import Notes, Ranking, Row, Setting
from langview.training.resources import Resources, for_trials
from langview.training.search import SEED, Point, Searched, Space, Trial, TrialPlan, TuneJob, logs_name
from langview.training.spec import PortableSpec
from langview.training.tracking import TrackedRun, Trackers
from langview.workspace import Run
from langview.workspace.settings import Change, differences


@dataclass(frozen=True)
class Search:
    """What a call asks to be searched: `space` about the settings `base`, whose `sweep` section says how."""

    base: Settings
    searched: Searched
    space: Space
    last: Settings | None
    """The base of the run's last sweep."""
    always: Point = dataclasses.field(default_factory=dict)
    """Columns of the table, whether or not they are searched."""

    @functools.cached_property
    def seeds(self) -> tuple[int, ...]:
        return self.searched.seeds(self.base)

    @property
    def keys(self) -> list[str]:
        """The dotted keys in which the trials differ from `base`."""
        return list(self.searched.overrides(dict.fromkeys([*self.space.values, *self._seeded({}, 0)])))

    @functools.cached_property
    def grown_from(self) -> Settings | None:
        """`base` with the last sweep's space, if all of that space and its seeds are among these."""
        if self.last is None:
            return None
        old = self.searched.values(self.last, self.searched.space_of(self.last))
        now = {key: [self.searched.value_of(self.base, key)] for key in self.space.values} | old
        has_all = all(search.covers(self.space.values.get(key, ()), values) for key, values in now.items())
        if not (has_all and set(self.searched.seeds(self.last)) <= set(self.seeds)):
            return None
        return self.searched.with_space(self.base, self.searched.space_of(self.last))

    @property
    def is_as_before(self) -> bool:
        return self.last is not None and self._extent(self.last) == self._extent(self.base)

    def changes(self, result: str | None = None) -> list[Change]:
        """List what makes this another sweep than the last, in the search for `result`. Growing does not."""
        if self.last is None:
            return []

        def shaping(settings: Settings) -> dict[str, Any]:
            values = {"sweep": settings.sweep.recipe(result) | {"space": None}}
            return values if self.grown_from else values | self._extent(settings) | {"sweep.trials": None}

        return differences(shaping(self.last), shaping(self.base))

    def setting_of(self, trial: Trial) -> Point:
        """A trial from before some key was searched had that key's value in `base`."""
        return {key: trial.point.get(key, self._unsearched[key]) for key in self.space.values}

    def changed(self, point: Point) -> int:
        """Count the keys in which a setting differs from `base`."""
        return sum(value != self._unsearched[key] for key, value in point.items())

    def seed_of(self, trial: Trial) -> int:
        return int((self._unsearched | trial.point)[SEED])

    def missing(self, trials: Sequence[Trial]) -> list[Point]:
        """List the trials that are known to be lacking, a seed at a time, so that a half-done sweep spans the space."""
        settings = self._settings(trials)
        for point in self._grid:
            if len(settings) < len(self._grid):
                settings.setdefault(self.space.identity(point), point)
        have = {(self.space.identity(self.setting_of(trial)), self.seed_of(trial)) for trial in trials}
        return [self._seeded(settings[at], seed) for seed in self.seeds for at in settings if (at, seed) not in have]

    def planned(self, trials: Sequence[Trial]) -> int:
        """Count the trials that there will be."""
        wanted = len(self._grid) or self.base.sweep.trials or search.PROPOSALS
        return max(wanted, len(self._settings(trials))) * len(self.seeds)

    def next_point(self, trials: Sequence[Trial]) -> Point | None:
        """Give the next trial. Optuna is told each setting's mean."""
        if missing := self.missing(trials):
            return missing[0]
        if len(trials) >= self.planned(trials):
            return None
        means = []
        for point in self._settings(trials).values():
            values = [trial.metrics[-1] for trial in trials if trial.is_settled and self.setting_of(trial) == point]
            mean = [statistics.fmean(values)] if values else []
            means.append(Trial(point=point, status="finished" if mean else "unfinished", metrics=mean))
        new = search.propose(self.space, means, self.base.sweep.seed)
        return None if new is None else self._seeded(new, self.seeds[0])

    def rows(self, trials: Sequence[Trial], best: int | None = None) -> list[Row]:
        """Give the rows of the `trials` table."""
        return [
            {"trial": number}
            | self.always
            | {"metric": trial.metrics[-1] if trial.is_settled else None}
            | self.setting_of(trial)
            | ({SEED: None} if self.searched.space_of(self.base).get(SEED) else {})  # its place, among the keys
            | {"status": trial.status, "epochs_run": len(trial.metrics), "best": number == best}
            | {SEED: self.seed_of(trial)}
            for number, trial in enumerate(trials)
        ]

    def unbegun(self, metric: str) -> Ranking:
        """List the trials of a run that has had no sweep."""
        rows = self.rows([Trial(point=point) for point in self.missing([])])
        return Ranking(rows, Notes(metric=metric, keys=tuple(self.space.values), planned=self.planned([])))

    @functools.cached_property
    def _grid(self) -> list[Point]:
        how = self.base.sweep
        points = search.grid(self.space, how.trials) if how.search == "grid" else []
        if 0 < len(points) < (how.trials or 0):
            log.info("The grid has only %d points that would train differently.", len(points))
        return points

    @functools.cached_property
    def _unsearched(self) -> Point:
        return {key: self.searched.value_of(self.base, key) for key in (*self.space.values, SEED)}

    @functools.cached_property
    def _names_seeds(self) -> bool:
        return bool(self.searched.named_seeds(self.base))

    def _settings(self, trials: Sequence[Trial]) -> dict[Hashable, Point]:
        return {self.space.identity(point): point for point in map(self.setting_of, trials)}

    def _seeded(self, point: Point, seed: int) -> Point:
        return point | {SEED: seed} if self._names_seeds else point

    def _extent(self, settings: Settings) -> dict[str, Any]:
        section, _, name = self.searched.listed_in.partition(".")
        how = settings.sweep.model_dump(mode="json")
        space = settings.dump(section)[section][name]
        return {self.searched.listed_in: space, "sweep.seeds": how["seeds"], "sweep.trials": how["trials"]}


@dataclass(frozen=True)
class SweepOutcome:
    trials: list[Trial]
    specs: list[PortableSpec[Any]]
    """One for each trial."""
    ran: int
    """Trials that this call settled."""
    best: int
    settings: Settings
    """Those of the best trial."""
    ranking: Ranking
    record: Location

    def clear_away_others(self) -> None:
        """Delete what earlier sweeps of the run left beside this one's record, checkpoints and logs."""
        in_use = {self.record, *(place for spec in self.specs for place in (spec.checkpoint, spec.logs))}
        for entry in [*self.record.parent.entries(), *self.specs[0].logs.parent.entries()]:
            if entry.location not in in_use:
                entry.location.delete_tree() if entry.is_dir else entry.location.delete()


@dataclass
class Sweep:
    """A search in a run: the trials that the run has, and those that it lacks. Only `run_trials` writes."""

    search: Search
    run: Run
    kind: str
    """One of `ranking.SWEEPS`."""
    template: PortableSpec[Any]
    """The trials' checkpoints lie in its folder, and their logs below its own."""
    key_of: Callable[[Settings], str]
    """Names the record of a search about these settings: its data, its space and its method."""
    metric: str
    """A measure on the validation data, higher being better."""
    tie_break: str | None = None

    def __post_init__(self) -> None:
        search_ = self.search
        self._spec_at = functools.partial(_spec_at, self.template, search_.searched, search_.base)
        self._record, self._stored = self._record_of(search_.base), Ranking.read(self.run, self.kind)
        earlier = search.read_trials(self._record_of(search_.grown_from)) if search_.grown_from else []
        found = earlier or search.read_trials(self._record)
        self.trials = [trial for trial in found if search_.seed_of(trial) in search_.seeds]
        for trial in self.trials:
            if trial.is_settled and not self._spec_at(trial.point).checkpoint.exists():
                trial.status = "unfinished"
        if search_.last and search_.last.sweep.trials != search_.base.sweep.trials:  # perhaps fewer are wanted now
            while self.trials and self._is_unbegun(self.trials[-1]):
                self.trials.pop()
        self._chosen = self._chosen_before()
        if self._chosen is None:
            self.trials += [Trial(point=point) for point in search_.missing(self.trials)]
            for trial in self.trials:
                if trial.status == "stopped" and self._grace_epochs is None:
                    trial.status = "unfinished"

    @property
    def left(self) -> int:
        """Count the trials that `run_trials` has to train."""
        return self._planned() - sum(trial.is_settled for trial in self.trials)

    def ranking(self, best: int | None = None) -> Ranking:
        rows, keys = self.search.rows(self.trials, best), tuple(self.search.space.values)
        planned = self._planned() if best is None else len(rows)
        test = self._stored.notes.test if self._stored and self._chosen is not None else None
        return Ranking(rows, Notes(metric=self.metric, keys=keys, planned=planned, test=test))

    def run_trials(self, resources: Resources, trackers: Trackers, settings: dict[str, Any]) -> SweepOutcome:
        """Train what is left, and choose.

        `resources` are those of one trial. `settings` are stored, for the next call to grow from.
        """
        settled = sum(trial.is_settled for trial in self.trials)
        search.write_trials(self._record, self.trials)  # first, since the stored settings lead to it
        self.run.save_settings(self.kind, settings)
        if self.left:
            self._train(resources, trackers)
        specs = [self._spec_at(trial.point) for trial in self.trials]
        best = self._choose(specs) if self._chosen is None else self._chosen
        searched, trial = self.search.searched, self.trials[best]
        specs[best] = dataclasses.replace(specs[best], swept=searched.overrides(self.search.setting_of(trial)))
        ran = sum(trial.is_settled for trial in self.trials) - settled
        at_best = searched.settings_at(self.search.base, trial.point)
        return SweepOutcome(self.trials, specs, ran, best, at_best, self.ranking(best), self._record)

    @property
    def _grace_epochs(self) -> int | None:
        """Of several seeds, the unlucky would be stopped, and the means would no longer compare."""
        return self.search.base.sweep.grace_epochs if len(self.search.seeds) == 1 else None

    def _planned(self) -> int:
        return self.search.planned(self.trials) if self._chosen is None else len(self.trials)

    def _is_unbegun(self, trial: Trial) -> bool:
        return trial.status == "unfinished" and not self._spec_at(trial.point).checkpoint.exists()

    def _record_of(self, settings: Settings) -> Location:
        return self.template.folder / f"{self.key_of(settings)}.json"

    def _chosen_before(self) -> int | None:
        """A finished sweep that is asked for nothing more keeps its choice."""
        if not (self._stored and self.search.is_as_before and all(trial.is_settled for trial in self.trials)):
            return None
        is_of_these = [row["metric"] for row in self._stored.rows] == [trial.metrics[-1] for trial in self.trials]
        return self._stored.best_trial if is_of_these else None

    def _train(self, resources: Resources, trackers: Trackers) -> None:
        base, searched, tracked = self.search.base, self.search.searched, dict[int, TrackedRun]()

        def on_epoch(trial: Trial, history: History) -> None:
            if id(trial) not in tracked:
                logs, settings = self._spec_at(trial.point).logs, searched.settings_at(base, trial.point)
                tracked[id(trial)] = trackers.start(logs.name, settings.dump(searched.section), logs)
            tracked[id(trial)].log(history)

        def on_change(trial: Trial) -> None:
            search.write_trials(self._record, self.trials)
            self.ranking().write(self.run, self.kind)
            if run := tracked.pop(id(trial), None):
                run.end(failed=not trial.is_settled)

        resources = for_trials(resources, self.left, base.sweep, runtime.current_hardware(base.wants_gpus))
        self.template.announce()
        log.info("Running %d trials, %d at a time.", self.left, resources.runs)
        (self.run.folder / f"{self.kind}.png").delete()
        if self.trials:
            self.ranking().write(self.run, self.kind)
        plan = TrialPlan(self._spec_at, f"validation_{self.metric}", resources, self.template.config.retries)
        job = TuneJob(plan, self.search.next_point, self._planned(), self._grace_epochs, on_epoch, on_change)
        try:
            run_sweep(job, self.trials)
        finally:
            for run in tracked.values():
                run.end(failed=True)

    def _choose(self, specs: Sequence[PortableSpec[Any]]) -> int:
        """Name the failures, and give the best trial of the setting with the highest mean."""
        failures = {number: trial.failure for number, trial in enumerate(self.trials) if not trial.is_settled}
        if len(failures) == len(self.trials):
            raise RunError(f"every trial failed. The first: {failures[0]}")
        for number, failure in failures.items():
            log.warning("Trial %d failed, and the next sweep tries it again: %s", number, failure)

        @functools.cache
        def tie_break(number: int) -> float:
            state = read_state(specs[number].checkpoint) if self.tie_break else None
            return (state.kept.get(f"validation_{self.tie_break}") if state else None) or 0.0

        def settled(setting: Setting) -> list[int]:
            return [row["trial"] for row in setting.rows if row["trial"] not in failures]

        # Of settings that tie throughout, that which changes least: a key with no effect stays as it was.
        settings = self.ranking().settings
        leading = max(
            (each for each in settings if each.sort_key == settings[0].sort_key),
            key=lambda each: (statistics.fmean(map(tie_break, settled(each))), -self.search.changed(each.point)),
        )
        return max(settled(leading), key=lambda number: (self.trials[number].metrics[-1], tie_break(number)))


def last_sweep(run: Run, kind: str) -> Settings | None:
    """Give the base of a run's last sweep."""
    stored = run.settings(kind)
    return load_settings(stored) if stored else None


def run_sweep(job: TuneJob, trials: list[Trial]) -> None:
    """Start Ray, and only then import Tune."""
    runtime.connect()
    from langview.training.tune import run_trials

    run_trials(job, trials)


def _spec_at(template: PortableSpec[Any], searched: Searched, base: Settings, point: Point) -> PortableSpec[Any]:
    spec = template.with_settings(searched.settings_at(base, point))
    return dataclasses.replace(spec, logs=template.logs / logs_name(point, spec.checkpoint.name))
