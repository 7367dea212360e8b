"""Captions and likelihoods from vLLM's asynchronous engine."""

import asyncio
import contextlib
import itertools
import math
import os
import threading
from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from PIL import Image
from vllm import AsyncEngineArgs, SamplingParams, __version_tuple__
from vllm.config import ModelConfig
from vllm.lora.request import LoRARequest
from vllm.model_executor.model_loader import get_model_architecture
from vllm.model_executor.models.interfaces import supports_lora
from vllm.multimodal import MULTIMODAL_REGISTRY
from vllm.renderers import renderer_from_config
from vllm.sampling_params import RequestOutputKind
from vllm.usage.usage_lib import UsageContext
from vllm.v1.engine.async_llm import AsyncLLM

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError, RunError, describe
from langview.inference.stage import Answer, ModelLost, Request
from langview.models.captioners.chat import CAPTION, answer_ids, render_prompt, video_metadata
from langview.models.captioners.loading import load_errors, load_processor, model_folder, one_at_a_time, trusts_code
from langview.models.captioners.vllm_arguments import (
    engine_arguments,
    gpus_of,
    merged_model,
    read_adapter,
    set_environment,
    takes_large_steps,
)
from langview.runtime.hardware import least_gpu
from langview.workspace import Value

T = TypeVar("T")

_CLIPS_AT_ONCE = 64
# A processor that shrinks a long clip rounds its sides down, so another shape can keep more tokens than a square.
_BEYOND_A_SQUARE = 1.25
# From this release on, vLLM can score only the narration, and so take the frames from its prefix cache.
_SKIPS_PREFIX = __version_tuple__[:2] >= (0, 34)


class _EndedEarly(RunError):
    """vLLM gave a request up, and goes on."""


