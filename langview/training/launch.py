"""Running a training function on Ray Train's workers, and again from its checkpoint when one of them is lost."""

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


class Dismissed(Exception):
    """Raised by `on_report` to end the training. `launch` raises it again once the workers are gone."""


def launch(
    function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None], retries: int = 0
) -> None:
    """Call `function` in each worker, and `on_report` here. If `on_report` raises, the workers stop.

    The function keeps its own checkpoints and resumes from them, so Ray Train stores nothing that matters. On a cluster
    that can grow, it starts again from one with more workers when GPUs have come, and with fewer when some have left.
    `retries` counts the losses with no checkpoint between them.

    Where no Ray runs, one worker is this process, unless it needs Ray Data to decode frames while it trains.
    """
    if resources.workers == 1 and not (resources.fed or runtime.is_connected() or runtime.joins_a_cluster()):
        return _run_without_ray(function, resources, on_report)
    runtime.connect()
    import ray.train
    from ray.exceptions import RayActorError

    runtime.silence_loggers("ray.train", "ray.data")
    losses = 0

    def hear(growth: _Growth, report: Report) -> None:
        nonlocal losses
        on_report(report)
        losses = 0 if report.get("saved") else losses
        growth.hear(report)

    while True:
        placed = acquire(resources)
        try:
            with _Growth(placed) as growth:
                return _attempt(function, placed, functools.partial(hear, growth))
        except _MoreGpus:
            log.info("More GPUs have come. Going on from the checkpoint, with them.")
        except ray.train.TrainingFailedError as error:
            causes = _causes(error)
            ours = next((cause for cause in causes if isinstance(cause, LangViewError)), None)
            if ours is not None:
                raise ours from None
            # When one worker is lost, the others may be first to fail, in the collective that awaited it.
            lost = any(isinstance(cause, RayActorError) or _is_a_broken_link(cause) for cause in causes)
            losses += 1
            if not lost or losses > retries:
                reason = "a worker was lost" if lost else describe(causes[-1])[:400]
                raise RunError(f"training failed: {reason}. Run the same command to go on.") from error
            log.warning("A training worker was lost. Going on from the last checkpoint.")


def _run_without_ray(
    function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None]
) -> None:
    """The process is the caller's, so it gets its threads, its random numbers and its GPU's memory back."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(resources.threads)
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            function(Worker(report=on_report))
    finally:
        torch.set_num_threads(threads)
        gc.collect()
        torch.cuda.empty_cache()


class _MoreGpus(Dismissed):
    pass


class _Growth(capacity.Reservation):
    """Asks for as many GPUs again as the workers have, and ends the attempt at a checkpoint once one is granted."""

    def __init__(self, resources: Resources) -> None:
        super().__init__(capacity.Bundle(1, resources.cpus))
        most = resources.request.most_workers if resources.request else resources.workers
        self._more = min(resources.workers, most - resources.workers)

    def hear(self, report: Report) -> None:
        self.ask(self._more)  # no sooner, or it might take the workers' own
        if report.get("saved") and self.granted():
            raise _MoreGpus


def run_here(function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None]) -> None:
    """Be the only worker, in a Ray actor that holds its resources already."""
    use_threads(resources.threads)
    function(Worker(report=on_report, stream=functools.partial(_stream, cpus=resources.feed_cpus)))


class _Mailbox:
    """Hands the leader's reports to the launcher. A report waits until the launcher has dealt with it."""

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


def _attempt(function: Callable[[Worker], object], resources: Resources, on_report: Callable[[Report], None]) -> None:
    import ray
    from ray.train import RunConfig, ScalingConfig
    from ray.train.torch import TorchTrainer

    from langview.training.rendezvous import NodeAddressOnly

    with tempfile.TemporaryDirectory(prefix="langview-", ignore_cleanup_errors=True) as scratch, _mailbox() as mailbox:
        trainer = TorchTrainer(
            functools.partial(_work, function, resources, mailbox),
            torch_config=NodeAddressOnly(),
            scaling_config=ScalingConfig(
                num_workers=resources.workers, use_gpu=resources.gpu, resources_per_worker={"CPU": resources.cpus}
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
                except Dismissed:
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
        ray.kill(mailbox)  # the leader's next report fails, and Ray Train ends the other workers


def _work(function: Callable[[Worker], object], resources: Resources, mailbox: Any) -> None:
    import ray.train

    def report(message: Report) -> None:
        ray.get(mailbox.post.remote(message))

    use_threads(resources.threads)
    stream = functools.partial(_stream, cpus=resources.feed_cpus)
    function(Worker(ray.train.get_context().get_world_rank(), resources.workers, report, stream))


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


def _causes(error: BaseException) -> list[BaseException]:
    """Unwrap what Ray Train, and Ray Data within it, have wrapped."""
    inner = [*getattr(error, "worker_failures", {}).values()]
    inner += [
        getattr(error, name, None) for name in ("controller_failure", "health_check_failure", "_base_exc", "cause")
    ]
    nested = [cause for item in inner if isinstance(item, BaseException) for cause in _causes(item)]
    return nested or [error]


def _is_a_broken_link(error: BaseException) -> bool:
    from torch.distributed import DistError

    return isinstance(error, DistError) or "gloo/transport" in str(error)


_MAX_BYTES_AHEAD = 1 << 30
_MAX_TASKS = 16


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
