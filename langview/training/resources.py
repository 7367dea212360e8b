"""Fitting training workers onto the hardware.

Ray would wait for ever on a plan that cannot be placed. So where no node can come it is refused at once, and
elsewhere the workers are asked for, and sized when their nodes are there.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field

from langview.config.train import Device, TrainSettings
from langview.errors import InputError
from langview.runtime import capacity
from langview.runtime.hardware import Gpu, Hardware

_FRACTIONS = (0.5, 0.25, 0.125)
_SHARE_WITH_A_FEED = 0.5
_SECONDS_TO_GRANT_FREE_GPUS = 3.0
_RUNS_TO_GROW_TO = 16


@dataclass(frozen=True)
class ResourceRequest:
    """What `runs` runs at once ask for."""

    workers: int
    most_workers: int
    """Up to so many are used, where there are GPUs for them."""
    gpu: bool
    fed: bool
    cpus: float | None
    useful_cpus: int
    runs: int
    misfit: Callable[[Gpu], str | None] | None = None

    @property
    def bundle(self) -> capacity.Bundle:
        return capacity.Bundle(float(self.gpu), self.cpus or _FRACTIONS[-1])


@dataclass(frozen=True)
class Resources:
    workers: int
    cpus: float
    """Per worker."""
    gpu: bool = False
    """Whether each worker has one."""
    feed_cpus: float = 1.0
    """What one of the tasks that feed the workers asks for. That much is always left free."""
    fed: bool = field(default=False, compare=False)
    """Whether there are such tasks."""
    runs: int = field(default=1, compare=False)
    """How many such runs go at once."""
    request: ResourceRequest | None = field(default=None, compare=False)
    """Set on a cluster that can grow. The rest then holds only once `acquire` has settled it."""

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))


def device_for(settings: TrainSettings, hardware: Hardware) -> Device:
    """Settle whether workers reserve GPUs. Where `auto` remains, each looks for Apple's GPU by itself."""
    return "cuda" if settings.device == "auto" and hardware.offers_gpus else settings.device


def plan_resources(
    hardware: Hardware,
    workers: int,
    *,
    gpu: bool,
    fed: bool,
    cpus: float | None,
    useful_cpus: int,
    runs: int = 1,
    most_workers: int = 1,
    misfit: Callable[[Gpu], str | None] | None = None,
) -> Resources:
    """Size the workers of `runs` runs at once. Where Ray Data is to feed them, they leave it half of the CPUs.

    With no `cpus`, each gets as many as fit, up to `useful_cpus`. `misfit` says why a kind of GPU will not do.
    """
    if cpus is not None and cpus > 1 and cpus % 1:
        raise InputError(f"{cpus:g} CPUs for each worker: Ray takes a whole number, or a fraction below 1.")
    request = ResourceRequest(workers, max(workers, most_workers * gpu), gpu, fed, cpus, useful_cpus, runs, misfit)
    if hardware.can_grow:
        return Resources(workers, request.bundle.cpus, gpu, fed=fed, runs=runs, request=request)
    return _place(request, hardware, int(hardware.gpus))


def acquire(resources: Resources) -> Resources:
    """Wait until the cluster has room for the fewest workers of one run, and size them by what is there then."""
    request = resources.request
    if request is None:
        return resources
    hardware = capacity.wait_for("for training", request.bundle, request.workers)
    gpus = int(hardware.gpus)
    if request.runs == 1 and request.most_workers > request.workers < gpus:
        with capacity.Reservation(request.bundle) as free:  # other jobs may hold some, and a dead node still counts
            free.ask(min(gpus, request.most_workers))
            gpus = free.granted(_SECONDS_TO_GRANT_FREE_GPUS)
    each = dataclasses.replace(request.bundle, cpus=request.cpus or 1)
    # Runs of one worker queue for a place, which is what makes an autoscaler add nodes.
    grows = _sweeps_grow(hardware, request.workers, request.gpu, request.fed)
    room = (each if grows else request.bundle).places(hardware) // request.workers
    placed = _place(dataclasses.replace(request, runs=max(1, min(request.runs, room))), hardware, gpus)
    return dataclasses.replace(placed, runs=request.runs if grows else placed.runs, request=request)


def runs_that_fit(hardware: Hardware, workers: int, *, gpu: bool, fed: bool, cpus: float | None) -> int:
    """Count the runs that can go at once, with a whole CPU for each worker unless `cpus` says otherwise."""
    least = _RUNS_TO_GROW_TO if _sweeps_grow(hardware, workers, gpu, fed) else 1
    return max(least, _places(hardware, cpus or 1, gpu, _SHARE_WITH_A_FEED if fed else 1.0) // workers)


def _sweeps_grow(hardware: Hardware, workers: int, gpu: bool, fed: bool) -> bool:
    """Runs that queue for CPUs would take each one that comes free from the tasks that feed them."""
    return hardware.autoscales and workers == 1 and (gpu or not fed)


def _place(request: ResourceRequest, hardware: Hardware, free_gpus: int) -> Resources:
    gpu, fed, cpus = request.gpu, request.fed, request.cpus
    workers = max(request.workers, min(free_gpus // request.runs, request.most_workers))
    wanted = workers * request.runs
    asked = f"{wanted} training worker{'s' * (wanted > 1)}"
    if gpu and hardware.gpus < wanted:
        raise InputError(f"{asked} would need a GPU each, and the cluster has {hardware.gpus:g}.")
    if gpu and request.misfit:
        hardware.check_cards("training", request.misfit)
    share = _SHARE_WITH_A_FEED if fed and cpus is None else 1.0
    sizes = [cpus] if cpus is not None else [*range(request.useful_cpus, 0, -1), *_FRACTIONS]
    size = next((size for size in sizes if _places(hardware, size, gpu, share) >= wanted), None)
    if size is None:
        raise InputError(f"{asked} with {sizes[-1]:g} CPUs each cannot be placed on {hardware.cpus:g} CPUs.")
    # However the workers fall, some node has at least the mean of what is left.
    spare = (hardware.cpus - wanted * size) / sum(node.cpus > 0 for node in hardware.nodes)
    if fed and spare < _FRACTIONS[-1]:
        raise InputError(f"{asked} with {size:g} CPUs each would leave none of {hardware.cpus:g} to read frames.")
    feed_cpus = next((part for part in (1.0, *_FRACTIONS) if part <= spare), 1.0)
    return Resources(workers, size, gpu, feed_cpus, fed, request.runs)


def _places(hardware: Hardware, cpus: float, gpu: bool, share: float) -> int:
    by_node = [(math.floor(node.cpus * share / cpus + 1e-9), int(node.gpus)) for node in hardware.nodes]
    return sum(min(by_cpus, gpus) if gpu else by_cpus for by_cpus, gpus in by_node)
