"""How DDP's workers find each other.

Ray Train's own set-up lets torch listen on every interface. This one listens on the node's Ray address
alone, which for a private Ray is loopback, and on nothing where there is only one worker.
"""

import socket
from dataclasses import dataclass
from datetime import timedelta

import ray
import torch
from ray.train.backend import Backend
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import TorchConfig
from torch.distributed import TCPStore  # type: ignore[attr-defined]

_TIMEOUT = timedelta(minutes=30)


class _Backend(Backend):
    share_cuda_visible_devices = True


@dataclass
class NoProcessGroup(TorchConfig):
    """Ray Train gives each worker its GPU, and leaves the rest to `init_process_group`."""

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


def init_process_group(rank: int, count: int) -> None:
    """Join the other workers of a Ray Train run. Each must call it."""
    if count == 1:
        return
    address, descriptor = None, None
    if rank == 0:
        host = ray.util.get_node_ip_address()
        listener = socket.create_server((host, 0), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
        address, descriptor = (host, listener.getsockname()[1]), listener.detach()
    host, port = broadcast_from_rank_zero(address)
    store = TCPStore(host, port, count, rank == 0, _TIMEOUT, master_listen_fd=descriptor)
    backend = "nccl" if ray.get_gpu_ids() and torch.cuda.is_available() else "gloo"
    torch.distributed.init_process_group(backend, store=store, rank=rank, world_size=count, timeout=_TIMEOUT)
