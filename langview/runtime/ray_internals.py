"""Starting a private Ray that contacts nothing and listens only on loopback.

Ray has no public switch for much of that. This is the only file that reaches into Ray's private names, so it is the
one to read again after an upgrade of Ray, along with running tests/test_runtime.py.
"""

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

from langview.runtime.environment import LOOPBACK_ONLY, variables
from langview.runtime.hardware import this_machine
from langview.runtime.progress import is_verbose, log
from langview.runtime.reaper import Reaper

_MAX_OBJECT_STORE_BYTES = (2 if sys.platform == "darwin" else 32) << 30
# With no dashboard, nothing reads these, and each of Ray's processes would gather them all the time.
_NO_TELEMETRY = {"enable_metrics_collection": False, "task_events_report_interval_ms": 0, "event_stats": False}


def start_private_ray() -> None:
    """Start a Ray on this machine, which ends with this process."""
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
    with variables({"HOME": str(folder)}), _without_idle_services():
        init_ray(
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


def init_ray(**options: object) -> None:
    """Call `ray.init`, and keep Ray from SIGTERM and from starting again by itself."""
    import ray._private.auto_init_hook

    on_terminate = signal.getsignal(signal.SIGTERM)
    level = logging.INFO if is_verbose() else logging.CRITICAL
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)
        ray.init(logging_level=level, log_to_driver=is_verbose(), **options)  # type: ignore[arg-type]
    # A thread that calls Ray while the program ends would start another Ray, with none of our precautions.
    atexit.register(setattr, ray._private.auto_init_hook, "enable_auto_connect", False)
    if callable(on_terminate) and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, on_terminate)  # Ray has put its own in place


def disconnect() -> None:
    """Leave the cluster. A private Ray ends, with all its processes."""
    if "ray" in sys.modules and hasattr(sys.modules["ray"], "shutdown"):
        sys.modules["ray"].shutdown()


def _end_private(reaper: Reaper, owner: int) -> None:
    if os.getpid() == owner:
        disconnect()
        reaper.finish()


@contextlib.contextmanager
def _without_idle_services() -> Iterator[None]:
    """One node needs no autoscaler, and no API server, which is what makes the look-ups. `ray.init` starts both."""
    from ray._private.node import Node as Head

    with contextlib.ExitStack() as stack:
        for name in ["start_monitor", "start_api_server", *([] if is_verbose() else ["start_log_monitor"])]:
            stack.callback(setattr, Head, name, getattr(Head, name))
            setattr(Head, name, lambda *_, **__: None)
        yield
