"""The `server` engine: a captioner behind any OpenAI-compatible address."""

import base64
import email.utils
import io
import json
import math
import os
import random
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import httpx
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from langview.config.captioners import CaptionerSettings
from langview.config.section import Section
from langview.errors import InputError, RunError, describe
from langview.inference.stage import Answer, ReplicaResources, Request
from langview.models.captioners.chat import CAPTION, video_metadata
from langview.models.captioners.engines import Engine
from langview.runtime.hardware import Hardware
from langview.workspace import Value

_REQUESTS_AT_ONCE = 8
_MAX_UNITS_AT_ONCE = 8
_ONE_TOKEN = "A"
_LEAD_IN_TOKENS = 8


class ServerEngine(Engine):
    """Captions from any chat server, and likelihoods from one that scores its prompts, as vLLM's does.

    Any number of threads may call `answer`. They share one bounded pool of requests.
    """

    class Options(Section, extra="allow"):
        """Fields of each request. A null takes one of ours out."""

    @classmethod
    def prepare(cls, captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
        if not captioner.url:
            raise InputError(
                f"captioner {captioner.name}: `engine: server` needs a `url`, like http://127.0.0.1:8000/v1"
            )
        for key in ("adapter", "precision", "quantization", "gpus"):
            if getattr(captioner, key) not in (None, "auto", 0):
                raise InputError(f"captioner {captioner.name}: `{key}` is the server's to choose. Leave it out.")
        return captioner.model_copy(update={"concurrency": captioner.concurrency or _REQUESTS_AT_ONCE})

    @classmethod
    def resources(cls, captioner: CaptionerSettings, hardware: Hardware) -> ReplicaResources:
        # One replica unless told otherwise, so that `concurrency` bounds the load whatever the cluster's size.
        units = min(captioner.concurrency or 1, _MAX_UNITS_AT_ONCE)
        return ReplicaResources(cpus=captioner.cpus or 0.5, replicas=captioner.replicas or 1, concurrency=units)

    def __init__(self, captioner: CaptionerSettings) -> None:
        super().__init__(captioner)
        self._client = ChatClient(captioner)
        self._pool = ThreadPoolExecutor(captioner.concurrency or 1)
        self._lead_in: list[str] = []
        self._finding_lead_in = threading.Lock()
        self._hopeless: InputError | None = None

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        asked: list[dict[str, Future[Value]]] = []
        for request in requests:
            body = self._body(request)
            asked.append({query: self._pool.submit(self._ask, body, query) for query in request.queries})
        wait([future for futures in asked for future in futures.values()])  # after a failure too, none is left running
        answers: list[Answer] = []
        for futures in asked:
            try:
                answers.append({query: future.result() for query, future in futures.items()})
            except RunError as error:
                answers.append(error)
        return answers

    def _body(self, request: Request) -> dict[str, Any]:
        frames = [_encoded(frame) for frame in request.frames]
        body: dict[str, Any] = {"model": self.captioner.model, "temperature": 0}
        if self.captioner.video:
            # This type is vLLM's name for a list of frames, whose format it tells by their content.
            pictures = [{"type": "video_url", "video_url": {"url": f"data:video/jpeg;base64,{','.join(frames)}"}}]
            timing = video_metadata(len(frames), request.seconds)
            body["media_io_kwargs"] = {"video": timing | {"num_frames": len(frames)}}
        else:
            pictures = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{f}"}} for f in frames]
        content = [*pictures, {"type": "text", "text": self.captioner.prompt}]
        return body | {"messages": [{"role": "user", "content": content}]}

    def _ask(self, body: dict[str, Any], query: str) -> Value:
        if self._hopeless:  # spare the server the requests that are still queued
            raise self._hopeless
        try:
            return self._caption(body) if query == CAPTION else self._likelihood(body, query)
        except InputError as error:
            self._hopeless = error
            raise

    def _send(self, body: dict[str, Any]) -> Any:
        fields = body | self.captioner.engine_args
        return self._client.complete({name: value for name, value in fields.items() if value is not None})

    def _caption(self, body: dict[str, Any]) -> str:
        reply = self._send(body | {"max_tokens": self.captioner.max_caption_tokens})
        try:
            return str(reply["choices"][0]["message"]["content"].strip())
        except (LookupError, TypeError, AttributeError):
            raise RunError(f"the reply of {self._client.url} holds no caption") from None

    def _likelihood(self, body: dict[str, Any], text: str) -> float:
        with self._finding_lead_in:
            self._lead_in = self._lead_in or self._find_lead_in(body)
        scored = self._scored_tokens(body, text)
        tokens, size = [token for token, _ in scored], len(self._lead_in)
        for start in range(size, len(tokens)):
            if tokens[start - size : start] == self._lead_in:
                return sum(logprob for _, logprob in scored[start:])
        raise RunError(f"the narration is not among the tokens that {self._client.url} scored")

    def _find_lead_in(self, body: dict[str, Any]) -> list[str]:
        """Learn which tokens come just before the assistant's text: only the server has the chat template."""
        try:
            scored = self._scored_tokens(body, _ONE_TOKEN)
        except Refused:
            self._caption(body)  # where this is refused too, the clip is at fault and not the question
            scored = []
        if len(scored) < 2:
            raise InputError(
                f"{self._client.url} gives no likelihoods (`prompt_logprobs`). Use `--set label.scorer=cider`."
            )
        return [token for token, _ in scored[-_LEAD_IN_TOKENS - 1 : -1]]

    def _scored_tokens(self, body: dict[str, Any], text: str) -> list[tuple[str, float]]:
        """Give the prompt's tokens with their log-probabilities, `text` last. Empty where the server has none."""
        scoring = {
            "messages": [*body["messages"], {"role": "assistant", "content": text.strip()}],
            "add_generation_prompt": False,
            "continue_final_message": True,
            "prompt_logprobs": 0,
            "max_tokens": 1,
        }
        reply = self._send(body | scoring)
        try:
            # Each position lists the prompt's own token first. The first position has nothing before it.
            firsts = [next(iter(choices.items())) for choices in reply["prompt_logprobs"] if choices]
            return [(token, float(score["logprob"])) for token, score in firsts]
        except (LookupError, TypeError, AttributeError, ValueError):
            return []


def _encoded(frame: NDArray[np.uint8]) -> str:
    """Without loss: even JPEG at quality 95 moves a likelihood by tenths of a nat."""
    file = io.BytesIO()
    Image.fromarray(frame).save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


_ROUTE = "/chat/completions"
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 30.0
_LONGEST_RETRY_AFTER_SECONDS = 3600.0
_FAILURES_OF_A_DEAD_SERVER = 4
_WORTH_RETRYING = {408, 409, 425, 429}


class Refused(RunError):
    """The server understood this request, and will never answer it."""


class ChatClient:
    """Chat completions over HTTP, safe to share among threads. The key leaves here only in a request's header."""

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
