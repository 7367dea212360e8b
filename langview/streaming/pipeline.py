"""Running stages over a workspace's clips: only what is missing, as one Ray Data pipeline per pass."""

import contextlib
import itertools
import math
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from langview import runtime
from langview.errors import InputError, RunError, describe
from langview.parallel import thread_map
from langview.progress import log, progress
from langview.records import Problem
from langview.streaming.pace import paced
from langview.streaming.parcel import Manifest, unpack
from langview.streaming.placement import Pass, share_out, take_turns
from langview.streaming.stage import Stage
from langview.streaming.timing import PassClock
from langview.streaming.units import Survey, survey
from langview.streaming.workers import StageActor, StageWorker, decode_units
from langview.workspace import Picked, Workspace

_RETRIES = 4
_MAX_UNITS_PER_PIECE = 16
_BLOCKS_PER_DECODER = 64
_PIECES = pa.schema(
    {"take": pa.string(), "view": pa.string(), "limit": pa.int64(), "units": pa.list_(pa.int64())}.items()
)


@dataclass
class StreamResult:
    computed: dict[str, int]
    """Clip-views answered in this run, by stage."""
    problems: dict[str, list[Problem]] = field(default_factory=dict)
    """By take."""

    def add_problems(self, problems: Sequence[Problem]) -> None:
        for problem in problems:
            known = self.problems.setdefault(problem.take, [])
            if problem not in known:  # each pass meets the same unreadable video
                known.append(problem)


def run_stages(workspace: Workspace, stages: Sequence[Stage], picked: Picked, decoder: str = "auto") -> StreamResult:
    """Bring the outputs of every stage up to date. Ray starts only if something is missing."""
    result = StreamResult({stage.name: 0 for stage in stages})
    stages = list({(stage.key, stage.queries): stage for stage in reversed(stages)}.values())[::-1]
    found = survey(workspace, stages, picked)
    result.problems = {take: list(problems) for take, problems in found.problems.items()}
    unfinished = [stage for stage in stages if found.left[stage.name]]
    if unfinished:
        hardware = runtime.hardware()
        groups = take_turns(unfinished, hardware)
        if len(groups) > 1:
            log.info("The models do not fit together, so they take turns, in %d passes.", len(groups))
        for group in groups:
            todo = found if group == stages else survey(workspace, group, picked)
            if todo.units:
                plan = share_out(group, hardware, todo.unit_count)
                _run_pass(workspace, plan, todo, picked, decoder, result)
    _compact(workspace, stages, picked)
    return result


def run_here(workspace: Workspace, stage: Stage, picked: Picked, decoder: str = "auto") -> StreamResult:
    """Bring one stage up to date in this process. A single take is done sooner that way than Ray would start."""
    todo = survey(workspace, [stage], picked)
    result = StreamResult({stage.name: 0}, todo.problems)
    if todo.units:
        blocks = _input_blocks(todo, picked, 1)
        parcels = (parcel for block in blocks for parcel in decode_units(block, workspace, [stage], decoder))
        with contextlib.closing(StageWorker(workspace, stage)) as worker:
            _follow((unpack(worker(parcel))[0] for parcel in parcels), [stage.name], todo, result)
    _compact(workspace, [stage], picked)
    return result


def _compact(workspace: Workspace, stages: Sequence[Stage], picked: Picked) -> None:
    def compact(name: str) -> None:
        for view in workspace.take(name).views:
            for stage in stages:
                workspace.outputs(stage.key).compact(view)

    for _ in thread_map(compact, picked, workspace.threads):
        pass


def _run_pass(
    workspace: Workspace, plan: Pass, todo: Survey, picked: Picked, decoder: str, result: StreamResult
) -> None:
    names = [pool.stage.name for pool in plan.pools]
    log.info("Running %s on %s clip-views.", ", ".join(names), f"{todo.left.total():,}")
    clock = PassClock(plan)
    runtime.connect()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")  # retries have no other way in yet
        dataset = _dataset(workspace, plan, todo, picked, decoder)
    with contextlib.closing(_manifests(dataset, names)) as manifests:
        _follow(map(clock.see, manifests), names, todo, result)
    clock.stop()


