"""Sharing a cluster among stages: which run together, with how many replicas, and what is left for decoding."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from langview.errors import InputError, RunError
from langview.inference.stage import Stage
from langview.runtime.hardware import GIB, Hardware, Node

# Actors that hold every CPU starve the decoding tasks for ever. So actors reserve under half of what they
# use, which leaves room even where two jobs share a cluster, and the two pools take turns on the cores.
_RESERVED_SHARE = 0.45
_DECODE_CPUS_BESIDE_CPU_MODELS = 0.05
_USABLE_MEMORY = 0.8


@dataclass(frozen=True)
class Pool:
    stage: Stage
    replicas: int
    threads: int
    cpus: float
    """What each replica reserves."""
    most: int | None = None
    """With a number, the pool is elastic: it follows the cluster, from one replica up to so many."""

    @property
    def slots(self) -> int:
        """How many units the pool works on at once."""
        return self.replicas * self.stage.resources.concurrency


@dataclass(frozen=True)
class Pass:
    """Stages that are chained behind one decode."""

    pools: list[Pool]
    decoders: int
    decoder_cpus: float

    @property
    def is_elastic(self) -> bool:
        return any(pool.most for pool in self.pools)


def is_elastic(stage: Stage, hardware: Hardware) -> bool:
    """Say whether a stage has a pass to itself, on however many GPUs there are at the time.

    Chained behind one decode, each stage would need a GPU at every moment, and spot machines promise none.
    """
    return hardware.can_grow and stage.resources.gpus > 0


def schedule_passes(stages: Sequence[Stage], hardware: Hardware) -> list[list[Stage]]:
    """Group the stages so that each group fits on the cluster at once. Refuse one that never fits."""
    groups: list[list[Stage]] = []
    for stage in _with_replicas(stages):
        if not fit_together([stage], hardware):
            raise InputError(_cannot_place(stage, hardware))
        if stage.resources.gpus and stage.resources.misfit:
            hardware.check_cards(stage.name, stage.resources.misfit)
        shared = [group for group in groups if not is_elastic(stage, hardware) and not is_elastic(group[0], hardware)]
        group = next((group for group in shared if fit_together([*group, stage], hardware)), None)
        if group is None:
            groups.append([stage])
        else:
            group.append(stage)
    return _joined_by_the_rest(groups, stages)


def in_turns(stages: Sequence[Stage]) -> list[list[Stage]]:
    """Group the stages for one process, which holds one model at a time. That is each group's last."""
    return _joined_by_the_rest([[stage] for stage in _with_replicas(stages)], stages)


def _with_replicas(stages: Sequence[Stage]) -> list[Stage]:
    return [stage for stage in stages if not stage.resources.in_decoder]


def _joined_by_the_rest(groups: list[list[Stage]], stages: Sequence[Stage]) -> list[list[Stage]]:
    """What runs in the decoder needs no room, and so no pass of its own."""
    first = [stage for stage in stages if stage.resources.in_decoder] + (groups[0] if groups else [])
    return [first, *groups[1:]] if first else []


def fit_together(stages: Sequence[Stage], hardware: Hardware) -> bool:
    return _least_placement(stages, hardware) is not None


def plan_pass(stages: Sequence[Stage], hardware: Hardware, units: int, left: Mapping[str, int] | None = None) -> Pass:
    """Give each stage of a group the replicas that it asks for, and each further one to the stage that would end last.

    That takes every stage's `cost`, and the clip-views that it has `left`. Otherwise they get replicas in turn.
    """
    decoders = max(1, int(hardware.cpus))
    pools = [Pool(stage, decoders, 1, 0.0) for stage in stages if stage.resources.in_decoder]
    stages = _with_replicas(stages)
    room = _least_placement(stages, hardware)
    if room is None:
        raise RunError(f"{', '.join(stage.name for stage in stages)} no longer fit on {hardware}. Run the job again.")
    replicas = [_least_replicas(stage, hardware) for stage in stages]
    most = [stage.resources.replicas or math.ceil(units / stage.resources.concurrency) for stage in stages]
    work = [(stage.cost or 0) * (left or {}).get(stage.name, 0) for stage in stages]
    growing = list(range(len(stages)))
    while growing:
        index = max(growing, key=lambda index: (work[index] if all(work) else 1) / replicas[index])
        if replicas[index] < most[index] and room.place(stages[index], spare_cpus=True):
            replicas[index] += 1
        else:
            growing.remove(index)

    crowding = room.crowding()
    for stage, count, limit in zip(stages, replicas, most, strict=True):
        cpus = room.cpus_of(stage)
        if is_elastic(stage, hardware):
            # It reserves no CPU, since decoders fill a new node before the replica is there.
            pools.append(Pool(stage, count, max(1, int(cpus)), 0.0, max(1, limit)))
        else:
            reserved = max(0.01, math.floor(100 * cpus * _RESERVED_SHARE / crowding) / 100)
            pools.append(Pool(stage, count, max(1, int(cpus)), reserved))
    # Only the CPUs limit the decoders of an elastic pass, so a fraction each would start 20 processes on every core.
    on_gpus = any(pool.most or (pool.stage.resources.gpus and hardware.cpus >= 4) for pool in pools)
    decoder_cpus = 1.0 if on_gpus else _DECODE_CPUS_BESIDE_CPU_MODELS
    if any(pool.cpus == decoder_cpus for pool in pools):
        decoder_cpus -= 0.01  # with equal resources, Ray Data would move the decoding into the actor
    return Pass(pools, decoders, decoder_cpus)


