"""Fitting workers onto a cluster. Ray would wait for ever on a plan that cannot be placed, so it is refused here."""

import math
from dataclasses import dataclass

from langview.errors import InputError
from langview.hardware import Hardware

_FRACTIONS = (0.5, 0.25, 0.125)
_SHARE_WITH_A_FEED = 0.5


@dataclass(frozen=True)
class Resources:
    workers: int
    cpus: float
    """Per worker."""
    gpu: bool = False
    """Whether each worker has one."""
    feed_cpus: float = 1.0
    """What one of the tasks that feed the workers asks for. That much is always left free."""

    @property
    def threads(self) -> int:
        return max(1, int(self.cpus))


def plan_resources(
    hardware: Hardware, workers: int, *, gpu: bool, fed: bool, cpus: float | None, useful_cpus: int, runs: int = 1
) -> Resources:
    """Size the workers of `runs` runs at once. Where Ray Data is to feed them, they leave it half of the CPUs.

    With no `cpus`, each gets as many as fit, up to `useful_cpus`.
    """
    wanted = workers * runs
    asked = f"{wanted} training worker{'s' * (wanted > 1)}"
    if gpu and hardware.gpus < wanted:
        raise InputError(f"{asked} would need a GPU each, and the cluster has {hardware.gpus:g}.")
    if cpus is not None and cpus > 1 and cpus % 1:
        raise InputError(f"{cpus:g} CPUs for each worker: Ray takes a whole number, or a fraction below 1.")
    share = _SHARE_WITH_A_FEED if fed and cpus is None else 1.0
    sizes = [cpus] if cpus is not None else [*range(useful_cpus, 0, -1), *_FRACTIONS]
    size = next((size for size in sizes if _places(hardware, size, gpu, share) >= wanted), None)
    if size is None:
        raise InputError(f"{asked} with {sizes[-1]:g} CPUs each cannot be placed on {hardware.cpus:g} CPUs.")
    # However the workers fall, some node has at least the mean of what is left.
    spare = (hardware.cpus - wanted * size) / len(hardware.nodes)
    if fed and spare < _FRACTIONS[-1]:
        raise InputError(f"{asked} with {size:g} CPUs each would leave none of {hardware.cpus:g} to read frames.")
    feed_cpus = next((part for part in (1.0, *_FRACTIONS) if part <= spare), 1.0)
    return Resources(workers, size, gpu, feed_cpus)


def runs_that_fit(hardware: Hardware, workers: int, *, gpu: bool, fed: bool, cpus: float | None) -> int:
    """Count the runs that can go at once, with a whole CPU for each worker unless `cpus` says otherwise."""
    return max(1, _places(hardware, cpus or 1, gpu, _SHARE_WITH_A_FEED if fed else 1.0) // workers)


def _places(hardware: Hardware, cpus: float, gpu: bool, share: float) -> int:
    by_node = [(math.floor(node.cpus * share / cpus + 1e-9), int(node.gpus)) for node in hardware.nodes]
    return sum(min(by_cpus, gpus) if gpu else by_cpus for by_cpus, gpus in by_node)
