"""Training a spec to its end with its progress shown, and making a model's folder of the result."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

from langview.errors import RunError
from langview.io import Location
from langview.runtime.progress import log, progress
from langview.training.checkpoints import TrainState, read_result, read_state
from langview.training.launch import launch, run_here
from langview.training.resources import Resources
from langview.training.spec import CardT, TrainSpec
from langview.training.tracking import TrackedRun
from langview.training.worker import Report, Worker

Track: TypeAlias = Callable[[Location], TrackedRun]
"""Begins a run in the trackers, given the training's folder of logs."""


def fit(spec: TrainSpec[Any], resources: Resources, track: Track | None = None) -> TrainState:
    """Train what is left, and give the final state. No worker starts where the checkpoint is finished."""
    state, config = read_state(spec.checkpoint), spec.config
    if state is None or not state.finished:
        spec.announce()
        if state is not None:
            log.info("Going on from the checkpoint, in epoch %d.", len(state.history) + 1)
        with _tracked(track, spec.logs) as send, _steps_shown(spec.title, config.steps, spec.UNIT) as show:

            def on_report(report: Report) -> None:
                show(report)
                send(report.get("state"))

            launch(spec, resources, on_report, config.retries)
            send(state := read_state(spec.checkpoint))
    if state is None or not state.finished:
        raise RunError(
            f"{spec.checkpoint}: training left no checkpoint of its end here. The workers must share the workspace."
        )
    return state


def publish(spec: TrainSpec[CardT], folder: Location) -> CardT:
    """Make a model's folder of the weights that the checkpoint has kept so far."""
    return spec.export(*read_result(spec.checkpoint), folder)


def measure(trained: Sequence[tuple[TrainSpec[Any], Location]], resources: Resources) -> list[dict[str, float]]:
    """Measure the kept weights of each checkpoint on its spec's validation data.

    Only an encoder is worth a worker. Any other model is measured in this process, on the CPU.
    """
    found: list[dict[str, float]] = []

    def on_report(report: Report) -> None:
        found[:] = report["measures"]

    work = functools.partial(_measure, trained, resources.fed)
    launch(work, resources, on_report) if resources.fed else run_here(work, Resources(1, 1), on_report)
    states = (read_state(checkpoint) for _, checkpoint in trained)
    return [
        spec.as_exported(state, measures) if state else measures
        for (spec, _), state, measures in zip(trained, states, found, strict=True)
    ]


def _measure(trained: Sequence[tuple[TrainSpec[Any], Location]], on_its_device: bool, worker: Worker) -> None:
    from langview.training.loop import measure_weights

    elsewhere: dict[str, Any] = {} if on_its_device else {"device": "cpu", "precision": "float32"}
    measures = [
        measure_weights(spec.task, dataclasses.replace(spec.config, **elsewhere), checkpoint, worker)
        for spec, checkpoint in trained
    ]
    if worker.is_rank_zero:
        worker.report({"measures": measures})


@contextlib.contextmanager
def _tracked(track: Track | None, logs: Location) -> Iterator[Callable[[TrainState | None], None]]:
    run, failed = track and track(logs), True
    try:
        yield lambda state: run.log(state.history) if run and state else None
        failed = False
    finally:
        if run:
            run.end(failed=failed)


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