def _follow(manifests: Iterable[Manifest], names: list[str], todo: Survey, result: StreamResult) -> None:
    """Count what the units report as they finish, and stop a job that cannot succeed."""
    watches = [_Watch(name, todo.done[name], todo.left[name]) for name in names]
    awaited = Counter({key: len(units) for key, units in todo.units.items()})
    with progress(", ".join(names), todo.left.total(), "clip-views") as advance:
        for manifest in manifests:
            if manifest.fatal is not None:
                raise (InputError if manifest.fatal_is_input else RunError)(manifest.fatal)
            awaited[manifest.take, manifest.view] -= 1
            result.add_problems(manifest.problems)
            for watch in watches:
                result.computed[watch.name] += manifest.answered.get(watch.name, 0)
                watch.see(manifest.answered.get(watch.name, 0), manifest.failures.get(watch.name, []))
            advance(manifest.planned)
    for (take, view), count in (+awaited).items():
        reason = f"a worker died on each of {_RETRIES + 1} tries at {count} unit(s) of work"
        result.add_problems([Problem(take=take, view=view, stage="model", reason=reason)])
        for watch in watches:
            watch.see(0, [f"{watch.name}: {reason}"])
    for watch in watches:
        watch.finish()


class _Watch:
    """Tells a model that fails on everything from one that fails on some clips."""

    def __init__(self, name: str, done: int, left: int) -> None:
        self.name = name
        self._has_worked = done > 0
        # A second run asks only what failed before, so a model that has worked is allowed a long streak.
        self._long_streak = max(256, (done + left) // 50)
        self._streak = 0
        self._cause = ""

    def see(self, answered: int, failures: list[str]) -> None:
        self._has_worked |= answered > 0
        self._streak = 0 if answered else self._streak + len(failures)
        self._cause = failures[-1] if failures else self._cause
        if self._streak >= (self._long_streak if self._has_worked else 32):
            raise self._error()

    def finish(self) -> None:
        if self._streak and not self._has_worked:
            raise self._error()

    def _error(self) -> RunError:
        return RunError(f"{self.name} failed on {self._streak} clip-view(s) in a row. The last time, {self._cause}")


def _dataset(workspace: Workspace, plan: Pass, todo: Survey, picked: Picked, decoder: str) -> Any:
    import ray.data

    runtime.hush("ray", "ray.data")
    units = todo.unit_count
    # `from_arrow` would start a task for each block, only to measure it.
    dataset: Any = ray.data.from_blocks(list(_input_blocks(todo, picked, plan.decoders)))
    context = dataset.context
    context.target_max_block_size = 1  # every unit is a block of its own, to be scheduled and retried by itself
    context.max_errored_blocks = max(4, units // 1000)
    context.enable_progress_bars = context.print_on_execution_start = runtime.is_verbose()
    dataset = dataset.map_batches(
        decode_units,
        fn_args=(workspace, [pool.stage for pool in plan.pools], decoder),
        batch_size=None,
        batch_format="pyarrow",
        compute=ray.data.TaskPoolStrategy(size=plan.decoders),
        num_cpus=plan.decoder_cpus,
        max_retries=_RETRIES,
    )
    for pool in plan.pools:
        needs = pool.stage.needs
        dataset = dataset.map_batches(
            StageActor,
            fn_constructor_args=(workspace, pool.stage, pool.threads),
            batch_size=1,
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(
                size=pool.replicas,
                max_tasks_in_flight_per_actor=needs.concurrency + 1,
                max_concurrent_calls_per_actor=needs.concurrency,
                enable_true_multi_threading=needs.concurrency > 1,
            ),
            num_cpus=pool.cpus,
            num_gpus=needs.gpus or None,
            max_restarts=-1,
            max_task_retries=_RETRIES,
        )
    return dataset


def _input_blocks(todo: Survey, picked: Picked, decoders: int) -> Iterator[pa.Table]:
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


def _manifests(dataset: Any, names: list[str]) -> Any:
    import ray

    try:
        with paced() as stir:
            for block in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
                stir()
                yield from map(Manifest.model_validate_json, block["manifest"].to_pylist())
    except ray.exceptions.RayError as error:
        cause = describe(getattr(error, "cause", error))
        raise RunError(
            f"the workers of {', '.join(names)} kept dying, perhaps for want of memory: {cause[:600]}"
        ) from error
    finally:
        # Left alone, an abandoned pipeline goes on working until it is garbage collected.
        if executor := dataset._current_executor:
            executor.shutdown(force=True)
