"""Captions and likelihoods from a model that transformers loads."""

import copy
import inspect
import itertools
from collections.abc import Sequence
from typing import Any

import torch
import transformers

from langview import models
from langview.captioners.chat import CAPTION
from langview.captioners.cpu_attention import speed_up_vision_tower
from langview.captioners.tower_cache import cache_vision_tower
from langview.captioners.transformers_inputs import Prompter, continued
from langview.config.captioners import CaptionerSettings
from langview.errors import RunError
from langview.streaming.stage import Answer, Request
from langview.workspace import Value

_CAPTIONS_AT_ONCE = 8
_NARRATIONS_AT_ONCE = 16


def load_model(captioner: CaptionerSettings, device: torch.device, cache_bytes: int = 0) -> tuple[Any, Prompter]:
    """Load a resolved captioner. With `cache_bytes`, frames that come again skip its vision tower."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    folder = models.fetch(captioner.model, captioner.revision)
    model: Any = transformers.AutoModelForImageTextToText.from_pretrained(
        folder, dtype=getattr(torch, captioner.precision), use_safetensors=True, **captioner.engine_args
    )
    if captioner.adapter:
        model = _with_adapter(model, captioner.adapter)
    if device.type == "cpu":
        speed_up_vision_tower(model)
    cache_vision_tower(model, cache_bytes)
    return model.to(device).eval(), Prompter(captioner, folder)


class TransformersCaptioner:
    def __init__(self, captioner: CaptionerSettings, cache_bytes: int = 0) -> None:
        self._settings = captioner
        self._device = torch.device("cuda" if captioner.gpus != 0 and torch.cuda.is_available() else "cpu")
        model, self._prompter = load_model(captioner, self._device, cache_bytes)
        self._model = model
        text_config = model.config.get_text_config()
        self._max_tokens: int = getattr(text_config, "max_position_embeddings", 1 << 30)
        # transformers renamed this argument, and old and new releases are both in use.
        self._cache_argument = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        answers: list[dict[str, Value] | Exception] = []
        for request in requests:
            try:
                answers.append(self._likelihoods(request))
            except (RunError, torch.OutOfMemoryError) as error:
                answers.append(error)
        wanting = [
            (request, answer)
            for request, answer in zip(requests, answers, strict=True)
            if CAPTION in request.queries and isinstance(answer, dict)
        ]
        for first in range(0, len(wanting), _CAPTIONS_AT_ONCE):
            batch = wanting[first : first + _CAPTIONS_AT_ONCE]
            for (_, answer), caption in zip(batch, self._captions([request for request, _ in batch]), strict=True):
                answer[CAPTION] = caption
        return answers

    def _inputs(self, requests: Sequence[Request]) -> Any:
        return self._prompter.inputs(requests).to(self._device, self._model.dtype)

    def _captions(self, requests: Sequence[Request]) -> list[str]:
        inputs = self._inputs(requests)
        length = inputs["input_ids"].shape[1]
        self._check_length(length + self._settings.max_caption_tokens)
        try:
            tokens = self._model.generate(**inputs, do_sample=False, max_new_tokens=self._settings.max_caption_tokens)
        except torch.OutOfMemoryError:
            if len(requests) == 1:
                raise
            return [caption for request in requests for caption in self._captions([request])]
        texts = self._prompter.tokenizer.batch_decode(tokens[:, length:], skip_special_tokens=True)
        return [text.strip() for text in texts]

    def _likelihoods(self, request: Request) -> dict[str, Value]:
        """Read the frames and the words that all narrations begin with once, then each rest from a copy of that."""
        texts = [query for query in request.queries if query != CAPTION]
        if not texts:
            return {}
        answers = [self._prompter.answer_ids(text) for text in texts]
        inputs = self._inputs([request])
        self._check_length(inputs["input_ids"].shape[1] + max(map(len, answers)))
        common = _common_start([ids[:-1] for ids in answers])
        inputs = continued(inputs, inputs["input_ids"].new_tensor([common]))
        seen = self._model(**inputs, use_cache=True, logits_to_keep=len(common) + 1)
        logprobs = seen.logits[0].float().log_softmax(-1)
        so_far = logprobs[-1] + sum(logprobs[position, token] for position, token in enumerate(common))
        totals: list[float] = []
        for first in range(0, len(answers), _NARRATIONS_AT_ONCE):
            batch = [ids[len(common) :] for ids in answers[first : first + _NARRATIONS_AT_ONCE]]
            rest = self._continuations(seen[self._cache_argument], batch) if max(map(len, batch)) > 1 else 0
            totals += (so_far[[ids[0] for ids in batch]] + rest).tolist()
        return dict(zip(texts, totals, strict=True))

    def _continuations(self, prefix: Any, answers: list[list[int]]) -> torch.Tensor:
        """Sum the log-probabilities of each answer's tokens after its first."""
        longest = max(map(len, answers))
        # Attention is causal, so whatever pads the right changes nothing to its left.
        tokens = torch.tensor([ids + ids[-1:] * (longest - len(ids)) for ids in answers], device=self._device)
        cache = copy.deepcopy(prefix)
        cache.batch_repeat_interleave(len(answers))
        logits = self._model(input_ids=tokens[:, :-1], use_cache=True, **{self._cache_argument: cache}).logits
        return torch.stack(
            [
                -torch.nn.functional.cross_entropy(row[: len(ids) - 1].float(), target[1 : len(ids)], reduction="sum")
                for row, target, ids in zip(logits, tokens, answers, strict=True)
            ]
        )

    def _check_length(self, tokens: int) -> None:
        if tokens > self._max_tokens:
            raise RunError(f"the prompt is too long: {tokens} tokens, where the model takes {self._max_tokens}")


def _common_start(answers: list[list[int]]) -> list[int]:
    return [tokens[0] for tokens in itertools.takewhile(lambda at: len(set(at)) == 1, zip(*answers, strict=False))]


def _with_adapter(model: Any, adapter: str) -> Any:
    import peft

    folder = models.fetch(adapter)
    if not (folder / "adapter_model.safetensors").exists():  # peft would fall back on a pickle
        raise RunError(f"{adapter}: there is no adapter_model.safetensors.")
    return peft.PeftModel.from_pretrained(model, folder).merge_and_unload()
