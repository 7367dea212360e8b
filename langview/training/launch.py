"""Running a training function in this process, or on Ray Train's workers and again when one of them is lost."""

import asyncio
import contextlib
import functools
import gc
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from langview import runtime
from langview.errors import LangViewError, RunError, describe
from langview.runtime import capacity
from langview.runtime.environment import use_threads
from langview.runtime.progress import log
from langview.training.resources import Resources, acquire
from langview.training.worker import Columns, Report, Worker

_POLL_SECONDS = 0.25
_MAX_BYTES_AHEAD = 1 << 30
_MAX_TASKS = 16
_FAILED = "training failed: {}. Run the same command to go on."


class StopTraining(Exception):
    """Raised by `on_report` to end the training. `launch` raises it again once the workers are gone."""


class _MoreGpus(StopTraining):
    pass


class _Crash(RunError):
    """An error of the training function that LangView did not raise."""


def launch(
    function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None], retries: int = 0
) -> None:
    """Call `function` in each worker, and `on_report` here. If `on_report` raises, the workers stop.

    Where no Ray runs, one worker is this process, unless it needs Ray Data to decode frames while it trains.

    The function keeps its own checkpoints and resumes from them, so Ray Train stores nothing that matters. On a cluster
    that can grow, it starts again from one with more workers when GPUs have come, and with fewer when some have left.
    `retries` counts the losses with no checkpoint between them.
    """
    if resources.workers == 1 and not (resources.fed or runtime.is_connected() or runtime.joins_a_cluster()):
        return run_here(function, resources, on_report)
    runtime.connect()
    import ray.train

    runtime.silence_loggers("ray.train", "ray.data")
    losses = 0

    def relay(growth: _Growth, report: Report) -> None:
        nonlocal losses
        on_report(report)
        losses = 0 if report.get("saved") else losses
        growth.on_report(report)

    # `FailureConfig` would retry a bad input too, and counts losses over the whole run, however long. Ray Train's
    # elastic scaling resizes by the clock, which loses the steps since the checkpoint, and waits for nodes for ever.
    while True:
        placed = acquire(resources)
        try:
            with _Growth(placed) as growth:
                return _run_on_ray_train(function, placed, functools.partial(relay, growth))
        except _MoreGpus:
            log.info("More GPUs have come. Going on from the checkpoint, with them.")
        except ray.train.TrainingFailedError as error:
            _raise_unless_lost(error)
            losses += 1
            if losses > retries:
                reason = "a worker was lost, with its node or for lack of memory"
                raise RunError(_FAILED.format(reason)) from error
            log.warning("A training worker was lost. Going on from the last checkpoint.")


def release(mark_bytes: int) -> None:
    """End the workers that bear this mark, and free what they reserved.

    Where their launcher is killed, Ray Train does so only through the dashboard's API, which a private Ray lacks.
    """
    import ray
    from ray.util.placement_group import PlacementGroup

    for name, group in ray.util.placement_group_table().items():
        if group["state"] != "REMOVED" and any(each.get("memory") == mark_bytes for each in group["bundles"].values()):
            ray.util.remove_placement_group(PlacementGroup(ray.PlacementGroupID(bytes.fromhex(name))))


def run_in_actor(
    function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None], rank: int = 0
) -> None:
    """Be a worker, in a Ray actor that holds its resources already."""
    use_threads(resources.threads)
    function(Worker(rank, resources.workers, on_report, functools.partial(_stream, cpus=resources.feed_cpus)))


def run_here(function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None]) -> None:
    """Be the one worker. The process is the caller's, so it gets its threads, random numbers and GPU memory back."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(resources.threads)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            function(Worker(report=on_report))
    except (LangViewError, StopTraining):
        raise
    except Exception as error:
        raise RunError(_FAILED.format(describe(error)[:400])) from error
    finally:
        torch.set_num_threads(threads)
        gc.collect()
        torch.cuda.empty_cache()


class _Growth(capacity.Reservation):
    """Asks for as many GPUs again as the workers have, and ends the attempt at a checkpoint once one is granted."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(capacity.Bundle(1, resources.cpus))
        most = resources.request.most_workers if resources.request else resources.workers
        self._more = min(resources.workers, most - resources.workers)

    def on_report(self, report: Report) -> None:
        self.ask(self._more)  # no sooner, or it might take the workers' own
        if report.get("saved") and self.granted():
            raise _MoreGpus


