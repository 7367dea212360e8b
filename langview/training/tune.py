"""Running trials on Ray Tune, and stopping the poor ones early. This imports Ray, so import it late.

Tune keeps its state as pickles, so that goes to a scratch folder and is never read again. A sweep resumes from its own
record instead: the scheduler is told how the settled trials did, and the others go on from their checkpoints.
"""

import contextlib
import dataclasses
import gc
import io
import math
import os
import queue
import secrets
import sys
import tempfile
import threading
import traceback
import types
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from langview import runtime
from langview.errors import RunError, describe
from langview.runtime import capacity
from langview.runtime.progress import progress
from langview.training.checkpoints import TrainState, read_state
from langview.training.launch import StopTraining, launch, release, run_in_actor
from langview.training.resources import acquire
from langview.training.search import Point, Trial, TrialPlan, TuneJob
from langview.training.worker import Report

_TUNE_SWITCHES = {
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
}
_NEVER = 1 << 30
_TRIAL_BYTES = 1 << 20


def run_trials(job: TuneJob, trials: list[Trial]) -> None:
    """Settle the given trials and add new ones, keeping `trials` up to date."""
    for name, value in _TUNE_SWITCHES.items():
        os.environ.setdefault(name, value)
    runtime.silence_loggers("ray", "ray.tune", "ray.air")
    resources = acquire(job.plan.resources)
    plan = dataclasses.replace(job.plan, resources=dataclasses.replace(resources, request=None))
    bundle = capacity.Bundle(resources.gpu, resources.cpus)
    watches = (
        [_NodeWatch(capacity.CapacityWait("for the trials", bundle, resources.workers))] if resources.request else []
    )
    # One worker is the trial's own process, which is used again. Several are Ray Train's, and the trial only waits:
    # it must reserve something, and the least fraction of a CPU could keep its own workers from being placed.
    alone = resources.workers == 1
    needs = {"CPU": resources.cpus, "GPU": resources.gpus} if alone else {"memory": float(_TRIAL_BYTES)}
    left = job.trials - sum(trial.is_settled for trial in trials)
    with (
        tempfile.TemporaryDirectory(prefix="langview-", ignore_cleanup_errors=True) as scratch,
        progress("Sweeping", left, "trials") as advance,
        contextlib.redirect_stdout(sys.stderr if runtime.is_verbose() else io.StringIO()),
        warnings.catch_warnings(action=None if runtime.is_verbose() else "ignore"),
    ):
        trainable, searcher = tune.with_parameters(_Trainable, plan=plan), _Searcher(job, trials, advance)
        tuner = tune.Tuner(
            tune.with_resources(trainable, tune.PlacementGroupFactory([needs])),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                scheduler=scheduler_after(trials, job.grace_epochs),
                num_samples=left,
                max_concurrent_trials=resources.runs,
                reuse_actors=alone,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=scratch,
                callbacks=[*watches],
                verbose=int(runtime.is_verbose()),
                failure_config=tune.FailureConfig(max_failures=job.plan.retries),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except KeyboardInterrupt as error:
            # Tune then frees the trials' resources only as its objects are collected, and a notebook keeps the error.
            traceback.clear_frames(error.__traceback__)
            gc.collect()
            raise
        except tune.TuneError as error:
            raise RunError(f"the sweep failed: {describe(error.__cause__ or error)[:400]}") from error
        finally:
            searcher.release_all()


def scheduler_after(trials: Sequence[Trial], grace_epochs: int | None) -> tune.schedulers.TrialScheduler:
    """Give an ASHA scheduler that has seen every epoch of the settled trials."""
    scheduler = tune.schedulers.ASHAScheduler(
        "epoch", "metric", "max", max_t=_NEVER, grace_period=grace_epochs or _NEVER, reduction_factor=2
    )
    controller: Any = None  # ASHA uses none, and of a trial only its id
    for number, trial in enumerate(trials):
        if trial.is_settled:
            earlier: Any = types.SimpleNamespace(trial_id=f"settled-{number}")
            scheduler.on_trial_add(controller, earlier)
            for epoch, metric in enumerate(trial.metrics, 1):
                scheduler.on_trial_result(controller, earlier, {"epoch": epoch, "metric": metric})
    return scheduler


class _Searcher(Searcher):
    """Hands out the record's unsettled trials and then new ones, and tells the job how each does.

    `OptunaSearch` would hand out points again (TPE gave 11 distinct ones in 16 trials on a grid of 20), and two trials
    that train alike would write one checkpoint.
    """

    def __init__(self, job: TuneJob, trials: list[Trial], advance: Callable[[int], None]) -> None:
        super().__init__("metric", "max")
        self._job, self._trials, self._advance = job, trials, advance
        self._waiting = [trial for trial in trials if not trial.is_settled]
        self._running: dict[str, Trial] = {}
        self._marks: dict[str, int] = {}

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its searcher for a restore that never comes, and a progress bar cannot be pickled."""
        return {}

    def suggest(self, trial_id: str) -> Any:
        if not self._waiting:
            point = self._job.next_point(self._trials)
            if point is None:
                return Searcher.FINISHED
            self._trials.append(Trial(point=point))
            self._waiting.append(self._trials[-1])
            self._job.on_change(self._trials[-1])
        self._running[trial_id] = self._waiting.pop(0)
        if self._job.plan.resources.workers > 1:
            self._marks[trial_id] = _TRIAL_BYTES + 1 + secrets.randbelow(1 << 24)  # unlike that of any other job
        return {"trial": self._running[trial_id].model_dump_json(), "mark": self._marks.get(trial_id, 0)}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if trial_id in self._running and result.get("history"):
            self._job.on_epoch(self._running[trial_id], result["history"])

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        self.on_trial_result(trial_id, result or {})
        trial = self._running.pop(trial_id, None)
        if trial is None:
            return
        if error and trial_id in self._marks:
            release(self._marks[trial_id])
        result = {"failure": "its process kept dying"} if error or not result else result
        trial.failure, trial.metrics = result.get("failure"), list(result.get("metrics", []))
        trial.status = "failed" if trial.failure else "finished" if result["finished"] else "stopped"
        self._job.on_change(trial)
        self._advance(1)

    def release_all(self) -> None:
        for mark in self._marks.values():
            release(mark)


class _NodeWatch(tune.Callback):
    """Ends a sweep whose nodes have left and do not come back. Tune would wait for ever."""

    def __init__(self, patience: capacity.CapacityWait) -> None:
        self._patience = patience

    def on_step_begin(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self._patience.watch()


class _Trainable(tune.Trainable):
    """A class, because Tune waits for its `cleanup`.

    It kills a stopped function at once, which leaves the workers' placement group behind. Ray Train frees that only
    through the dashboard's API, which a private Ray lacks.
    """

    def setup(self, config: dict[str, Any], plan: TrialPlan | None = None) -> None:
        assert plan is not None
        self._plan = plan
        if config["mark"]:
            release(config["mark"])  # what the trial's last process held, if that was killed
        marked = dataclasses.replace(plan, resources=dataclasses.replace(plan.resources, mark_bytes=config["mark"]))
        self._run = TrialRun(marked, Trial.model_validate_json(config["trial"]).point)

    def step(self) -> dict[str, Any]:
        return self._run.next_result()

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self.cleanup()
        _Trainable.setup(self, new_config, self._plan)
        return True

    def cleanup(self) -> None:
        self._run.close()


class TrialRun:
    """Trains in a thread that waits after each epoch, so the checkpoint is never ahead of the last result."""

    def __init__(self, plan: TrialPlan, point: Point) -> None:
        self._plan, self._point = plan, point
        self._results: queue.Queue[dict[str, Any]] = queue.Queue()
        self._goes_on: queue.Queue[bool] = queue.Queue()
        self._epoch = 0
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def next_result(self) -> dict[str, Any]:
        """Give the next epoch's result, from the first on: those that the checkpoint has already come at once."""
        self._goes_on.put(True)
        return self._results.get()

    def close(self) -> None:
        """Stop, and wait until any workers have given their resources back."""
        self._goes_on.put(False)
        self._thread.join()

    def _run(self) -> None:
        try:
            self._wait()
            self._train()
        except StopTraining:
            pass
        except BaseException as error:  # a result, since Tune's own retries are for a process that is lost
            self._results.put({"epoch": 0, "metric": math.nan, "failure": describe(error)[:400], "done": True})

    def _train(self) -> None:
        plan = self._plan
        spec = plan.spec_at(self._point)
        state = read_state(spec.checkpoint)
        self._on_report({"state": state})
        if state is not None and state.finished:
            return
        if plan.resources.workers == 1:
            run_in_actor(spec, plan.resources, self._on_report)
        else:
            launch(spec, plan.resources, self._on_report, plan.retries)
        self._on_report({"state": read_state(spec.checkpoint)})  # a worker may have died just before its last report

    def _on_report(self, report: Report) -> None:
        if not (state := report.get("state")):
            return
        metrics, history = _kept_metrics(state, self._plan.metric), list(state.history)
        while self._epoch < len(metrics):
            self._epoch += 1
            done = state.finished and self._epoch == len(metrics)
            epoch = {"epoch": self._epoch, "metric": metrics[self._epoch - 1], "done": done}
            self._results.put(epoch | {"metrics": metrics, "finished": state.finished, "history": history})
            if not done:
                self._wait()

    def _wait(self) -> None:
        if not self._goes_on.get():
            raise StopTraining


def _kept_metrics(state: TrainState, column: str) -> list[float]:
    metrics = [state.history[int(row["kept_epoch"] or 0) - 1].get(column) for row in state.history]
    if None in metrics:
        raise RunError(f"there was nothing to measure {column} on.")
    return [metric for metric in metrics if metric is not None]
