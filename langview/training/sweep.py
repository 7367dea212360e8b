"""Running trials on Ray Tune, and stopping the poor ones early.

Tune keeps its state as pickles, so that goes to a scratch folder and is never read again. A sweep resumes
from its own record instead: settled trials replay their metrics at once, which brings the scheduler back
to where it was, and the others go on from their checkpoints.
"""

import contextlib
import dataclasses
import io
import os
import sys
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langview import runtime
from langview.errors import RunError, describe
from langview.io import Location
from langview.runtime import capacity
from langview.runtime.progress import progress
from langview.training.resources import acquire
from langview.training.search import Point, Trial
from langview.training.trial import TrialPlan

_TUNE_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
_NEVER = 1 << 30


@dataclass(frozen=True)
class Sweep:
    plan: TrialPlan
    next_point: Callable[[Sequence[Trial]], Point | None]
    """Given the trials so far, the next to try, or None if there is no other."""
    trials: int
    record: Location
    concurrent: int
    grace_epochs: int | None


def run_sweep(sweep: Sweep, trials: list[Trial]) -> None:
    """Settle the given trials and add new ones, keeping `trials` and the record up to date."""
    runtime.connect()
    for name, value in _TUNE_SWITCHES.items():
        os.environ.setdefault(name, value)
    from ray import tune

    from langview.training.tune_parts import NodeWatch, Recorder, TrialActor

    runtime.hush("ray", "ray.tune", "ray.air")
    resources = acquire(sweep.plan.resources)
    plan = dataclasses.replace(sweep.plan, resources=dataclasses.replace(resources, request=None))
    bundle = capacity.Bundle(resources.gpu, resources.cpus)
    watches = [NodeWatch(capacity.Patience("for the trials", bundle, resources.workers))] if resources.request else []
    # One worker is the trial's own process, which is used again. Several are Ray Train's, and the trial only waits:
    # it must reserve something, and the least fraction of a CPU could keep its own workers from being placed.
    alone = resources.workers == 1
    needs = {"CPU": resources.cpus, "GPU": float(resources.gpu)} if alone else {"memory": float(1 << 20)}
    scheduler = tune.schedulers.ASHAScheduler(
        "epoch", "metric", "max", max_t=_NEVER, grace_period=sweep.grace_epochs or _NEVER, reduction_factor=2
    )
    with (
        tempfile.TemporaryDirectory(prefix="langview-", ignore_cleanup_errors=True) as scratch,
        progress("Sweeping", sweep.trials - sum(trial.is_settled for trial in trials), "trials") as advance,
        contextlib.redirect_stdout(sys.stderr if runtime.is_verbose() else io.StringIO()),
        warnings.catch_warnings(action=None if runtime.is_verbose() else "ignore"),
    ):
        trainable = tune.with_parameters(TrialActor, plan=plan)
        tuner = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([needs])),
            tune_config=tune.TuneConfig(
                search_alg=Recorder(trials, sweep.record, sweep.next_point, advance),
                scheduler=scheduler,
                num_samples=sweep.trials,
                max_concurrent_trials=resources.runs if resources.request else sweep.concurrent,
                reuse_actors=alone,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                callbacks=[*watches],
                verbose=int(runtime.is_verbose()),
                failure_config=tune.FailureConfig(max_failures=sweep.plan.retries),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except tune.TuneError as error:
            raise RunError(f"the sweep failed: {describe(error.__cause__ or error)[:400]}") from error