class _Mailbox:
    """Hands rank 0's reports to the launcher. A report waits until the launcher has dealt with it.

    `ray.train.report` must be called by every worker, and reaches only callbacks in the controller's process. Those can
    neither draw the launcher's progress bar nor hold the workers at a checkpoint.
    """

    def __init__(self) -> None:
        self._reports: asyncio.Queue[Report] = asyncio.Queue()

    async def post(self, report: Report) -> None:
        self._reports.put_nowait(report)
        await self._reports.join()

    async def collect(self) -> Report | None:
        try:
            return await asyncio.wait_for(self._reports.get(), _POLL_SECONDS)
        except TimeoutError:
            return None

    async def acknowledge(self) -> None:
        self._reports.task_done()


def _run_on_ray_train(
    function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None]
) -> None:
    import ray
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from langview.training.rendezvous import NoProcessGroup

    amounts = {"CPU": resources.cpus} | ({"memory": resources.mark_bytes} if resources.mark_bytes else {})
    with tempfile.TemporaryDirectory(prefix="langview-", ignore_cleanup_errors=True) as scratch, _mailbox() as mailbox:
        trainer = TorchTrainer(
            functools.partial(_work, function, resources, mailbox),
            torch_config=NoProcessGroup(),
            scaling_config=ScalingConfig(
                num_workers=resources.workers, use_gpu=resources.gpu, resources_per_worker=amounts
            ),
            run_config=RunConfig(name="train", storage_path=scratch),
        )
        fitting = _in_background(trainer.fit)
        patience = capacity.CapacityWait(
            "for training", capacity.Bundle(resources.gpu, resources.cpus), resources.workers
        )
        while not fitting.done():
            if resources.request:
                patience.watch()
            report = ray.get(mailbox.collect.remote())
            if report is not None:
                try:
                    on_report(report)
                except StopTraining:
                    ray.kill(mailbox)
                    fitting.exception()
                    raise
                mailbox.acknowledge.remote()
        fitting.result()


@contextlib.contextmanager
def _mailbox() -> Iterator[Any]:
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    # On the launcher's node, so that it outlives any worker's.
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    mailbox: Any = ray.remote(_Mailbox).options(num_cpus=0, scheduling_strategy=here).remote()
    try:
        yield mailbox
    finally:
        ray.kill(mailbox)  # rank 0's next report fails, and Ray Train ends the other workers


def _work(function: Callable[[Worker], object], resources: Resources, mailbox: Any) -> None:
    """Run one worker. Whatever it raises is a `LangViewError`, but for what follows from the loss of another."""
    import ray.train

    from langview.training.rendezvous import init_process_group

    try:
        rank = ray.train.get_context().get_world_rank()
        init_process_group(rank, resources.workers)
        run_in_actor(function, resources, lambda report: ray.get(mailbox.post.remote(report)), rank)
    except Exception as error:
        cause = error.cause if isinstance(error, ray.exceptions.RayTaskError) else error
        if isinstance(cause, LangViewError):
            raise cause from None
        if _follows_from_a_loss(cause):
            raise
        raise _Crash(_FAILED.format(describe(cause)[:400])) from error


def _follows_from_a_loss(error: BaseException) -> bool:
    """When one worker is lost, the others may be first to fail, in the collective that awaited it."""
    from ray.exceptions import ObjectLostError, RayActorError
    from torch.distributed import DistError

    # Gloo raises a plain RuntimeError there (torch 2.14), so only its text tells it from a fault of the function.
    return isinstance(error, RayActorError | ObjectLostError | DistError) or "gloo/transport" in str(error)


def _raise_unless_lost(error: Exception) -> None:
    """Raise the cause of Ray Train's error, unless that is a lost worker."""
    import ray.train

    if isinstance(error, ray.train.ControllerError) and not _follows_from_a_loss(error.controller_failure):
        raise RunError(_FAILED.format(describe(error.controller_failure)[:400])) from error
    failures = list(error.worker_failures.values()) if isinstance(error, ray.train.WorkerGroupError) else []
    for failure in failures:
        if isinstance(failure, LangViewError) and not isinstance(failure, _Crash):
            raise failure from None
    if failures and all(isinstance(failure, _Crash) for failure in failures):
        raise RunError(str(failures[0])) from error


def _in_background(action: Callable[[], object]) -> Future[object]:
    """Off the main thread Ray Train leaves Ctrl-C alone, and a daemon does not hold up the exit."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


def _stream(load: Callable[[int], Columns], count: int, *, cpus: float) -> Iterator[Columns]:
    """Make rows in Ray Data's tasks, in order, for one worker.

    Ray Train's split of one dataset would drop rows, and could not take up an epoch at the step where it stopped.
    """
    if not count:
        return
    import ray.data

    runtime.silence_loggers("ray.data")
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
