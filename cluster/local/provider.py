"""Machines for Ray's autoscaler to start: nodes on loopback, whose GPUs are only declared."""

import itertools
import os
import threading
from pathlib import Path
from typing import Any

from ray._private.node import Node
from ray._private.parameter import RayParams
from ray.autoscaler import tags as names
from ray.autoscaler.node_provider import NodeProvider

from cluster.local.ports import LOOPBACK

HEAD = "head"
OBJECT_STORE_BYTES = 512 << 20
_MEMORY_BYTES = 16 << 30


def autoscaling_config(folder: Path, address: str, cpus: int, gpus: int, gpu_type: str) -> dict[str, Any]:
    """Describe a cluster like those that we ship: a head that does no work, and workers that scale from zero."""
    kinds = {
        HEAD: ({"CPU": 0}, 0),
        "cpu": ({"CPU": cpus}, 1),
        "gpu": ({"CPU": cpus, "GPU": 1, f"accelerator_type:{gpu_type}": 1}, gpus),
    }
    return {
        "cluster_name": "local",
        "max_workers": 64,
        "idle_timeout_minutes": 5,
        "provider": {
            "type": "external",
            "module": f"{__name__}.{LoopbackProvider.__name__}",
            "folder": str(folder),
            "address": address,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
        },
        # Ray has no defaults for a provider that is not its own.
        "setup_commands": [],
        "head_setup_commands": [],
        "worker_setup_commands": [],
        "cluster_synced_files": [],
        "head_node_type": HEAD,
        "available_node_types": {
            name: {"resources": resources, "node_config": {}, "min_workers": 0, "max_workers": most}
            for name, (resources, most) in kinds.items()
        },
    }


class LoopbackProvider(NodeProvider):
    """Runs in the autoscaler's process. Each node's folder is named for it, and holds its raylet's process id."""

    def __init__(self, provider_config: dict[str, Any], cluster_name: str) -> None:
        super().__init__(provider_config, cluster_name)
        self._lock = threading.RLock()
        self._numbers = itertools.count(1)
        self._nodes: dict[str, Node] = {}
        self._tags = {HEAD: {names.TAG_RAY_NODE_KIND: names.NODE_KIND_HEAD, names.TAG_RAY_USER_NODE_TYPE: HEAD}}

    def non_terminated_nodes(self, tag_filters: dict[str, str]) -> list[str]:
        with self._lock:
            for name, node in list(self._nodes.items()):
                if node.all_processes["raylet"][0].process.poll() is not None:  # as a spot machine that is taken back
                    self.terminate_node(name)
            return [name for name, tags in self._tags.items() if tag_filters.items() <= tags.items()]

    def is_running(self, node_id: str) -> bool:
        return node_id in self._tags

    def node_tags(self, node_id: str) -> dict[str, str]:
        return self._tags[node_id]

    def internal_ip(self, node_id: str) -> str:
        return LOOPBACK

    def create_node_with_resources_and_labels(
        self,
        node_config: dict[str, Any],
        tags: dict[str, str],
        count: int,
        resources: dict[str, float],
        labels: dict[str, str],
    ) -> None:
        kind = tags[names.TAG_RAY_USER_NODE_TYPE]
        with self._lock:
            for number in itertools.islice(self._numbers, count):
                name = f"{kind}{number}"
                self._nodes[name], self._tags[name] = self._start(name, kind, dict(resources)), dict(tags)

    def terminate_node(self, node_id: str) -> None:
        with self._lock:
            del self._tags[node_id]
            self._nodes.pop(node_id).kill_all_processes(check_alive=False)

    def _start(self, name: str, kind: str, resources: dict[str, Any]) -> Node:
        own = Path(self.provider_config["folder"], name)
        own.mkdir()
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        os.environ["RAY_NODE_TYPE_NAME"] = kind
        options = RayParams(
            gcs_address=self.provider_config["address"],
            node_ip_address=LOOPBACK,
            node_name=name,
            num_cpus=int(resources.pop("CPU")),
            num_gpus=int(resources.pop("GPU", 0)),
            resources=resources,
            memory=_MEMORY_BYTES,
            object_store_memory=OBJECT_STORE_BYTES,
            min_worker_port=0,
            max_worker_port=0,
            dashboard_agent_listen_port=0,
            runtime_env_dir_name=f"jobs-of-{name}",
            env_vars={"RAY_CLOUD_INSTANCE_ID": name, "TMPDIR": str(own), "LANGVIEW_CACHE": str(own / "cache")},
        )
        node = Node(options, head=False, shutdown_at_exit=False, spawn_reaper=False)
        (own / "raylet.pid").write_text(str(node.all_processes["raylet"][0].process.pid))
        return node
