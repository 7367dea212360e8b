"""Process-wide switches for the libraries that LangView drives."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping

ENGINES_ON_LOOPBACK = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_HOST_IP": "127.0.0.1",
}
LOOPBACK_ONLY = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", **ENGINES_ON_LOOPBACK}
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")
_NO_REPORTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def send_no_reports() -> None:
    """Switch off usage reports and metadata look-ups, unless the user has set them. Call it before the imports."""
    for name, value in _NO_REPORTS.items():
        os.environ.setdefault(name, value)


def is_a_job() -> bool:
    """Say whether `ray job submit` started this process."""
    return "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ


def use_threads(count: int) -> None:
    """Keep this process to the CPUs that it reserved: more threads than that on a busy machine are far slower."""
    os.environ.update(dict.fromkeys(_THREAD_COUNTS, str(count)))
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)


@contextlib.contextmanager
def variables(values: Mapping[str, str]) -> Iterator[None]:
    """Set environment variables until the block ends."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


@contextlib.contextmanager
def at_most_threads(count: int) -> Iterator[None]:
    """Like `use_threads`, in a process that is the caller's: it only lowers the count, and only for the block."""
    torch, stated = sys.modules.get("torch"), os.environ.get("OMP_NUM_THREADS", "")
    usual = torch.get_num_threads() if torch else int(stated) if stated.isdecimal() else os.cpu_count() or 1
    with contextlib.ExitStack() as stack:
        if count < usual:
            stack.enter_context(variables(dict.fromkeys(_THREAD_COUNTS, str(count))))
            if torch:
                torch.set_num_threads(count)
                stack.callback(torch.set_num_threads, usual)
        yield
