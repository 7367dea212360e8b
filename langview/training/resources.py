"""Fitting training workers onto the hardware.

Ray would wait for ever on a plan that cannot be placed. So where no node can come it is refused at once, and
elsewhere the workers are asked for, and sized when their nodes are there.
"""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from langview.config.sweep import SweepSettings
from langview.config.train import Device, TrainSettings
from langview.errors import InputError
from langview.runtime import capacity
from langview.runtime.hardware import Gpu, Hardware

_FRACTIONS = (0.5, 0.25, 0.125)
_SHARE_WITH_A_FEED = 0.5
_SECONDS_TO_GRANT_FREE_GPUS = 3.0
_RUNS_TO_GROW_TO = 16
_SMALL_TRIALS_PER_GPU = 4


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
    misfit: Callable[[Gpu], str | None] | None = None
    runs: int = 1
    per_gpu: int = 1
    """The most workers that share a GPU."""

    @property
    def bundle(self) -> capacity.Bundle:
        return capacity.Bundle(float(self.gpu), self.cpus or _FRACTIONS[-1])


@dataclass(frozen=True)
class Resources:
    workers: int
    cpus: float
    """Per worker."""
    gpu: bool = False
    """Whether each worker has one, or a share of one."""
    feed_cpus: float = 1.0
    """What one of the tasks that feed the workers asks for. That much is always left free."""
    fed: bool = field(default=False, compare=False)
    """Whether there are such tasks."""
    runs: int = field(default=1, compare=False)
    """How many such runs go at once."""
    request: ResourceRequest | None = field(default=None, compare=False)
    """Set on a cluster that can grow. The rest then holds only once `acquire` has settled it."""
    planned_from: ResourceRequest | None = field(default=None, compare=False)
    per_gpu: int = 1
    """How many workers share a GPU."""
    mark_bytes: int = field(default=0, compare=False)
    """Memory that each of Ray Train's workers reserves, as a mark by which `launch.release` knows their group."""

    @property
    def gpus(self) -> float:
        """Per worker."""
        return _share(self.per_gpu) * self.gpu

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
    most_workers: int = 1,
    misfit: Callable[[Gpu], str | None] | None = None,
) -> Resources:
    """Size the workers of one run. Where Ray Data is to feed them, they leave it half of the CPUs.

    With no `cpus`, each gets as many as fit, up to `useful_cpus`. `misfit` says why a kind of GPU will not do.
    """
    if cpus is not None and cpus > 1 and cpus % 1:
        raise InputError(f"{cpus:g} CPUs for each worker: Ray takes a whole number, or a fraction below 1.")
    return _plan(
        ResourceRequest(workers, max(workers, most_workers * gpu), gpu, fed, cpus, useful_cpus, misfit), hardware
    )


def for_trials(one: Resources, trials: int, settings: SweepSettings, hardware: Hardware) -> Resources:
    """Size as many runs like `one` as can go at once, with a whole CPU for each worker unless it names its CPUs."""
    request = one.planned_from
    assert request is not None
    # Fed workers hold an encoder that learns, and NCCL refuses two ranks on one card.
    per_gpu = settings.trials_per_gpu or (1 if request.fed else _SMALL_TRIALS_PER_GPU)
    per_gpu = per_gpu if request.gpu and request.workers == 1 else 1
    request = dataclasses.replace(request, per_gpu=per_gpu, most_workers=request.most_workers if per_gpu == 1 else 1)
    least = _RUNS_TO_GROW_TO if _sweeps_grow(hardware, request) else 1
    places = _places(hardware, request.cpus or 1, request, _SHARE_WITH_A_FEED if request.fed else 1.0)
    runs = min(trials, settings.concurrent or max(least, places // request.workers))
    return _plan(dataclasses.replace(request, runs=runs), hardware)


def _plan(request: ResourceRequest, hardware: Hardware) -> Resources:
    if not hardware.can_grow:
        return _place(request, hardware, int(hardware.gpus))
    later: dict[str, Any] = {"fed": request.fed, "runs": request.runs, "request": request, "planned_from": request}
    return Resources(request.workers, request.bundle.cpus, request.gpu, **later)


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
    least = dataclasses.replace(request.bundle, gpus=_share(request.per_gpu) * request.gpu)
    each = dataclasses.replace(least, cpus=request.cpus or 1)
    # Runs of one worker queue for a place, which is what makes an autoscaler add nodes.
    grows = _sweeps_grow(hardware, request)
    room = (each if grows else least).places(hardware) // request.workers
    placed = _place(dataclasses.replace(request, runs=max(1, min(request.runs, room))), hardware, gpus)
    return dataclasses.replace(placed, runs=request.runs if grows else placed.runs, request=request)


def _sweeps_grow(hardware: Hardware, request: ResourceRequest) -> bool:
    """Runs that queue for CPUs would take each one that comes free from the tasks that feed them."""
    return hardware.autoscales and request.workers == 1 and (request.gpu or not request.fed)


def _place(request: ResourceRequest, hardware: Hardware, free_gpus: int) -> Resources:
    gpu, fed, cpus = request.gpu, request.fed, request.cpus
    workers = max(request.workers, min(free_gpus // request.runs, request.most_workers))
    wanted = workers * request.runs
    asked = f"{wanted} training worker{'s' * (wanted > 1)}"
    if gpu and hardware.gpus * request.per_gpu < wanted:
        each = "each" if request.per_gpu == 1 else f"for every {request.per_gpu}"
        raise InputError(f"{asked} would need a GPU {each}, and the cluster has {hardware.gpus:g}.")
    if gpu and request.misfit:
        hardware.check_cards("training", request.misfit)
    share = _SHARE_WITH_A_FEED if fed and cpus is None else 1.0
    sizes = [cpus] if cpus is not None else [*range(request.useful_cpus, 0, -1), *_FRACTIONS]
    size = next((size for size in sizes if _places(hardware, size, request, share) >= wanted), None)
    if size is None:
        raise InputError(f"{asked} with {sizes[-1]:g} CPUs each cannot be placed on {hardware.cpus:g} CPUs.")
    # However the workers fall, some node has at least the mean of what is left.
    spare = (hardware.cpus - wanted * size) / sum(node.cpus > 0 for node in hardware.nodes)
    if fed and spare < _FRACTIONS[-1]:
        raise InputError(f"{asked} with {size:g} CPUs each would leave none of {hardware.cpus:g} to read frames.")
    feed_cpus = next((part for part in (1.0, *_FRACTIONS) if part <= spare), 1.0)
    # Ray fills one card before the next, so small shares would leave cards idle.
    per_gpu = min(request.per_gpu, math.ceil(wanted / hardware.gpus)) if gpu else 1
    return Resources(workers, size, gpu, feed_cpus, fed, request.runs, planned_from=request, per_gpu=per_gpu)


def _places(hardware: Hardware, cpus: float, request: ResourceRequest, share: float) -> int:
    by_node = [(math.floor(node.cpus * share / cpus + 1e-9), int(node.gpus)) for node in hardware.nodes]
    return sum(min(by_cpus, gpus * request.per_gpu) if request.gpu else by_cpus for by_cpus, gpus in by_node)


def _share(per_gpu: int) -> float:
    return math.floor(1e4 / per_gpu) / 1e4  # Ray counts in ten-thousandths
