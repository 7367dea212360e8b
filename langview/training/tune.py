"""Running trials on Ray Tune, and stopping the poor ones early. This imports Ray, so import it late.

Tune keeps its state as pickles, so that goes to a scratch folder and is never read again. A sweep resumes
from its own record instead: settled trials replay their metrics at once, which brings the scheduler back
to where it was, and the others go on from their checkpoints.
"""

import contextlib
import dataclasses
import io
import math
import os
import queue
import sys
import tempfile
import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ray import tune
from ray.tune import Callback, Trainable
from ray.tune.search import Searcher

from langview import runtime
from langview.errors import RunError, describe
from langview.io import Location
from langview.runtime import capacity
from langview.runtime.capacity import CapacityWait
from langview.runtime.progress import progress
from langview.training.checkpoints import TrainState, read_state
from langview.training.launch import Dismissed, launch, run_here
from langview.training.resources import acquire
from langview.training.search import Point, Trial, TrialPlan, TuneJob, write_trials
from langview.training.worker import Report


class TrialRun:
    """Trains in a thread that waits after each epoch, so the checkpoint is never ahead of the last result."""

    def __init__(self, plan: TrialPlan, trial: Trial) -> None:
        self._plan, self._trial = plan, trial
        self._results: queue.Queue[dict[str, Any]] = queue.Queue()
        self._goes_on: queue.Queue[bool] = queue.Queue()
        self._told = 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def next_result(self) -> dict[str, Any]:
        """Give the next epoch's result, from the first on: epochs that were done before are replayed."""
        self._goes_on.put(True)
        return self._results.get()

    def close(self) -> None:
        """Stop, and wait until any workers have given their resources back."""
        self._goes_on.put(False)
        self._thread.join()

    def _run(self) -> None:
        try:
            self._wait()
            if self._trial.is_settled:
                self._tell(self._trial.metrics, finished=True)
            else:
                self._train()
        except Dismissed:
            pass
        except BaseException as error:  # a result, since Tune's own retries are for a process that is lost
            self._results.put({"epoch": 0, "metric": math.nan, "failure": describe(error)[:400], "done": True})

    def _train(self) -> None:
        plan = self._plan
        fitting = plan.fitting(self._trial.point)
        state = read_state(fitting.checkpoint)
        self._hear({"state": state})
        if state is not None and state.finished:
            return
        if plan.resources.workers == 1:
            run_here(fitting, plan.resources, self._hear)
        else:
            launch(fitting, plan.resources, self._hear, plan.retries)
        self._hear({"state": read_state(fitting.checkpoint)})  # a worker may have died just before its last report

    def _hear(self, report: Report) -> None:
        if state := report.get("state"):
            self._tell(_kept_metrics(state, self._plan.metric), state.finished)

    def _tell(self, metrics: list[float], finished: bool) -> None:
        while self._told < len(metrics):
            self._told += 1
            done = finished and self._told == len(metrics)
            epoch = {"epoch": self._told, "metric": metrics[self._told - 1], "done": done}
            self._results.put(epoch | {"metrics": metrics, "finished": finished})
            if not done:
                self._wait()

    def _wait(self) -> None:
        if not self._goes_on.get():
            raise Dismissed


def _kept_metrics(state: TrainState, column: str) -> list[float]:
    metrics = [state.history[int(row["kept_epoch"] or 0) - 1].get(column) for row in state.history]
    if None in metrics:
        raise RunError(f"there was nothing to measure {column} on.")
    return [metric for metric in metrics if metric is not None]


class TrialActor(Trainable):
    """A class, because Tune waits for its `cleanup`. A stopped function would be killed with its workers' CPUs held."""

    def setup(self, config: dict[str, Any], plan: TrialPlan | None = None) -> None:
        assert plan is not None
        self._plan = plan
        self._run = TrialRun(plan, Trial.model_validate_json(config["trial"]))

    def step(self) -> dict[str, Any]:
        return self._run.next_result()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        TrialActor.setup(self, new_config, self._plan)
        return True

    def cleanup(self) -> None:
        self._run.close()


class NodeWatch(Callback):
    """Ends a sweep whose nodes have left and do not come back. Tune would wait for ever."""

    def __init__(self, patience: CapacityWait) -> None:
        self._patience = patience

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._patience.watch()


class Recorder(Searcher):
    """Hands out the trials of the record and then new ones, and writes down how each ends."""

    def __init__(
        self,
        trials: list[Trial],
        record: Location,
        next_point: Callable[[Sequence[Trial]], Point | None],
        advance: Callable[[int], None],
    ) -> None:
        super().__init__("metric", "max")
        self._trials, self._record, self._next_point, self._advance = trials, record, next_point, advance
        self._running: dict[str, Trial] = {}
        self._handed_out = 0

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that never comes, and a progress bar cannot be pickled."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        if self._handed_out == len(self._trials):
            point = self._next_point(self._trials)
            if point is None:
                return Searcher.FINISHED
            self._trials.append(Trial(point=point))
            write_trials(self._record, self._trials)
        trial = self._trials[self._handed_out]
        self._handed_out += 1
        if not trial.is_settled:
            self._running[trial_id] = trial
        return {"trial": trial.model_dump_json()}

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        trial = self._running.pop(trial_id, None)
        if trial is None:
            return
        result = {"failure": "its process kept dying"} if error or not result else result
        trial.failure, trial.metrics = result.get("failure"), list(result.get("metrics", []))
        trial.status = "failed" if trial.failure else "finished" if result["finished"] else "stopped"
        write_trials(self._record, self._trials)
        self._advance(1)


_TUNE_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
_NEVER = 1 << 30


def run_trials(sweep: TuneJob, trials: list[Trial]) -> None:
    """Settle the given trials and add new ones, keeping `trials` and the record up to date."""
    for name, value in _TUNE_SWITCHES.items():
        os.environ.setdefault(name, value)
    runtime.silence_loggers("ray", "ray.tune", "ray.air")
    resources = acquire(sweep.plan.resources)
    plan = dataclasses.replace(sweep.plan, resources=dataclasses.replace(resources, request=None))
    bundle = capacity.Bundle(resources.gpu, resources.cpus)
    watches = (
        [NodeWatch(capacity.CapacityWait("for the trials", bundle, resources.workers))] if resources.request else []
    )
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
