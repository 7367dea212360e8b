"""Sharing a cluster among stages: which run together, with how many replicas, and what is left for decoding."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from langview.errors import InputError
from langview.hardware import Hardware, Node
from langview.streaming.stage import Stage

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

    @property
    def slots(self) -> int:
        """How many units the pool works on at once."""
        return self.replicas * self.stage.needs.concurrency


@dataclass(frozen=True)
class Pass:
    """Stages that are chained behind one decode."""

    pools: list[Pool]
    decoders: int
    decoder_cpus: float


def take_turns(stages: Sequence[Stage], hardware: Hardware) -> list[list[Stage]]:
    """Group the stages so that each group fits on the cluster at once. Refuse one that never fits."""
    groups: list[list[Stage]] = []
    for stage in stages:
        if _least_placement([stage], hardware) is None:
            raise InputError(_cannot_place(stage, hardware))
        group = next((group for group in groups if _least_placement([*group, stage], hardware)), None)
        if group is None:
            groups.append([stage])
        else:
            group.append(stage)
    return groups


def share_out(stages: Sequence[Stage], hardware: Hardware, units: int) -> Pass:
    """Give each stage of a group the replicas that it asks for, and deal out the rest of the cluster in turn."""
    room = _least_placement(stages, hardware)
    assert room is not None, "take_turns gives only groups that fit"
    replicas = [stage.needs.replicas or 1 for stage in stages]
    growing = [index for index, stage in enumerate(stages) if stage.needs.replicas is None]
    while growing:
        growing = [
            index
            for index in growing
            if replicas[index] * stages[index].needs.concurrency < units and room.place(stages[index], spare_cpus=True)
        ]
        for index in growing:
            replicas[index] += 1

    crowding = room.crowding()
    pools = []
    for stage, count in zip(stages, replicas, strict=True):
        cpus = room.cpus_of(stage)
        reserved = max(0.01, math.floor(100 * cpus * _RESERVED_SHARE / crowding) / 100)
        pools.append(Pool(stage, count, max(1, int(cpus)), reserved))
    on_gpus = any(stage.needs.gpus for stage in stages) and hardware.cpus >= 4
    decoder_cpus = 1.0 if on_gpus else _DECODE_CPUS_BESIDE_CPU_MODELS
    if any(pool.cpus == decoder_cpus for pool in pools):
        decoder_cpus -= 0.01  # with equal resources, Ray Data would move the decoding into the actor
    return Pass(pools, max(1, int(hardware.cpus)), decoder_cpus)


class _Room:
    """What is still free on each node, as replicas are placed on paper."""

    def __init__(self, hardware: Hardware) -> None:
        self._nodes = [node for node in hardware.nodes if node.cpus]
        self._cpus = [node.cpus for node in self._nodes]
        self._gpus = [[1.0] * int(node.gpus) for node in self._nodes]
        self._memory = [_usable_memory(node) for node in self._nodes]

    def cpus_of(self, stage: Stage) -> float:
        """Several replicas with few threads each do more than one with many."""
        if stage.needs.cpus:
            return stage.needs.cpus
        return 1 if stage.needs.gpus else min(8, max(1, min(node.cpus for node in self._nodes) // 4))

    def place(self, stage: Stage, spare_cpus: bool = False) -> bool:
        """Place one replica. CPUs can be shared, so they limit only the extra replicas of a model on the CPU."""
        needs = stage.needs
        fitting = [
            index
            for index in range(len(self._nodes))
            if _after_taking(self._gpus[index], needs.gpus) is not None
            and self._memory[index] >= needs.memory_bytes
            and (needs.gpus or not spare_cpus or self._cpus[index] >= self.cpus_of(stage))
        ]
        if not fitting:
            return False
        index = max(fitting, key=lambda index: self._cpus[index])
        self._cpus[index] -= self.cpus_of(stage)
        self._gpus[index] = _after_taking(self._gpus[index], needs.gpus) or []
        self._memory[index] -= needs.memory_bytes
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


def _least_placement(stages: Sequence[Stage], hardware: Hardware) -> _Room | None:
    room = _Room(hardware)
    largest_first = sorted(stages, key=lambda stage: (stage.needs.gpus, stage.needs.memory_bytes), reverse=True)
    return room if all(room.place(stage) for stage in largest_first for _ in range(stage.needs.replicas or 1)) else None


def _cannot_place(stage: Stage, hardware: Hardware) -> str:
    needs = stage.needs
    return (
        f"{stage.name} needs {needs.replicas or 1} replica(s) of {needs.gpus:g} GPU(s) and "
        f"{needs.memory_bytes / 2**30:.1f} GiB, each on one node. There are {hardware.cpus:g} CPU(s) and "
        f"{hardware.gpus:g} GPU(s) on {len(hardware.nodes)} node(s), and the largest can give "
        f"{max(map(_usable_memory, hardware.nodes)) / 2**30:.1f} GiB."
    )
