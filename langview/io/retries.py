"""Retries with exponential backoff and jitter, until a deadline.

The clients' own fall short. Against a stand-in Hub, huggingface_hub 2.8 gave up at one 5xx on a file of weights, and
after nine refusals of a listing it returned a snapshot with no weights. botocore counts attempts, and has no deadline.
"""

import os
import random
import time
from collections.abc import Callable, Iterator
from http import HTTPStatus
from typing import TypeVar

from langview.errors import InputError, describe
from langview.io.addresses import without_queries
from langview.runtime.progress import log

T = TypeVar("T")

HUB_PATIENCE_SECONDS = 360  # the Hub counts requests in windows of five minutes
# By name, since the Hub's library has changed its HTTP client within the versions that we admit.
_CUT_SHORT = {"ReadError", "ReadTimeout", "RemoteProtocolError", "XetDownloadError", "ConnectionResetError"}
_CUT_SHORT |= {"ClientPayloadError", "ServerDisconnectedError", "SocketTimeoutError", "FSTimeoutError"}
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


def is_transient(error: Exception) -> bool:
    """Tell a busy server from a final answer, and from a machine with no network, which should hear so at once."""
    status = http_status(error)
    if status >= 400:
        return status >= 500 or status in (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
    return any(type(cause).__name__ in _CUT_SHORT for cause in causes(error))


def http_status(error: Exception) -> int:
    """Give the status that httpx or aiohttp put into an error or its causes, or 0."""
    replies = (getattr(cause, "response", cause) for cause in causes(error))
    statuses = (getattr(reply, name, None) for reply in replies for name in ("status_code", "status"))
    return next((status for status in statuses if isinstance(status, int) and status), 0)


def causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _patience_seconds(default: float) -> float:
    text = os.environ.get(_PATIENCE_VARIABLE) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"{_PATIENCE_VARIABLE} is {text!r}, and must be a number of seconds.")
    return float(text)


def _announce_wait(service: str, error: Exception, patience: float) -> None:
    global _silent_until
    if time.monotonic() >= _silent_until:
        _silent_until = time.monotonic() + _SECONDS_BETWEEN_WARNINGS
        cause = without_queries(describe(error))[:200]
        log.warning("%s is failing (%s). Trying again for up to %g s.", service, cause, patience)