class _FreeResources:
    """What is still free on each node, as replicas are placed on paper."""

    def __init__(self, hardware: Hardware) -> None:
        self._nodes = [node for node in hardware.nodes if node.cpus]
        self._cpus = [node.cpus for node in self._nodes]
        self._gpus = [[1.0] * int(node.gpus) for node in self._nodes]
        self._memory = [_usable_memory(node) for node in self._nodes]

    def cpus_of(self, stage: Stage) -> float:
        """Several replicas with few threads each do more than one with many."""
        if stage.resources.cpus:
            return stage.resources.cpus
        return 1 if stage.resources.gpus else min(8, max(1, min(node.cpus for node in self._nodes) // 4))

    def place(self, stage: Stage, spare_cpus: bool = False) -> bool:
        """Place one replica. CPUs can be shared, so they limit only the extra replicas of a model on the CPU."""
        resources = stage.resources
        fitting = [
            index
            for index in range(len(self._nodes))
            if _after_taking(self._gpus[index], resources.gpus) is not None
            and self._memory[index] >= resources.memory_bytes
            and (resources.gpus or not spare_cpus or self._cpus[index] >= self.cpus_of(stage))
        ]
        if not fitting:
            return False
        index = max(fitting, key=lambda index: self._cpus[index])
        self._cpus[index] -= self.cpus_of(stage)
        self._gpus[index] = _after_taking(self._gpus[index], resources.gpus) or []
        self._memory[index] -= resources.memory_bytes
        return True

    def crowding(self) -> float:
        """Say how many times over the busiest node's CPUs are wanted, and at least 1."""
        return max(1.0, *(1 - free / node.cpus for free, node in zip(self._cpus, self._nodes, strict=True)))


def _after_taking(free: list[float], gpus: float) -> list[float] | None:
    """Give what is left of each GPU of a node, or None if too little is. A fraction lies within one GPU."""
    each, count = min(gpus, 1.0), math.ceil(gpus)
    chosen = sorted((share, index) for index, share in enumerate(free) if share >= each - 1e-9)[:count]
    if len(chosen) < count:
        return None
    return [share - each * ((share, index) in chosen) for index, share in enumerate(free)]


def _usable_memory(node: Node) -> float:
    return node.memory_bytes * _USABLE_MEMORY or math.inf


def _least_placement(stages: Sequence[Stage], hardware: Hardware) -> _FreeResources | None:
    room = _FreeResources(hardware)
    largest_first = sorted(
        _with_replicas(stages), key=lambda stage: (stage.resources.gpus, stage.resources.memory_bytes), reverse=True
    )
    wanted = [stage for stage in largest_first for _ in range(_least_replicas(stage, hardware))]
    return room if all(map(room.place, wanted)) else None


def _least_replicas(stage: Stage, hardware: Hardware) -> int:
    return 1 if is_elastic(stage, hardware) else stage.resources.replicas or 1


def _cannot_place(stage: Stage, hardware: Hardware) -> str:
    resources = stage.resources
    return (
        f"{stage.name} needs {_least_replicas(stage, hardware)} replica(s) of {resources.gpus:g} GPU(s) and "
        f"{resources.memory_bytes / GIB:.1f} GiB, each on one node. There are {hardware}, and the largest can give "
        f"{max(map(_usable_memory, hardware.nodes)) / GIB:.1f} GiB."
    )
