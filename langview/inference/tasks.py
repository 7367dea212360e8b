"""Independent pieces of work as plain Ray tasks. One that fails, or kills its worker, costs only itself."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeVar

from langview import runtime
from langview.errors import LangViewError, RunError, describe
from langview.parallel import thread_map
from langview.runtime import capacity
from langview.runtime.hardware import Hardware
from langview.workspace.take_files import packing

T = TypeVar("T")
R = TypeVar("R")

_MOST_CPUS_A_TASK = 8
_RETRIES_AFTER_A_DEATH = 2
_SECONDS_TO_TIDY_UP = 5
_BATCHES, _LEAST_BATCH, _LARGEST_BATCH = 64, 16, 256


def cpus_per_task(hardware: Hardware, tasks: int) -> int:
    """Many tasks do most with a CPU each. A few share the cluster out."""
    smallest = min(node.cpus for node in hardware.nodes if node.cpus)
    return int(max(1, min(hardware.cpus // tasks, smallest, _MOST_CPUS_A_TASK)))


def call_catching(function: Callable[[T], R], item: T) -> R | LangViewError:
    """Give what the function returns, or its error as one of ours."""
    try:
        return function(item)
    except LangViewError as error:
        # A subclass may not survive the journey from the worker.
        kind = next(kind for kind in type(error).__mro__ if kind.__module__ == LangViewError.__module__)
        failure: LangViewError = kind(str(error))
        return failure
    except Exception as error:
        return RunError(describe(error))


def for_each_take(
    function: Callable[[T], None],
    items: Sequence[T],
    threads: int,
    *,
    on_ray: bool = False,
    advance: Callable[[int], None] = lambda count: None,
) -> None:
    """Call a function on an item for each take, and pack what it writes about them. The first error ends it."""
    if not on_ray or not items:
        with packing(len(items)):
            for _ in thread_map(function, items, threads):
                advance(1)
        return
    size = max(_LEAST_BATCH, min(_LARGEST_BATCH, len(items) // _BATCHES))
    batches = [items[first : first + size] for first in range(0, len(items), size)]
    call = functools.partial(_call_on_each, function, threads, len(items))
    with contextlib.closing(run_tasks(call, batches)) as outcomes:
        for batch, error in outcomes:
            if error is not None:
                raise error
            advance(len(batch))


def _call_on_each(function: Callable[[T], None], threads: int, takes: int, batch: Sequence[T]) -> None:
    with packing(takes):
        list(thread_map(function, batch, threads))


def run_tasks(
    function: Callable[[T], R], items: Sequence[T], gpus: float = 0
) -> Generator[tuple[T, R | LangViewError], None, None]:
    """Yield each item with its result or its error, as they finish. Closing the generator stops the rest."""
    runtime.connect()
    import ray

    runtime.silence_loggers("ray")
    bundle = capacity.Bundle(gpus, cpus=1)
    hardware = capacity.wait_for("for the takes", bundle)
    patience = capacity.CapacityWait("for the takes", bundle)
    cpus = cpus_per_task(hardware, len(items))
    task: Any = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=_RETRIES_AFTER_A_DEATH)(call_catching)
    at_once = 2 * max(1, int(hardware.cpus) // cpus)
    waiting = iter(items)
    running: dict[Any, T] = {}
    try:
        while True:
            running |= {task.remote(function, item): item for item in itertools.islice(waiting, at_once - len(running))}
            if not running:
                return
            if hardware.can_grow:
                patience.watch()
            for done in ray.wait(list(running), timeout=1)[0]:
                try:
                    outcome = ray.get(done)
                except ray.exceptions.RayError as error:
                    outcome = RunError(f"its worker kept dying, perhaps for want of memory: {describe(error)[:300]}")
                yield running.pop(done), outcome
    finally:
        # A task that is cancelled gets a KeyboardInterrupt, and removes what it had half written.
        with contextlib.suppress(ray.exceptions.RayError):
            for reference in running:
                ray.cancel(reference)
            if running:
                ray.wait(list(running), num_returns=len(running), timeout=_SECONDS_TO_TIDY_UP)
