"""Training a spec to its end with its progress shown, and making a model's folder of the result."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from langview.errors import RunError
from langview.io import Location
from langview.runtime.progress import log, progress
from langview.training.checkpoints import TrainState, read_result, read_state
from langview.training.launch import launch
from langview.training.resources import Resources
from langview.training.spec import CardT, TrainSpec
from langview.training.worker import Report


def fit(spec: TrainSpec[Any], resources: Resources) -> TrainState:
    """Train what is left, and give the final state. No worker starts where the checkpoint is finished."""
    state, config = read_state(spec.checkpoint), spec.config
    if state is None or not state.finished:
        spec.announce()
        if state is not None:
            log.info("Going on from the checkpoint, in epoch %d.", len(state.history) + 1)
        with _steps_shown(spec.title, config.steps, spec.UNIT) as on_report:
            launch(spec, resources, on_report, config.retries)
        state = read_state(spec.checkpoint)
    if state is None or not state.finished:
        raise RunError(
            f"{spec.checkpoint}: training left no checkpoint of its end here. The workers must share the workspace."
        )
    return state


def publish(spec: TrainSpec[CardT], folder: Location) -> CardT:
    """Make a model's folder of the weights that the checkpoint has kept so far."""
    return spec.export(*read_result(spec.checkpoint), folder)


@contextlib.contextmanager
def _steps_shown(title: str, total: int, unit: str) -> Iterator[Callable[[Report], None]]:
    """Show progress from the first report on, so that the workers' start does not count in the rate."""
    with contextlib.ExitStack() as stack:
        advance: Callable[[int], None] | None = None
        done = 0

        def on_report(report: Report) -> None:
            nonlocal advance, done
            if advance is None:
                advance = stack.enter_context(progress(title, total - report["steps"], unit))
            else:
                advance(max(0, report["steps"] - done))  # after a lost worker, some steps are done twice
            done = max(done, report["steps"])

        yield on_report