class VllmCaptioner:
    """Any number of threads may call `answer`. Their requests meet in one event loop, and vLLM batches them."""

    def __init__(self, captioner: CaptionerSettings) -> None:
        set_environment()
        self._settings = captioner
        # Without its GPUs, vLLM would blame the settings.
        if (found := torch.cuda.device_count()) < (wanted := math.ceil(gpus_of(captioner))):
            raise RunError(f"{captioner.model} was given {wanted} GPU(s) on this node, but CUDA finds {found}.")
        with load_errors(captioner):
            config = self._configure()
            self._make_room_for_a_clip(config)

        pictures = config.model_config.multimodal_config
        self._keeps_pixels = pictures.mm_processor_cache_gb > 0 and pictures.mm_processor_cache_type == "lru"
        self._numbers = itertools.count()
        self._slots = asyncio.Semaphore(captioner.concurrency or _CLIPS_AT_ONCE)
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._run_loop, name="vllm", daemon=True).start()
        # A starting engine measures free memory, and would count as its own what another on its GPU takes meanwhile.
        gpu = f"GPU {os.environ.get('CUDA_VISIBLE_DEVICES')}"
        try:
            with one_at_a_time(gpu) if 0 < gpus_of(captioner) < 1 else contextlib.nullcontext():
                self._engine = self._wait(self._start(config))
        except Exception:
            self._loop.call_soon_threadsafe(self._loop.stop)  # this process may try again many times
            raise

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        async def each() -> list[Answer]:
            return await asyncio.gather(*map(self._answer, requests))

        answers = self._wait(each())
        if self._engine.errored:
            raise ModelLost("vLLM's engine died")
        return answers

    def close(self) -> None:
        """End vLLM's processes."""
        self._engine.shutdown()

    def _run_loop(self) -> None:
        with contextlib.closing(self._loop):
            self._loop.run_forever()

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def _configure(self) -> Any:
        """Settle the prompt and the adapter, and give vLLM's whole configuration. No GPU is used yet."""
        captioner = self._settings
        folder = model_folder(captioner)
        processor = load_processor(captioner, folder)
        config = ModelConfig(str(folder), trust_remote_code=trusts_code(captioner))
        self._video = _shows_video(captioner, config)
        self._prompt = render_prompt(processor, captioner, self._video)
        self._tokenizer = processor.tokenizer
        has_start = self._tokenizer.bos_token and self._prompt.startswith(self._tokenizer.bos_token)
        self._prompt_ids: list[int] = self._tokenizer.encode(self._prompt, add_special_tokens=not has_start)

        self._lora = None
        for_lora: dict[str, Any] = {}
        if captioner.adapter:
            adapter = read_adapter(captioner.adapter)
            if adapter.engine_arguments and supports_lora(get_model_architecture(config)[0]):
                self._lora, for_lora = LoRARequest("adapter", 1, str(adapter.folder)), adapter.engine_arguments
            else:
                folder = merged_model(captioner, folder, adapter)
        arguments = for_lora | engine_arguments(captioner, folder, self._video, processor)
        usage = UsageContext.LLM_CLASS if takes_large_steps(captioner, least_gpu()) else None
        return AsyncEngineArgs(**arguments).create_engine_config(usage)

    def _make_room_for_a_clip(self, config: Any) -> None:
        """Size the vision encoder's budget by our own clips. vLLM guesses: 16 frames, for LLaVA-OneVision."""
        count, side = self._settings.frames or 1, self._settings.size or 1
        blank = Request(np.zeros((count, side, side, 3), np.uint8), 1.0, ())
        renderer = renderer_from_config(config)
        try:
            (prompt,) = renderer.render_cmpl([self._with_frames(blank)], skip_mm_cache=True)
        finally:
            renderer.shutdown()
        largest = max(item.get_num_embeds() for items in prompt["mm_placeholders"].values() for item in items)
        tokens = min(math.ceil(largest * _BEYOND_A_SQUARE), config.model_config.max_model_len)
        # Not through `max_num_batched_tokens`, with which the logits of one step would grow too.
        scheduler = config.scheduler_config
        scheduler.encoder_cache_size = max(scheduler.encoder_cache_size, tokens)
        scheduler.max_num_encoder_input_tokens = max(scheduler.max_num_encoder_input_tokens, tokens)

    async def _start(self, config: Any) -> Any:
        """The settings have passed by now, and vLLM's other process does not say what kind its failure was."""
        is_quiet = self._settings.engine_args.get("disable_log_stats", True)
        try:
            engine = AsyncLLM.from_vllm_config(config, disable_log_stats=is_quiet)
        except Exception as error:
            raise RunError(f"vLLM did not start (--verbose shows its log): {describe(error)[:400]}") from error
        if self._lora:
            try:
                await engine.add_lora(self._lora)  # inside a request, a bad adapter would kill the engine
            except Exception as error:
                kind = RunError if engine.errored else InputError
                engine.shutdown()
                raise kind(f"{self._settings.adapter}: vLLM cannot load it: {describe(error)[:400]}") from error
        return engine

    async def _answer(self, request: Request) -> Answer:
        async with self._slots:
            try:
                prompt = await self._render(request)
            except Exception as error:
                return error
            # The first query brings the pixels and leaves the prompt in the prefix cache. The others only name them.
            first = 1 if self._keeps_pixels else len(request.queries)
            values = await asyncio.gather(
                *(self._ask(prompt, query) for query in request.queries[:first]), return_exceptions=True
            )
            values += await asyncio.gather(
                *(self._ask_again(prompt, query) for query in request.queries[first:]), return_exceptions=True
            )
        answer: dict[str, Value] = {}
        for query, value in zip(request.queries, values, strict=True):
            if isinstance(value, BaseException):
                return RunError(describe(value.__cause__ or value))  # vLLM wraps some errors in a blank one
            answer[query] = value
        return answer

    async def _ask(self, prompt: dict[str, Any], query: str) -> Value:
        return await (self._caption(prompt) if query == CAPTION else self._likelihood(prompt, query))

    async def _ask_again(self, prompt: dict[str, Any], query: str) -> Value:
        named = {kind: [None] * len(items) for kind, items in prompt["mm_kwargs"].items()}
        try:
            return await self._ask(prompt | {"mm_kwargs": named}, query)
        except _EndedEarly:  # the engine's cache has let them go
            return await self._ask(prompt, query)

    async def _render(self, request: Request) -> dict[str, Any]:
        """Prepare the frames once for all of a clip's queries."""
        (rendered,) = await self._engine.renderer.render_cmpl_async([self._with_frames(request)], skip_mm_cache=True)
        return dict(rendered)

    def _with_frames(self, request: Request) -> Any:
        if self._video:
            metadata = video_metadata(len(request.frames), request.seconds) | {"do_sample_frames": False}
            pictures: dict[str, Any] = {"video": [(request.frames.copy(), metadata)]}
        else:
            pictures = {"image": [Image.fromarray(frame) for frame in request.frames]}
        return {"prompt_token_ids": list(self._prompt_ids), "multi_modal_data": pictures}

    async def _caption(self, prompt: dict[str, Any]) -> Value:
        output = await self._generate(prompt, [], max_tokens=self._settings.max_caption_tokens)
        return str(self._tokenizer.decode(list(output.outputs[0].token_ids), skip_special_tokens=True)).strip()

    async def _likelihood(self, prompt: dict[str, Any], text: str) -> Value:
        tokens = answer_ids(self._tokenizer, self._prompt, text)
        start = len(prompt["prompt_token_ids"])
        skipping = {"prompt_logprob_start": start - 1, "skip_reading_prefix_cache": False} if _SKIPS_PREFIX else {}
        output = await self._generate(prompt, tokens, max_tokens=1, prompt_logprobs=0, **skipping)
        scored = output.prompt_logprobs[start:]
        return float(sum(choices[token].logprob for choices, token in zip(scored, tokens, strict=True)))

    async def _generate(self, prompt: dict[str, Any], answer: list[int], **options: Any) -> Any:
        sampling = SamplingParams(temperature=0, detokenize=False, output_kind=RequestOutputKind.FINAL_ONLY, **options)
        whole = prompt | {"prompt_token_ids": [*prompt["prompt_token_ids"], *answer]}
        outputs = self._engine.generate(whole, sampling, str(next(self._numbers)), lora_request=self._lora)
        last = [output async for output in outputs][-1]
        if last.outputs[0].finish_reason not in ("stop", "length"):
            raise _EndedEarly(f"vLLM ended the request early ({last.outputs[0].finish_reason})")
        return last


def _shows_video(captioner: CaptionerSettings, config: Any) -> bool:
    if captioner.video is False or captioner.frames == 1:
        return False
    takes_video = "video" in MULTIMODAL_REGISTRY.get_processing_info(config).supported_mm_limits
    if captioner.video and not takes_video:
        raise InputError(f"vLLM takes the frames of {captioner.model} only as images. Leave `video` out.")
    return takes_video
