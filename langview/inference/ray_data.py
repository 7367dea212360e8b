"""Stages on Ray Data. Each pass is one pipeline: tasks that decode, then a pool of actors for each stage."""

import contextlib
import dataclasses
import os
import queue
import threading
import warnings
from collections.abc import Callable, Collection, Generator, Sequence
from typing import Any

import pyarrow as pa

from langview import runtime
from langview.errors import RunError, describe
from langview.inference.blocks import REPORTS, UnitReport
from langview.inference.decoding import decode_units, input_blocks
from langview.inference.monitor import ExecutionResult, PassMonitor, PassTimer
from langview.inference.placement import Pass, fit_together, plan_pass, schedule_passes
from langview.inference.stage import ModelLost, Stage
from langview.inference.units import Backlog, Clips, find_backlog
from langview.inference.workers import StageWorker
from langview.io import Location
from langview.runtime import capacity
from langview.runtime.environment import send_no_reports, use_threads
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log

_DECODERS_TO_COME = 64
_SECONDS_TO_END = 3
_RETRIES = 4
"""How often Ray sends a unit again after its worker died."""


def run_on_ray(
    cache: Location, stages: Sequence[Stage], clips: Clips, decoder: str, backlog: Backlog, result: ExecutionResult
) -> None:
    """Work off the stages' backlog, in as few passes as the cluster allows, and add what happened to `result`."""
    unfinished = [stage for stage in stages if backlog.left[stage.name]]
    groups = schedule_passes(unfinished, capacity.wait_for(*_request(unfinished)))
    if len(groups) > 1:
        log.info("The models take turns, in %d passes.", len(groups))
    for group in groups:
        todo = backlog if len(group) == len(stages) else find_backlog(cache, group, clips)
        _run_group(cache, group, clips, decoder, todo, result)


def _run_group(
    cache: Location, group: Sequence[Stage], clips: Clips, decoder: str, todo: Backlog, result: ExecutionResult
) -> None:
    """Run one pass, and further ones for the units that were lost, or that replicas with no model handed back."""
    names = [stage.name for stage in group]
    monitor = PassMonitor(names, todo, result, runtime.current_hardware().can_grow)
    while todo.units:
        hardware = capacity.wait_for(*_request(group))
        usable = _without(hardware, monitor.bad_nodes, group)
        plan = plan_pass(group, usable, todo.unit_count, todo.left)
        todo = todo.packed(group, _decoders(plan))
        log.info("Running %s on %s clip-views.", ", ".join(names), f"{todo.left.total():,}")
        timer, patience = PassTimer(plan), capacity.CapacityWait(*_request(group))
        runtime.connect()
        avoided = [node.id for node in hardware.nodes if node not in usable.nodes]
        dataset = _build_dataset(cache, plan, clips, decoder, todo, avoided)
        watch = patience.watch if hardware.can_grow else lambda: None
        with contextlib.closing(_reports_of(dataset, ", ".join(names), watch)) as reports:
            replicas = {pool.stage.name: pool.replicas for pool in plan.pools}
            todo = monitor.follow(map(timer.see, reports), todo, replicas)
        timer.stop()


def _decoders(plan: Pass) -> int:
    return max(plan.decoders, _DECODERS_TO_COME) if plan.is_elastic else plan.decoders


def _request(stages: Sequence[Stage]) -> tuple[str, capacity.Bundle]:
    """Give the least that lets the largest of these stages begin, and what it is for."""
    largest = max(stages, key=lambda stage: stage.resources.gpus)
    return f"for {largest.name}", capacity.Bundle(largest.resources.gpus)


def _without(hardware: Hardware, bad_nodes: set[str], group: Sequence[Stage]) -> Hardware:
    """Leave out the nodes on which a model failed to load, if the others can do the work."""
    rest = dataclasses.replace(hardware, nodes=tuple(node for node in hardware.nodes if node.id not in bad_nodes))
    return rest if fit_together(group, rest) else hardware


