"""One trial of a sweep, an epoch at a time."""

import math
import queue
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

from langview.errors import RunError, describe
from langview.io import Location
from langview.training.checkpoints import TrainState, read_state
from langview.training.launch import Dismissed, launch, run_here
from langview.training.resources import Resources
from langview.training.search import Point, Trial
from langview.training.worker import Report, Worker


class Fitting(Protocol):
    """A training function that runs `loop.fit`."""

    @property
    def checkpoint(self) -> Location: ...

    @property
    def logs(self) -> Location: ...

    def __call__(self, worker: Worker) -> object: ...


@dataclass(frozen=True)
class TrialPlan:
    """How to run a trial at any point."""

    fitting: Callable[[Point], Fitting]
    metric: str
    """A column of the history, higher being better."""
    resources: Resources
    retries: int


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
