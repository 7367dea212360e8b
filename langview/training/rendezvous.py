"""How DDP's workers find each other.

Ray Train's own set-up lets torch listen on every interface. This one listens on the node's Ray address
alone, which for a private Ray is loopback, and on nothing where there is only one worker.
"""

import socket
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import ray.train
import torch
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, get_device
from torch.distributed import TCPStore  # type: ignore[attr-defined]

_listening: list[socket.socket] = []


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        count = len(worker_group)
        if count > 1:
            address = worker_group.execute_single(0, _listen)
            join = worker_group.execute_single_async
            ray.get([join(rank, _join, address, rank, count, backend_config.timeout_s) for rank in range(count)])


@dataclass
class NodeAddressOnly(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


def _listen() -> tuple[str, int]:
    host = ray.util.get_node_ip_address()
    _listening.append(socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET))
    return host, _listening[-1].getsockname()[1]


def _join(address: tuple[str, int], rank: int, count: int, seconds: int) -> None:
    timeout = timedelta(seconds=seconds)
    listener = _listening.pop().detach() if rank == 0 else None
    store = TCPStore(*address, count, rank == 0, timeout, master_listen_fd=listener)
    on_gpu = bool(ray.get_gpu_ids()) and torch.cuda.is_available()
    if on_gpu:
        torch.cuda.set_device(get_device())
    backend = "nccl" if on_gpu else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=count, timeout=timeout)
