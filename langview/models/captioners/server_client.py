"""Chat completions over HTTP, with patience for a busy server. The key leaves here only in a request's header."""

import email.utils
import json
import math
import os
import random
import time
from typing import Any

import httpx

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, RunError, describe

_ROUTE = "/chat/completions"
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 3600.0
_FAILURES_OF_A_DEAD_SERVER = 4
_WORTH_RETRYING = {408, 409, 425, 429}


class Refused(RunError):
    """The server understood this request, and will never answer it."""


class ChatClient:
    """Safe to share among threads."""

    def __init__(self, captioner: CaptionerSettings) -> None:
        self._settings = captioner
        self.url = str(captioner.url).rstrip("/").removesuffix(_ROUTE)
        variable = captioner.key_variable
        self._key = os.environ.get(variable, "").strip() if variable else ""
        if not (self._key.isascii() and self._key.isprintable()):
            raise InputError(f"the key in {variable} holds a character that HTTP cannot carry.")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=captioner.timeout_seconds,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=captioner.concurrency),
        )
        self._quiet_until = 0.0
        self._failures_in_a_row = 0

    def complete(self, body: dict[str, Any]) -> Any:
        """Give the server's reply. Raise InputError where no request could succeed, and RunError otherwise."""
        tries = 0
        while True:
            while (wait := self._quiet_until - time.monotonic()) > 0:
                time.sleep(wait)
            tries += 1
            try:
                response = self._http.post(self.url + _ROUTE, json=body)
            except httpx.TimeoutException:
                cause = f"gave no answer within {self._settings.timeout_seconds:g} s"
            except httpx.RequestError as error:
                cause = f"could not be reached ({self._without_key(describe(error))})"
            else:
                if response.status_code < 500 and response.status_code not in _WORTH_RETRYING:
                    self._failures_in_a_row = 0
                    return self._reply(response)
                cause = self._complaint(response)
                # The server speaks of its own load, so every thread waits.
                asked = retry_after_seconds(response.headers.get("Retry-After", ""))
                self._quiet_until = max(self._quiet_until, time.monotonic() + asked)
            # Once the server looks dead, thousands of queued requests should not each wait for it anew.
            if tries > self._settings.retries or self._failures_in_a_row >= _FAILURES_OF_A_DEAD_SERVER:
                self._failures_in_a_row += 1
                raise RunError(f"{self.url} {cause}")
            time.sleep(min(_FIRST_PAUSE_SECONDS * 2 ** (tries - 1), _LONGEST_PAUSE_SECONDS) * random.uniform(0.75, 1))

    def _reply(self, response: httpx.Response) -> Any:
        status, variable = response.status_code, self._settings.key_variable
        if response.is_success:
            try:
                return response.json()
            except (ValueError, RecursionError):
                raise RunError(f"{self.url} did not answer in JSON. Is it an OpenAI-compatible address?") from None
        complaint = f"{self.url} {self._complaint(response)}"
        if status in (401, 403) and variable is None:
            raise InputError(f"{complaint}. No key was sent: name the variable that holds it in `api_key_env`.")
        if status in (401, 403):
            advice = f"Check the key in {variable}" if self._key else f"Set {variable} on the nodes that run the job"
            raise InputError(f"{complaint}. {advice}.")
        if status in (404, 405) or status < 400:
            raise InputError(f"{complaint}. Check `model`, and `url`, which mostly ends in /v1.")
        raise Refused(complaint)

    def _complaint(self, response: httpx.Response) -> str:
        try:
            said = response.json()
        except (ValueError, RecursionError):
            said = response.text
        for wrapper in ("error", "message"):
            said = said.get(wrapper, said) if isinstance(said, dict) else said
        text = " ".join(self._without_key(said if isinstance(said, str) else json.dumps(said)).split())
        return f"answered {response.status_code}: {text[:300].rstrip('.') or response.reason_phrase}"

    def _without_key(self, text: str) -> str:
        """Some servers quote the key that they refuse."""
        return text.replace(self._key, "<key>") if self._key else text


def retry_after_seconds(header: str) -> float:
    """Read a Retry-After header, which gives seconds or a date. One that cannot be read asks for nothing."""
    try:
        seconds = float(header)
    except ValueError:
        date = email.utils.parsedate_tz(header)
        seconds = email.utils.mktime_tz(date) - time.time() if date else 0.0
    return 0.0 if math.isnan(seconds) else min(max(seconds, 0.0), _LONGEST_RETRY_AFTER_SECONDS)
