"""Join the Ray cluster that the environment names, or start a private one that contacts nothing."""

import atexit
import contextlib
import logging
import os
import secrets
import signal
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from langview.errors import RunError, describe
from langview.runtime.environment import LOOPBACK_ONLY, send_no_reports
from langview.runtime.hardware import GIB, Gpu, Hardware, Node, least_gpu, this_machine
from langview.runtime.progress import log
from langview.runtime.reaper import Reaper

_JOB = "RAY_JOB_CONFIG_JSON_ENV_VAR"
# Ray shows and logs a runtime environment, so credentials never travel in one.
_FORWARDED = ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3", "AWS_DEFAULT_REGION", "LANGVIEW_STORE_PATIENCE_SECONDS")
_MAX_OBJECT_STORE_BYTES = (2 if sys.platform == "darwin" else 32) << 30
# With no dashboard, nothing reads these, and each of Ray's processes would gather them all the time.
_NO_TELEMETRY = {"enable_metrics_collection": False, "task_events_report_interval_ms": 0, "event_stats": False}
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
    return os.environ.get("RAY_ADDRESS", "local") not in ("", "local") or _JOB in os.environ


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
            _start_private()


def disconnect() -> None:
    """Leave the cluster. A private Ray ends, with all its processes."""
    if "ray" in sys.modules and hasattr(sys.modules["ray"], "shutdown"):
        sys.modules["ray"].shutdown()


def is_verbose() -> bool:
    return log.isEnabledFor(logging.DEBUG)


def hush(*loggers: str) -> None:
    """Keep Ray's own messages off the terminal unless asked for. Call it after the import, which resets them."""
    if not is_verbose():
        for name in loggers:
            logging.getLogger(name).setLevel(logging.CRITICAL)


def _join() -> None:
    # Ray takes some 20 s to notice a dead node, and would spend all retries of its actors' calls in the first two.
    os.environ.setdefault("RAY_task_actor_unavailable_retry_delay_base_ms", "3000")
    os.environ.setdefault("RAY_task_actor_unavailable_retry_max_delay_ms", "30000")

    import ray

    address = os.environ.get("RAY_ADDRESS") or "auto"
    # A submitted job has its runtime environment already, and Ray refuses a second value for any key.
    forwarded = {name: os.environ[name] for name in _FORWARDED if name in os.environ and _JOB not in os.environ}
    try:
        _init(address=address, runtime_env={"env_vars": forwarded} if forwarded else None)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise RunError(f"could not join the Ray cluster at {address}: {describe(error)}") from error


def _start_private() -> None:
    # A Unix socket's path may have about 100 bytes, and Ray adds some 65 to this one.
    short = tempfile.gettempdir() if len(tempfile.gettempdir()) <= 20 else "/tmp"
    folder = Path(tempfile.mkdtemp(prefix="lv-", dir=short))
    reaper = Reaper(str(folder), keep_folder=is_verbose())  # Ray's logs are in there
    atexit.register(_end_private, reaper, os.getpid())
    # Ray's head asks cloud metadata addresses where it runs, unless it finds this file in its home.
    (folder / "ray_bootstrap_config.yaml").write_text("{}\n")
    (folder / "token").touch(mode=0o600)
    (folder / "token").write_text(secrets.token_hex(32))
    os.environ.pop("RAY_AUTH_TOKEN", None)
    os.environ.update(LOOPBACK_ONLY, RAY_AUTH_MODE="token", RAY_AUTH_TOKEN_PATH=str(folder / "token"))

    import ray._private.ray_constants
    import ray._raylet

    # The caller may have imported Ray, which reads both of these once.
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False
    core: Any = ray._raylet
    core.Config.initialize("")
    core.AuthenticationTokenLoader.instance().reset_cache()

    machine = this_machine()
    object_store = min(machine.memory_bytes // 5, _MAX_OBJECT_STORE_BYTES)
    log.debug("Starting a private Ray in %s", folder)
    home = str(Path.home())
    with _home(folder), _without_idle_services():
        _init(
            address="local",
            num_cpus=int(machine.cpus),
            num_gpus=int(machine.gpus),
            object_store_memory=object_store,
            _memory=machine.memory_bytes - object_store,
            include_dashboard=False,
            _temp_dir=str(folder / "r"),  # Ray opens its own folder to all users, and ours keeps them out
            _system_config=dict(_NO_TELEMETRY),
            runtime_env={"env_vars": {"HOME": home}},
        )
    reaper.adopt_new_processes()


def _init(**options: object) -> None:
    import ray._private.auto_init_hook
    import ray._private.worker

    # Ray prints its workers' output and its own notices to standard output, which is for results.
    ray._private.worker.print_to_stdstream = _log_from_ray
    on_terminate = signal.getsignal(signal.SIGTERM)
    level = logging.INFO if is_verbose() else logging.CRITICAL
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        ray.init(logging_level=level, log_to_driver=is_verbose(), **options)  # type: ignore[arg-type]
    # A thread that calls Ray while the program ends would start another Ray, with none of our precautions.
    atexit.register(setattr, ray._private.auto_init_hook, "enable_auto_connect", False)
    if callable(on_terminate) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own in place


def _log_from_ray(data: dict[str, Any], ignore_prefix: bool) -> None:
    for line in "\n".join(data["lines"]).splitlines():
        log.debug("(%s) %s", data.get("pid"), line)


def _end_private(reaper: Reaper, owner: int) -> None:
    if os.getpid() == owner:
        disconnect()
        reaper.finish()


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


@contextlib.contextmanager
def _without_idle_services() -> Iterator[None]:
    """One node with no dashboard needs no autoscaler and no API server. `ray.init` has no switch for them."""
    from unittest import mock

    from ray._private.node import Node as Head

    idle = ["start_monitor", "start_api_server", *([] if is_verbose() else ["start_log_monitor"])]
    with mock.patch.multiple(Head, **dict.fromkeys(idle, mock.DEFAULT)):
        yield


@contextlib.contextmanager
def _home(folder: Path) -> Iterator[None]:
    real = os.environ.get("HOME")
    os.environ["HOME"] = str(folder)
    try:
        yield
    finally:
        if real is None:
            del os.environ["HOME"]
        else:
            os.environ["HOME"] = real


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
