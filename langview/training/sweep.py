"""Running trials on Ray Tune, and stopping the poor ones early.

Tune keeps its state as pickles, so that goes to a scratch folder and is never read again. A sweep resumes
from its own record instead: settled trials replay their metrics at once, which brings the scheduler back
to where it was, and the others go on from their checkpoints.
"""

import contextlib
import functools
import io
import math
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from langview import runtime
from langview.errors import RunError, describe
from langview.progress import progress
from langview.storage import Location
from langview.training.checkpoints import Standing, read_standing
from langview.training.launch import launch, run_here
from langview.training.resources import Resources
from langview.training.search import Point, Trial
from langview.training.worker import Report, Worker

_TUNE_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
_NEVER = 1 << 30


class Fitting(Protocol):
    """A training function that runs `loop.fit`."""

    @property
    def checkpoint(self) -> Location: ...

    def __call__(self, worker: Worker) -> object: ...


@dataclass(frozen=True)
class Sweep:
    fitting: Callable[[Point], Fitting]
    metric: str
    """A column of the history, higher being better."""
    next_point: Callable[[Sequence[Trial]], Point | None]
    """Given the trials so far, the next to try, or None if there is no other."""
    trials: int
    record: Location
    resources: Resources
    """Those of one trial."""
    concurrent: int
    grace_epochs: int | None
    retries: int


def run_sweep(sweep: Sweep, trials: list[Trial]) -> None:
    """Settle the given trials and add new ones, keeping `trials` and the record up to date."""
    runtime.connect()
    for name, value in _TUNE_SWITCHES.items():
        os.environ.setdefault(name, value)
    from ray import tune

    from langview.training.recorder import Recorder

    runtime.hush("ray", "ray.tune", "ray.air")
    resources = sweep.resources
    # One worker is the trial's own process, which is used again. Several are Ray Train's, and the trial only waits.
    alone = resources.workers == 1
    needs = {"CPU": resources.cpus, "GPU": float(resources.gpu)} if alone else {"CPU": 0.001}
    scheduler = tune.schedulers.ASHAScheduler(
        "epoch", "metric", "max", max_t=_NEVER, grace_period=sweep.grace_epochs or _NEVER, reduction_factor=2
    )
    with (
        tempfile.TemporaryDirectory(prefix="langview-", ignore_cleanup_errors=True) as scratch,
        progress("Sweeping", sweep.trials - sum(trial.is_settled for trial in trials), "trials") as advance,
        contextlib.redirect_stdout(sys.stderr if runtime.is_verbose() else io.StringIO()),
        warnings.catch_warnings(action=None if runtime.is_verbose() else "ignore"),
    ):
        trainable = tune.with_parameters(_run_trial, sweep=sweep)
        tuner = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([needs])),
            tune_config=tune.TuneConfig(
                search_alg=Recorder(trials, sweep.record, sweep.next_point, advance),
                scheduler=scheduler,
                num_samples=sweep.trials,
                max_concurrent_trials=sweep.concurrent,
                reuse_actors=alone,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                verbose=int(runtime.is_verbose()),
                failure_config=tune.FailureConfig(max_failures=sweep.retries),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:
            raise RunError(f"the sweep failed: {describe(error.__cause__ or error)[:400]}") from error


def _run_trial(config: dict[str, Any], sweep: Sweep) -> None:
    from ray import tune

    trial = Trial.model_validate_json(config["trial"])
    told = 0

    def tell(metrics: list[float], finished: bool) -> None:
        nonlocal told
        for epoch in range(told + 1, len(metrics) + 1):
            told = epoch
            tune.report({"epoch": epoch, "metric": metrics[epoch - 1], "metrics": metrics, "finished": finished})

    def on_report(report: Report) -> None:
        if report.get("standing"):
            tell(_metrics(report["standing"], sweep.metric), report["standing"].finished)

    if trial.is_settled:
        return tell(trial.metrics, True)
    try:
        fitting = sweep.fitting(trial.point)
        standing = read_standing(fitting.checkpoint)
        on_report({"standing": standing})
        if standing is None or not standing.finished:
            run = run_here if sweep.resources.workers == 1 else functools.partial(launch, retries=sweep.retries)
            run(fitting, sweep.resources, on_report)
    except Exception as error:  # Tune's own retries are for a process that is lost
        tune.report({"epoch": 0, "metric": math.nan, "failure": describe(error)[:400], "done": True})


def _metrics(standing: Standing, column: str) -> list[float]:
    metrics = [standing.history[int(row["kept_epoch"] or 0) - 1].get(column) for row in standing.history]
    if None in metrics:
        raise RunError(f"there was nothing to measure {column} on.")
    return [metric for metric in metrics if metric is not None]
