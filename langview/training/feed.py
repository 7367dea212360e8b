"""Rows made by Ray Data's tasks, in order, for one training worker.

Each worker has a stream of its own that follows its part of the plan. Ray Train's split of one dataset
would drop rows, and could not take up an epoch at the step where it stopped.
"""

from collections.abc import Callable, Iterator
from typing import Any

from langview import runtime
from langview.training.worker import Columns

_MAX_BYTES_AHEAD = 1 << 30
_MAX_TASKS = 16


def stream(load: Callable[[int], Columns], count: int, *, cpus: float) -> Iterator[Columns]:
    if not count:
        return
    import ray.data

    runtime.hush("ray.data")
    numbers = ray.data.range(count, override_num_blocks=count)
    context = numbers.context
    context.enable_progress_bars = False
    context.execution_options.preserve_order = True
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=_MAX_BYTES_AHEAD
    )

    def rows(batch: Any) -> Iterator[dict[str, Any]]:
        for number in batch["id"]:
            yield dict(load(int(number)))

    loaded = numbers.map_batches(
        rows, batch_size=None, num_cpus=cpus, compute=ray.data.TaskPoolStrategy(size=_MAX_TASKS)
    )
    yield from loaded.iter_batches(batch_size=None)
