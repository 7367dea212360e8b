"""What there is to run on. This machine is measured without importing Ray or torch."""

import ctypes
import math
import os
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory_bytes: int
    """0 where a node that is yet to start does not say."""


@dataclass(frozen=True)
class Hardware:
    """The nodes of a cluster, counting those that its autoscaler may add."""

    nodes: tuple[Node, ...]

    @property
    def cpus(self) -> float:
        return sum(node.cpus for node in self.nodes)

    @property
    def gpus(self) -> float:
        return sum(node.gpus for node in self.nodes)


def this_machine() -> Node:
    """Measure this process's share: under SLURM or in a container that is less than the whole machine."""
    return Node(_cpus(), _gpus(), _memory_bytes())


def cpu_has_bfloat16() -> bool:
    """Say whether bfloat16 is native here. Emulated, it is several times slower than float32."""
    return bool({"avx512_bf16", "amx_bf16", "bf16"} & cpu_flags())


def cpu_flags() -> set[str]:
    return set(_read("/proc/cpuinfo").split())


def _cpus() -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if allocated.isdecimal():
        limits.append(int(allocated))
    quota, _, period = _read("/sys/fs/cgroup/cpu.max").partition(" ")
    if quota.isdecimal():
        limits.append(math.ceil(int(quota) / int(period)))
    return max(1, min(limits))


def _memory_bytes() -> int:
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    stated = [
        (os.environ.get("SLURM_MEM_PER_NODE", ""), 1 << 20),
        (os.environ.get("SLURM_MEM_PER_CPU", ""), _cpus() << 20),
        (_read("/sys/fs/cgroup/memory.max"), 1),
        (_read("/sys/fs/cgroup/memory/memory.limit_in_bytes"), 1),
    ]
    return min(limits + [int(text) * unit for text, unit in stated if text.isdecimal() and int(text)])


def _gpus() -> int:
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
        count = ctypes.c_uint(0)
        if nvml.nvmlInit_v2():
            return 0
        nvml.nvmlDeviceGetCount_v2(ctypes.byref(count))
        nvml.nvmlShutdown()
    except (OSError, AttributeError):
        return 0
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return count.value
    return min(count.value, sum(name.strip() not in ("", "-1", "NoDevFiles") for name in visible.split(",")))


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
