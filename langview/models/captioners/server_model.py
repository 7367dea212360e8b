"""Captions from any chat server, and likelihoods from one that scores its prompts, as vLLM's does."""

import base64
import io
import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, RunError
from langview.inference.stage import Answer, Request
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.server_client import ChatClient, Refused
from langview.models.captioners.video import video_metadata
from langview.workspace import Value

_ONE_TOKEN = "A"
_LEAD_IN_TOKENS = 8


class ServerCaptioner:
    """Any number of threads may call `answer`. They share one bounded pool of requests."""

    def __init__(self, captioner: CaptionerSettings) -> None:
        self._settings = captioner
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
        body: dict[str, Any] = {"model": self._settings.model, "temperature": 0}
        if self._settings.video:
            # This type is vLLM's name for a list of frames, whose format it tells by their content.
            pictures = [{"type": "video_url", "video_url": {"url": f"data:video/jpeg;base64,{','.join(frames)}"}}]
            timing = video_metadata(len(frames), request.seconds)
            body["media_io_kwargs"] = {"video": timing | {"num_frames": len(frames)}}
        else:
            pictures = [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{f}"}} for f in frames]
        content = [*pictures, {"type": "text", "text": self._settings.prompt}]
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
        fields = body | self._settings.engine_args
        return self._client.complete({name: value for name, value in fields.items() if value is not None})

    def _caption(self, body: dict[str, Any]) -> str:
        reply = self._send(body | {"max_tokens": self._settings.max_caption_tokens})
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
