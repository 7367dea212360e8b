"""Ray nodes on loopback that contact nothing. Each has a cache and a temporary folder of its own."""

import contextlib
import json
import os
import secrets
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import psutil

from cluster.local.ports import LOOPBACK, free_ports
from langview.runtime.environment import LOOPBACK_ONLY, send_no_reports

_ROOT = Path(__file__).parents[2]


class Nodes:
    """Starts a head at once. Make it before Ray is imported, which reads its switches once.

    With a number of `gpus`, the head has no CPU, and Ray's autoscaler starts up to so many GPU nodes on demand.
    """

    def __init__(self, folder: Path, cpus: int, gpus: int | None = None, gpu_type: str = "L40S") -> None:
        self._folder = folder
        self._cpus = cpus
        self.raylets: list[int] = []
        """Each node's process id, the head's first."""
        # Ray's head asks cloud metadata addresses where it runs, unless it finds this file in its home.
        (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
        (folder / "token").touch(mode=0o600)
        (folder / "token").write_text(secrets.token_hex(32))
        self.variables = {
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": "",
            "RAY_AUTH_TOKEN_PATH": str(folder / "token"),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        send_no_reports()
        os.environ.update(
            LOOPBACK_ONLY | self.variables,
            RAY_TMPDIR=str(folder),
            # A job's `python` is this one, and finds the models that are downloaded already.
            PATH=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
            XDG_CACHE_HOME=os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache"),
            HOME=str(folder),
        )
        for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):
            os.environ.pop(name, None)

        from ray.cluster_utils import Cluster

        from cluster.local.provider import HEAD, autoscaling_config

        self._cluster = Cluster()
        dashboard, agent, gcs = free_ports(3)
        head: dict[str, Any] = {
            "dashboard_port": dashboard,
            "dashboard_agent_listen_port": agent,
            "gcs_server_port": gcs,
        }
        if gpus is not None:
            config = folder / "autoscaler.yaml"  # read anew every second
            config.write_text(json.dumps(autoscaling_config(folder, f"{LOOPBACK}:{gcs}", cpus, gpus, gpu_type)))
            head |= {"num_cpus": 0, "autoscaling_config": str(config)}
            os.environ.update(
                RAY_enable_autoscaler_v2="1",
                RAY_CLOUD_INSTANCE_ID=HEAD,
                RAY_NODE_TYPE_NAME=HEAD,
                AUTOSCALER_UPDATE_INTERVAL_S="1",
                PYTHONPATH=os.pathsep.join(filter(None, [str(_ROOT), os.environ.get("PYTHONPATH")])),
            )
        self.add(include_dashboard=True, dashboard_host=LOOPBACK, **head)
        self.variables["RAY_ADDRESS"] = self._cluster.address
        self.variables["RAY_API_SERVER_ADDRESS"] = f"http://{LOOPBACK}:{dashboard}"

    def add(self, **options: Any) -> None:
        from cluster.local.provider import OBJECT_STORE_BYTES

        own = self._folder / f"node{len(self.raylets)}"
        own.mkdir()
        options.setdefault("num_cpus", self._cpus)
        with mock.patch.dict(os.environ, TMPDIR=str(own), LANGVIEW_CACHE=str(own / "cache")):
            node = self._cluster.add_node(
                object_store_memory=OBJECT_STORE_BYTES,
                node_ip_address=LOOPBACK,
                # In one shared folder, each node would delete the job's code under the other, to unpack it anew.
                runtime_env_dir_name=f"jobs-of-{own.name}",
                **options,
            )
        self.raylets.append(node.all_processes["raylet"][0].process.pid)

    def stop(self) -> None:
        started = psutil.Process().children(recursive=True)  # the autoscaler's nodes outlive it
        self._cluster.shutdown()
        for process in started:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
