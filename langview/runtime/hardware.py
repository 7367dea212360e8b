"""What there is to run on. This machine is measured without importing Ray or torch."""

import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from langview.errors import InputError

GIB = 1 << 30


@dataclass(frozen=True)
class Gpu:
    """A kind of NVIDIA card."""

    name: str
    memory_bytes: int
    capability: tuple[int, int]
    """CUDA's compute capability."""

    @property
    def has_bfloat16(self) -> bool:
        return self.capability >= (8, 0)

    def __str__(self) -> str:
        return f"{self.name}, {self.memory_bytes / GIB:.0f} GiB{'' if self.has_bfloat16 else ', no bfloat16'}"


@dataclass(frozen=True)
class Node:
    cpus: float
    gpus: float
    memory_bytes: int
    """0 where the node does not say."""
    gpu: Gpu | None = None
    """The least of its cards, where that is known."""
    id: str = ""


@dataclass(frozen=True)
class Hardware:
    """The nodes that are up now."""

    nodes: tuple[Node, ...]
    can_grow: bool = False
    """Whether nodes may come and go, so that what is missing is worth waiting for."""
    autoscales: bool = False
    """Whether something starts nodes on demand."""
    wants_gpus: bool = False

    @property
    def cpus(self) -> float:
        return sum(node.cpus for node in self.nodes)

    @property
    def gpus(self) -> float:
        return sum(node.gpus for node in self.nodes)

    @property
    def offers_gpus(self) -> bool:
        """Whether work that can run on either goes to a GPU, which may be yet to start."""
        return self.gpus > 0 or (self.autoscales and self.wants_gpus)

    @property
    def cards(self) -> list[Gpu]:
        """The known kinds of GPU, the smallest first."""
        return sorted({node.gpu for node in self.nodes if node.gpu}, key=_size)

    @property
    def gpus_have_bfloat16(self) -> bool:
        return all(gpu.has_bfloat16 for gpu in self.cards)

    def check_cards(self, subject: str, misfit: Callable[[Gpu], str | None]) -> None:
        """Refuse work for which `misfit` finds fault with every known kind of GPU."""
        causes = list(map(misfit, self.cards))
        if causes and all(causes):
            raise InputError(f"{subject}: {causes[-1]}.")

    def __str__(self) -> str:
        return f"{self.cpus:g} CPU(s) and {self.gpus:g} GPU(s) on {len(self.nodes)} node(s)"


def this_machine() -> Node:
    """Measure this process's share: under SLURM or in a container that is less than the whole machine."""
    count, visible = len(installed_gpus()), _visible_gpus()
    count = count if visible is None else min(count, len(visible))
    return Node(_cpus(), count, _memory_bytes(), least_gpu() if count else None)


def least_gpu() -> Gpu | None:
    """Give the smallest of the cards that this process may use."""
    cards = installed_gpus()
    # Under SLURM's cgroups, or named by UUID, the visible cards cannot be told by their numbers.
    own = [cards[int(name)] for name in _visible_gpus() or () if name.isdecimal() and int(name) < len(cards)]
    return min(own or cards, key=_size, default=None)


def installed_gpus() -> list[Gpu]:
    """Ask NVIDIA's driver for this machine's cards. With no driver there are none."""
    import pynvml

    try:
        pynvml.nvmlInit()
        handles = [pynvml.nvmlDeviceGetHandleByIndex(index) for index in range(pynvml.nvmlDeviceGetCount())]
    except pynvml.NVMLError:
        return []

    def memory_bytes(handle: object) -> int:
        try:
            return int(pynvml.nvmlDeviceGetMemoryInfo(handle).total)
        except pynvml.NVMLError:  # a card that shares the host's memory does not answer
            return _memory_bytes()

    cards = [
        Gpu(pynvml.nvmlDeviceGetName(handle), memory_bytes(handle), pynvml.nvmlDeviceGetCudaComputeCapability(handle))
        for handle in handles
    ]
    pynvml.nvmlShutdown()
    return cards


def gpu_is_only_declared() -> bool:
    """Say whether Ray gave this worker a GPU on a machine that has none, as `ray start --num-gpus` allows."""
    return bool(_visible_gpus()) and not installed_gpus()


def cpu_has_bfloat16() -> bool:
    """Say whether bfloat16 is native here. Emulated, it is several times slower than float32."""
    return bool({"avx512_bf16", "amx_bf16", "bf16"} & cpu_flags())


def cpu_flags() -> set[str]:
    return set(_read("/proc/cpuinfo").split())


def _visible_gpus() -> list[str] | None:
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    if names is None:
        return None
    return [name for name in map(str.strip, names.split(",")) if name not in ("", "-1", "NoDevFiles")]


def _size(gpu: Gpu) -> tuple[int, tuple[int, int]]:
    return gpu.memory_bytes, gpu.capability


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


def _read(path: str) -> str:
    try:
        return Path(path).read_text().strip()
    except OSError:
        return ""