class StageActor(StageWorker):
    def __init__(self, cache: Location, stage: Stage, threads: int) -> None:
        import ray

        send_no_reports()
        use_threads(threads)
        super().__init__(cache, stage, ray.get_runtime_context().get_node_id())

    def __call__(self, block: pa.Table) -> pa.Table:
        try:
            return super().__call__(block)
        except ModelLost:
            os._exit(1)  # Ray starts a new actor, and sends it this unit again

    def __del__(self) -> None:
        """Ray Data drops its actor's instance when the pass ends."""
        self.close()


def _build_dataset(
    cache: Location, plan: Pass, clips: Clips, decoder: str, todo: Backlog, avoided_nodes: Collection[str]
) -> Any:
    import ray.data
    from ray.data.context import AutoscalingConfig

    runtime.silence_loggers("ray", "ray.data")
    # `from_arrow` would start a task for each block, only to measure it.
    dataset: Any = ray.data.from_blocks(list(input_blocks(todo, clips.picked, _decoders(plan))))
    context, retries = dataset.context, 1 if todo.one_by_one else _RETRIES
    context.target_max_block_size = 1  # every unit is a block of its own, to be scheduled and retried by itself
    context.max_errored_blocks = max(4, todo.unit_count // 1000)
    if context.execution_no_progress_timeout_s > 0:  # its clock runs on while we wait for nodes
        context.execution_no_progress_timeout_s += capacity.patience_seconds()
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
            fn_args=(cache, clips.read_take, [pool.stage for pool in plan.pools], decoder),
            batch_size=None,
            batch_format="pyarrow",
            compute=ray.data.TaskPoolStrategy(size=None if plan.is_elastic else plan.decoders),
            num_cpus=plan.decoder_cpus,
            max_retries=retries,
        )
        for pool in plan.pools:
            resources = pool.stage.resources
            at_once = 1 if todo.one_by_one else resources.concurrency
            if resources.in_decoder:
                continue
            dataset = dataset.map_batches(
                StageActor,
                fn_constructor_args=(cache, pool.stage, pool.threads),
                batch_size=1,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(
                    min_size=1 if pool.most else pool.replicas,
                    initial_size=pool.replicas,
                    max_size=pool.most or pool.replicas,
                    max_tasks_in_flight_per_actor=1 if todo.one_by_one else resources.concurrency + 1,
                    max_concurrent_calls_per_actor=at_once,
                    enable_true_multi_threading=at_once > 1,
                ),
                num_cpus=pool.cpus,
                num_gpus=resources.gpus or None,
                max_restarts=-1,
                max_task_retries=retries,
                **elsewhere,
            )
    return dataset


def _reports_of(dataset: Any, title: str, while_silent: Callable[[], None]) -> Generator[UnitReport, None, None]:
    """Run the dataset, and yield what its units report. `while_silent` is called each second in which none does.

    Ray ends a dataset when its iterator is closed, which cannot be while that waits. So it is asked for a block only
    once the last is dealt with, and where the caller leaves during a wait, the dataset ends with its next block.
    """
    import ray.data.exceptions

    arrivals, wanted = queue.SimpleQueue[list[bytes] | BaseException | None](), queue.SimpleQueue[bool]()

    def read() -> None:
        try:
            blocks = iter(dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0))
            with contextlib.closing(blocks):
                for block in blocks:
                    arrivals.put(block["reports"].to_pylist())
                    if not wanted.get():
                        break
            arrivals.put(None)
        except BaseException as error:
            arrivals.put(error)

    reader = threading.Thread(target=read, name="reports", daemon=True)
    reader.start()
    try:
        while True:
            try:
                arrival = arrivals.get(timeout=capacity.POLL_SECONDS)
            except queue.Empty:
                while_silent()
                continue
            if arrival is None:
                return
            if isinstance(arrival, BaseException):
                raise arrival
            for reports in arrival:
                yield from REPORTS.validate_json(reports)
            wanted.put(True)
    except ray.data.exceptions.ExecutionTimeoutError as error:
        raise RunError(f"the workers of {title} hang, and no unit of work ends. Finished work is kept.") from error
    except ray.exceptions.RayError as error:
        cause = describe(getattr(error, "cause", error))
        raise RunError(f"the workers of {title} kept dying, perhaps for want of memory: {cause[:600]}") from error
    finally:
        wanted.put(False)
        reader.join(_SECONDS_TO_END)
