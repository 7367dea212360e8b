"""Join the Ray cluster that the environment names, or start a private one, and say what hardware it has."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from langview.errors import RunError, describe
from langview.runtime.environment import is_a_job, send_no_reports
from langview.runtime.hardware import GIB, Gpu, Hardware, Node, least_gpu, this_machine
from langview.runtime.progress import is_verbose, log
from langview.runtime.ray_internals import init_ray, start_private_ray

# Ray shows and logs a runtime environment, so credentials never travel in one.
_FORWARDED = (
    "AWS_ENDPOINT_URL",
    "AWS_ENDPOINT_URL_S3",
    "AWS_DEFAULT_REGION",
    "HF_ENDPOINT",
    "LANGVIEW_STORE_PATIENCE_SECONDS",
)
_AUTOSCALER_LABEL = "ray.io/node-group"
_SECONDS_TO_ASK_A_NODE = 60
# For a node whose driver does not answer: the accelerator types of Ray that are too small or too old for `gpu`.
_LESSER_GPUS = {
    "T4": (15, (7, 5)),
    "V100": (16, (7, 0)),
    "P100": (16, (6, 0)),
    "P4": (8, (6, 1)),
    "K80": (12, (3, 7)),
}
_gpu_of_node: dict[str, Gpu | None] = {}


def joins_a_cluster() -> bool:
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local") or is_a_job()


def is_connected() -> bool:
    return "ray" in sys.modules and bool(sys.modules["ray"].is_initialized())


def current_hardware(wants_gpus: bool = False) -> Hardware:
    """Say what is up now. A private Ray is not started to find out.

    With `wants_gpus`, work that could run on either is planned for GPUs wherever an autoscaler can start them.
    """
    if not is_connected() and not joins_a_cluster():
        return Hardware((this_machine(),))
    connect()
    import ray

    alive = [node for node in ray.nodes() if node["Alive"]]  # type: ignore[no-untyped-call]
    # No public call says whether an autoscaler runs. Its nodes bear a label, and a head with no CPU awaits workers.
    autoscales = any(_AUTOSCALER_LABEL in node["Labels"] or not node["Resources"].get("CPU") for node in alive)
    can_grow = autoscales or joins_a_cluster() or len(alive) > 1
    _find_gpus([node for node in alive if node["Resources"].get("GPU") and node["NodeID"] not in _gpu_of_node])
    return Hardware(tuple(map(_node, alive)), can_grow, autoscales, wants_gpus)


def connect() -> None:
    """Make Ray ready for use. A Ray that the caller has started is used as it is; ours lasts until the process ends."""
    send_no_reports()
    if is_connected():
        return
    with contextlib.nullcontext() if is_verbose() else _quiet_core():
        if joins_a_cluster():
            _join()
        else:
            start_private_ray()


def _join() -> None:
    # Ray takes some 20 s to notice a dead node, and would spend all retries of its actors' calls in the first two.
    os.environ.setdefault("RAY_task_actor_unavailable_retry_delay_base_ms", "3000")
    os.environ.setdefault("RAY_task_actor_unavailable_retry_max_delay_ms", "30000")

    import ray

    address = os.environ.get("RAY_ADDRESS") or "auto"
    # A submitted job has its runtime environment already, and Ray refuses a second value for any key.
    forwarded = {name: os.environ[name] for name in _FORWARDED if name in os.environ and not is_a_job()}
    try:
        init_ray(address=address, runtime_env={"env_vars": forwarded} if forwarded else None)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise RunError(f"could not join the Ray cluster at {address}: {describe(error)}") from error


@contextlib.contextmanager
def _quiet_core() -> Iterator[None]:
    """Ray's C++ core writes to the terminal by itself. Told to keep to fatal errors, it says so as it starts."""
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    terminal = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def _node(node: dict[str, Any]) -> Node:
    amounts, name = node["Resources"], node["NodeID"]
    memory_bytes = int(amounts.get("memory", 0))
    return Node(amounts.get("CPU", 0), amounts.get("GPU", 0), memory_bytes, _gpu_of_node.get(name), name)


def _find_gpus(nodes: list[dict[str, Any]]) -> None:
    """Ask each node's driver for its cards. That takes no GPU, so a busy node answers too."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    task: Any = ray.remote(num_cpus=0, max_retries=0)(least_gpu)
    places = [NodeAffinitySchedulingStrategy(node["NodeID"], soft=False) for node in nodes]
    asked = [task.options(scheduling_strategy=place).remote() for place in places]
    for node, answer in zip(nodes, asked, strict=True):
        try:
            gpu = ray.get(answer, timeout=_SECONDS_TO_ASK_A_NODE)
        except ray.exceptions.RayError:  # it has left
            gpu = None
        else:
            if gpu is None:
                log.warning("%s declares a GPU, but has no NVIDIA driver: it will use its CPU.", node["NodeName"])
        declared = [name for name in _LESSER_GPUS if f"accelerator_type:{name}" in node["Resources"]]
        if gpu is None and declared:
            gib, capability = _LESSER_GPUS[declared[0]]
            gpu = Gpu(declared[0], gib * GIB, capability)
        _gpu_of_node[node["NodeID"]] = gpu
