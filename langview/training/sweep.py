"""A sweep from its record to its best trial, whichever model it trains."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langview import runtime
from langview.config import Settings
from langview.errors import RunError
from langview.io import Location
from langview.runtime.progress import log
from langview.training import search
from langview.training.checkpoints import read_state
from langview.training.resources import Resources
from langview.training.search import Point, Searched, Space, Trial, TrialPlan, TuneJob, logs_name
from langview.training.spec import PortableSpec

_OPTUNA_TRIALS = 16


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
    metric: str
    record: Location

    def clear_away_others(self) -> None:
        """Delete what earlier sweeps of the run left beside this one's record, checkpoints and logs."""
        in_use = {self.record, *(place for spec in self.specs for place in (spec.checkpoint, spec.logs))}
        for entry in [*self.record.parent.entries(), *self.specs[0].logs.parent.entries()]:
            if entry.location not in in_use:
                entry.location.delete_tree() if entry.is_dir else entry.location.delete()


class Sweep:
    """A search of `space` about the settings `base`, whose `sweep` section says how."""

    def __init__(self, base: Settings, searched: Searched, space: Space) -> None:
        self._base, self._searched, self._space, self._settings = base, searched, space, base.sweep
        self._grid = search.grid(space, base.sweep.trials) if base.sweep.search == "grid" else None
        self._count = (base.sweep.trials or _OPTUNA_TRIALS) if self._grid is None else len(self._grid)
        if self._count < (base.sweep.trials or 0):
            log.info("The grid has only %d points that would train differently.", self._count)

    def concurrent(self, room: int) -> int:
        """Say how many trials run at once, on hardware that has room for so many."""
        return min(self._count, self._settings.concurrent or room)

    def run(
        self, template: PortableSpec[Any], key: str, resources: Resources, metric: str, tie_break: str | None = None
    ) -> SweepOutcome:
        """Run the trials that the record lacks, and rank them all by measures on the validation data.

        `key` names the record. The trials' checkpoints lie in `template`'s folder, and their logs below its own.
        """
        record = template.folder / f"{key}.json"
        spec_at = functools.partial(_spec_at, template, self._searched, self._base)
        trials = search.read_trials(record)
        for trial in trials:
            if trial.is_settled and not spec_at(trial.point).checkpoint.exists():
                trial.status = "unfinished"
        count, settled = max(self._count, len(trials)), sum(trial.is_settled for trial in trials)
        if settled < len(trials) or (len(trials) < count and self._next_point(trials) is not None):
            template.announce()
            log.info("Running %d trials, %d at a time.", count - settled, resources.runs)
            plan = TrialPlan(spec_at, f"validation_{metric}", resources, template.config.retries)
            run_sweep(TuneJob(plan, self._next_point, count, record, self._settings.grace_epochs), trials)
        specs = [spec_at(trial.point) for trial in trials]
        best, ran = _best_trial(trials, specs, tie_break), sum(trial.is_settled for trial in trials) - settled
        return SweepOutcome(
            trials, specs, ran, best, self._searched.settings_at(self._base, trials[best].point), metric, record
        )

    def _next_point(self, trials: Sequence[Trial]) -> Point | None:
        if self._grid is None:
            return search.propose(self._space, trials, self._settings.seed)
        return self._grid[len(trials)] if len(trials) < len(self._grid) else None


def run_sweep(job: TuneJob, trials: list[Trial]) -> None:
    """Start Ray, and only then import Tune."""
    runtime.connect()
    from langview.training.tune import run_trials

    run_trials(job, trials)


def trial_rows(trials: Sequence[Trial], best: int, always: Point | None = None) -> list[dict[str, Any]]:
    """Give a row for each trial. The keys of `always` are columns whether or not they were searched."""
    return [
        {"trial": number}
        | (always or {})
        | {"metric": trial.metrics[-1] if trial.is_settled else None}
        | trial.point
        | {"status": trial.status, "epochs_run": len(trial.metrics), "best": number == best}
        for number, trial in enumerate(trials)
    ]


def _spec_at(template: PortableSpec[Any], searched: Searched, base: Settings, point: Point) -> PortableSpec[Any]:
    spec = template.with_settings(searched.settings_at(base, point))
    logs = template.logs / logs_name(point, spec.checkpoint.name)
    return dataclasses.replace(spec, logs=logs, swept=searched.overrides(point))


def _best_trial(trials: Sequence[Trial], specs: Sequence[PortableSpec[Any]], tie_break: str | None) -> int:
    """Name the failures, and give the number of the best of the others."""
    failures = {number: trial.failure for number, trial in enumerate(trials) if not trial.is_settled}
    if len(failures) == len(trials):
        raise RunError(f"every trial failed. The first: {failures[0]}")
    for number, failure in failures.items():
        log.warning("Trial %d failed, and the next sweep tries it again: %s", number, failure)

    def rank(number: int) -> tuple[float, float]:
        state = read_state(specs[number].checkpoint) if tie_break else None
        return trials[number].metrics[-1], (state.kept.get(f"validation_{tie_break}") if state else None) or 0.0

    return max((number for number in range(len(trials)) if number not in failures), key=rank)
