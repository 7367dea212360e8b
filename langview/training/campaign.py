"""A sweep from its record to its best trial, whichever model it fits."""

from collections.abc import Callable, Sequence
from typing import Any

from langview import runtime
from langview.config.train import SweepSettings
from langview.errors import RunError
from langview.io import Location
from langview.runtime.progress import log
from langview.training import search
from langview.training.search import Fitting, Point, Space, Trial, TrialPlan, TuneJob

_OPTUNA_TRIALS = 16


class Campaign:
    def __init__(self, space: Space, settings: SweepSettings) -> None:
        self._space, self._settings = space, settings
        self._grid = search.grid(space, settings.trials) if settings.search == "grid" else None
        self.count = (settings.trials or _OPTUNA_TRIALS) if self._grid is None else len(self._grid)
        if self.count < (settings.trials or 0):
            log.info("The grid has only %d points that would train differently.", self.count)

    def run(
        self, plan: TrialPlan, record: Location, concurrent: int, announce: Callable[[], None]
    ) -> tuple[list[Trial], int]:
        """Run what the record lacks. Give every trial, and how many this call settled."""
        trials = search.read_trials(record)
        for trial in trials:
            if trial.is_settled and not plan.fitting(trial.point).checkpoint.exists():
                trial.status = "unfinished"
        count, settled = max(self.count, len(trials)), sum(trial.is_settled for trial in trials)
        if settled < len(trials) or (len(trials) < count and self._next_point(trials) is not None):
            announce()
            log.info("Running %d trials, %d at a time.", count - settled, concurrent)
            run_sweep(TuneJob(plan, self._next_point, count, record, concurrent, self._settings.grace_epochs), trials)
        return trials, sum(trial.is_settled for trial in trials) - settled

    def _next_point(self, trials: Sequence[Trial]) -> Point | None:
        if self._grid is None:
            return search.propose(self._space, trials, self._settings.seed)
        return self._grid[len(trials)] if len(trials) < len(self._grid) else None


def run_sweep(job: TuneJob, trials: list[Trial]) -> None:
    """Start Ray, and only then import Tune."""
    runtime.connect()
    from langview.training.tune import run_trials

    run_trials(job, trials)


def best_trial(trials: Sequence[Trial], tie_break: Callable[[Trial], float] = lambda trial: 0.0) -> int:
    """Name the failures, and give the number of the best of the others."""
    failures = {number: trial.failure for number, trial in enumerate(trials) if not trial.is_settled}
    if len(failures) == len(trials):
        raise RunError(f"every trial failed. The first: {failures[0]}")
    for number, failure in failures.items():
        log.warning("Trial %d failed, and the next sweep tries it again: %s", number, failure)
    settled = (number for number in range(len(trials)) if number not in failures)
    return max(settled, key=lambda number: (trials[number].metrics[-1], tie_break(trials[number])))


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


def clear_away(record: Location, jobs: Sequence[Fitting]) -> None:
    """Delete what earlier sweeps of a run left beside the record and the logs of this one's jobs."""
    in_use = {record, *(place for job in jobs for place in (job.checkpoint, job.logs))}
    for entry in [*record.parent.entries(), *jobs[0].logs.parent.entries()]:
        if entry.location not in in_use:
            entry.location.delete_tree() if entry.is_dir else entry.location.delete()
