"""Ray Data's scheduler looks ten times a second, which costs 5% of a core. A slow model needs far fewer looks."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

_LONGEST_WAIT_SECONDS = 1.0
_SHARE_OF_THE_SILENCE = 1 / 40
_SECONDS_BETWEEN_CHANGES = 1.0
_USUAL_WAIT_SECONDS = 0.1


def wait_after(silent_seconds: float) -> float:
    """The scheduler is late by at most a small share of the time since the last result."""
    return min(max(_USUAL_WAIT_SECONDS, silent_seconds * _SHARE_OF_THE_SILENCE), _LONGEST_WAIT_SECONDS)


@contextlib.contextmanager
def paced() -> Iterator[Callable[[], None]]:
    """Slow the scheduler down while no result comes. Gives the function to call on each result."""
    from ray.data._internal.execution import streaming_executor_state

    scheduler: Any = streaming_executor_state
    ended, last = threading.Event(), time.monotonic()

    def stir() -> None:
        nonlocal last
        last, scheduler.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S = time.monotonic(), _USUAL_WAIT_SECONDS

    def slow_down() -> None:
        while not ended.wait(_SECONDS_BETWEEN_CHANGES):
            scheduler.WAIT_FOR_TASK_COMPLETION_TIMEOUT_S = wait_after(time.monotonic() - last)

    thread = threading.Thread(target=slow_down, name="pace", daemon=True)
    thread.start()
    try:
        yield stir
    finally:
        ended.set()
        thread.join()
        stir()
