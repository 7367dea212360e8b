"""Retries with exponential backoff and jitter, until a deadline.

The clients' own fall short. Against a stand-in Hub, huggingface_hub 2.8 gave up at one 5xx on a file of weights, and
after nine refusals of a listing it returned a snapshot with no weights. botocore counts attempts, and has no deadline.
"""

import os
import random
import time
from collections.abc import Callable
from typing import TypeVar

from langview.errors import InputError, describe
from langview.runtime.progress import log

T = TypeVar("T")

_PATIENCE_VARIABLE = "LANGVIEW_STORE_PATIENCE_SECONDS"
_LONGEST_PAUSE_SECONDS = 8.0
_SECONDS_BETWEEN_WARNINGS = 60

_silent_until = 0.0


def with_retries(action: Callable[[], T], is_transient: Callable[[Exception], bool], service: str, seconds: float) -> T:
    """Repeat `action` while its error may pass, for `seconds` unless the user has set another time."""
    patience = _patience_seconds(seconds)
    deadline = time.monotonic() + patience
    pause = 0.25
    while True:
        try:
            return action()
        except Exception as error:
            if not is_transient(error) or time.monotonic() > deadline:
                raise
            _announce_wait(service, error, patience)
        time.sleep(pause * random.uniform(0.5, 1))  # so that the workers do not all come back at once
        pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)


def _patience_seconds(default: float) -> float:
    text = os.environ.get(_PATIENCE_VARIABLE) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"{_PATIENCE_VARIABLE} is {text!r}, and must be a number of seconds.")
    return float(text)


def _announce_wait(service: str, error: Exception, patience: float) -> None:
    global _silent_until
    if time.monotonic() >= _silent_until:
        _silent_until = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
        log.warning("%s is failing (%s). Trying again for up to %g s.", service, describe(error)[:200], patience)
