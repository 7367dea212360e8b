"""One pass as a Ray Data pipeline: tasks that decode, then a pool of actors for each stage."""

import itertools
import math
import queue
import threading
import warnings
from collections.abc import Callable, Collection, Generator, Iterator
from typing import Any

import pyarrow as pa

from langview import runtime
from langview.errors import RunError, describe
from langview.inference.parcel import Manifest
from langview.inference.placement import Pass
from langview.inference.tally import RETRIES
from langview.inference.units import Survey
from langview.inference.workers import StageActor, decode_units
from langview.runtime.capacity import POLL_SECONDS
from langview.workspace import Picked, Workspace

_MAX_UNITS_PER_PIECE = 16
_BLOCKS_PER_DECODER = 64
_DECODERS_TO_COME = 64
_PIECES = pa.schema(
    {"take": pa.string(), "view": pa.string(), "limit": pa.int64(), "units": pa.list_(pa.int64())}.items()
)


def build_dataset(
    workspace: Workspace, plan: Pass, todo: Survey, picked: Picked, decoder: str, avoided_nodes: Collection[str] = ()
) -> Any:
    import ray.data
    from ray.data.context import AutoscalingConfig

    runtime.hush("ray", "ray.data")
    decoders = max(plan.decoders, _DECODERS_TO_COME) if plan.is_elastic else plan.decoders
    # `from_arrow` would start a task for each block, only to measure it.
    dataset: Any = ray.data.from_blocks(list(input_blocks(todo, picked, decoders)))
    context = dataset.context
    context.target_max_block_size = 1  # every unit is a block of its own, to be scheduled and retried by itself
    context.max_errored_blocks = max(4, todo.unit_count // 1000)
    context.enable_progress_bars = context.print_on_execution_start = runtime.is_verbose()
    # A pool grows once its replicas are all busy: by default it waits for a longer queue than we let them have.
    # It keeps an idle replica, since loading a model again takes minutes.
    context.autoscaling_config = AutoscalingConfig(
        actor_pool_util_upscaling_threshold=1.0, actor_pool_util_downscaling_threshold=-1.0
    )
    elsewhere = {"label_selector": {"ray.io/node-id": f"!in({','.join(avoided_nodes)})"}} if avoided_nodes else {}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # retries have no other way in yet
        dataset = dataset.map_batches(
            decode_units,
            fn_args=(workspace, [pool.stage for pool in plan.pools], decoder),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=None if plan.is_elastic else plan.decoders),
            num_cpus=plan.decoder_cpus,
            max_retries=RETRIES,
        )
        for pool in plan.pools:
            resources = pool.stage.resources
            dataset = dataset.map_batches(
                StageActor,
                fn_constructor_args=(workspace, pool.stage, pool.threads),
                batch_size=1,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(
                    min_size=1 if pool.most else pool.replicas,
                    initial_size=pool.replicas,
                    max_size=pool.most or pool.replicas,
                    max_tasks_in_flight_per_actor=resources.concurrency + 1,
                    max_concurrent_calls_per_actor=resources.concurrency,
                    enable_true_multi_threading=resources.concurrency > 1,
                ),
                num_cpus=pool.cpus,
                num_gpus=resources.gpus or None,
                max_restarts=-1,
                max_task_retries=RETRIES,
                **elsewhere,
            )
    return dataset


def input_blocks(todo: Survey, picked: Picked, decoders: int) -> Iterator[pa.Table]:
    """Cut the work into pieces of a few units of one view. A task plans its own, so no clip passes the driver.

    Each block costs the driver memory, so their number follows the size of the cluster and not of the dataset.
    """
    total = todo.unit_count
    step = min(max(1, total // (8 * decoders)), _MAX_UNITS_PER_PIECE)
    pieces = (
        {"take": take, "view": view, "limit": picked[take], "units": units[first : first + step]}
        for (take, view), units in todo.units.items()
        for first in range(0, len(units), step)
    )
    count = sum(math.ceil(len(units) / step) for units in todo.units.values())
    per_block = math.ceil(count / (_BLOCKS_PER_DECODER * decoders))
    while block := list(itertools.islice(pieces, per_block)):
        yield pa.Table.from_pylist(block, _PIECES)


def manifests_of(dataset: Any, title: str, while_silent: Callable[[], None]) -> Generator[Manifest, None, None]:
    """Run the dataset, and yield what its units report. `while_silent` is called each second in which none does."""
    import ray

    arrivals = queue.SimpleQueue[list[str] | BaseException | None]()

    def read() -> None:
        try:
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                arrivals.put(block["manifest"].to_pylist())
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    reader = threading.Thread(target=read, name="manifests", daemon=True)
    reader.start()
    try:
        while True:
            try:
                arrival = arrivals.get(timeout=POLL_SECONDS)
            except queue.Empty:
                while_silent()
                continue
            if arrival is None:
                return
            if isinstance(arrival, BaseException):
                raise arrival
            yield from map(Manifest.model_validate_json, arrival)
    except ray.exceptions.RayError as error:
        cause = describe(getattr(error, "cause", error))
        raise RunError(f"the workers of {title} kept dying, perhaps for want of memory: {cause[:600]}") from error
    finally:
        # Left alone, an abandoned pipeline goes on working until it is garbage collected.
        if executor := dataset._current_executor:
            executor.shutdown(force=True)
        reader.join(POLL_SECONDS)
