"""Captions and likelihoods from a model that transformers loads."""

import copy
import inspect
import itertools
from collections.abc import Callable, Sequence
from typing import Any, cast

import torch
import transformers

from langview.config.captioners import CaptionerSettings
from langview.errors import RunError, describe
from langview.inference.stage import Answer, ModelLost, Request
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.cpu_attention import speed_up_vision_tower
from langview.models.captioners.loading import load_errors, load_weights, merge_adapter, model_folder
from langview.models.captioners.tower_cache import cache_vision_tower
from langview.models.captioners.transformers_inputs import Prompter, continued, padded
from langview.workspace import Value

_Values = dict[str, Value]
_CAPTIONS_AT_ONCE = 8
_NARRATIONS_AT_ONCE = 16
# A GPU idles on one clip-view, while a CPU gains nothing by scoring more at once.
_FRAMES_AT_ONCE_ON_A_GPU = 64


def load_model(captioner: CaptionerSettings, device: torch.device, cache_bytes: int = 0) -> tuple[Any, Prompter]:
    """Load a resolved captioner. With `cache_bytes`, frames that come again skip its vision tower."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    with load_errors(captioner):
        folder = model_folder(captioner)
        prompter = Prompter(captioner, folder)
        model = load_weights(captioner, folder, **captioner.engine_args)
        if captioner.adapter:
            model = merge_adapter(model, captioner.adapter)
        if device.type == "cpu":
            speed_up_vision_tower(model)
        cache_vision_tower(model, cache_bytes)
        return model.to(device).eval(), prompter


class TransformersCaptioner:
    def __init__(self, captioner: CaptionerSettings, cache_bytes: int = 0) -> None:
        self._settings = captioner
        self._device = torch.device("cuda" if captioner.gpus != 0 and torch.cuda.is_available() else "cpu")
        model, self._prompter = load_model(captioner, self._device, cache_bytes)
        self._model = model
        on_a_gpu = _FRAMES_AT_ONCE_ON_A_GPU // (captioner.frames or 1) if self._device.type == "cuda" else 0
        self._scored_at_once, self._captioned_at_once = max(1, on_a_gpu), max(_CAPTIONS_AT_ONCE, on_a_gpu)
        text_config = model.config.get_text_config()
        self._max_tokens: int = getattr(text_config, "max_position_embeddings", 1 << 30)
        # transformers renamed this argument, and old and new releases are both in use.
        self._cache_argument = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        answers: list[Answer] = [{} for _ in requests]
        scored = [at for at, request in enumerate(requests) if set(request.queries) - {CAPTION}]
        captioned = [at for at, request in enumerate(requests) if CAPTION in request.queries]
        for ask, wanted, at_once in (
            (self._likelihoods, scored, self._scored_at_once),
            (self._captions, captioned, self._captioned_at_once),
        ):
            alive = [at for at in wanted if not isinstance(answers[at], Exception)]
            for first in range(0, len(alive), at_once):
                batch = alive[first : first + at_once]
                for at, found in zip(batch, _in_halves(ask, [requests[at] for at in batch]), strict=True):
                    answers[at] = found if isinstance(found, Exception) else {**cast(_Values, answers[at]), **found}
        return answers

    def _inputs(self, requests: Sequence[Request]) -> Any:
        return self._prompter.inputs(requests).to(self._device, self._model.dtype)

    def _captions(self, requests: Sequence[Request]) -> list[_Values]:
        inputs = self._inputs(requests)
        length = inputs["input_ids"].shape[1]
        self._check_length(length + self._settings.max_caption_tokens)
        tokens = self._model.generate(**inputs, do_sample=False, max_new_tokens=self._settings.max_caption_tokens)
        texts = self._prompter.tokenizer.batch_decode(tokens[:, length:], skip_special_tokens=True)
        return [{CAPTION: text.strip()} for text in texts]

    def _likelihoods(self, requests: Sequence[Request]) -> list[_Values]:
        """Read the frames and the words that all narrations begin with once, then each rest from a copy of that."""
        texts = [[query for query in request.queries if query != CAPTION] for request in requests]
        ids = {text: self._prompter.answer_ids(text) for text in set(itertools.chain(*texts))}
        inputs = self._inputs(requests)
        if not inputs["attention_mask"].all():
            raise RunError("the prompts differ in length")  # padding would shift the positions
        self._check_length(inputs["input_ids"].shape[1] + max(map(len, ids.values())))
        common = _common_start([tokens[:-1] for tokens in ids.values()])
        start = inputs["input_ids"].new_tensor([common] * len(requests))
        seen = self._model(**continued(inputs, start), use_cache=True, logits_to_keep=len(common) + 1)
        logprobs = seen.logits.float().log_softmax(-1)
        so_far = logprobs[:, -1] + logprobs[:, :-1].gather(2, start[..., None]).sum(1)
        most = max(map(len, texts))
        rests = [[ids[text][len(common) :] for text in own + own[-1:] * (most - len(own))] for own in texts]
        totals = [
            self._continuations(
                seen[self._cache_argument], so_far, [own[at : at + _NARRATIONS_AT_ONCE] for own in rests]
            )
            for at in range(0, most, _NARRATIONS_AT_ONCE)
        ]
        return [
            dict(zip(own, row, strict=False)) for own, row in zip(texts, torch.cat(totals, 1).tolist(), strict=True)
        ]

    def _continuations(self, prefix: Any, so_far: torch.Tensor, answers: list[list[list[int]]]) -> torch.Tensor:
        """Sum the log-probabilities of each clip's answers. `so_far` holds those of any first token."""
        tokens, targets = padded(list(itertools.chain(*answers)), self._device)
        totals = so_far.gather(1, tokens[:, 0].view(len(answers), -1))
        if tokens.shape[1] == 1:
            return totals
        cache = copy.deepcopy(prefix)
        cache.batch_repeat_interleave(len(answers[0]))
        logits = self._model(input_ids=tokens[:, :-1], use_cache=True, **{self._cache_argument: cache}).logits
        losses = [
            torch.nn.functional.cross_entropy(own.flatten(0, 1).float(), wanted.flatten(), reduction="none")
            for own, wanted in zip(logits.chunk(len(answers)), targets[:, 1:].chunk(len(answers)), strict=True)
        ]
        return totals - torch.stack(losses).view(*totals.shape, -1).sum(2)

    def _check_length(self, tokens: int) -> None:
        if tokens > self._max_tokens:
            raise RunError(f"the prompt is too long: {tokens} tokens, where the model takes {self._max_tokens}")


def _in_halves(ask: Callable[[Sequence[Request]], list[_Values]], requests: Sequence[Request]) -> Sequence[Answer]:
    """Ask about a batch. Where that fails, ask about each half, so that a request fails only by itself."""
    try:
        return ask(requests)
    except (RunError, torch.OutOfMemoryError) as error:
        if len(requests) == 1:
            return [RunError(describe(error))]  # the error's traceback holds on to the GPU's memory
    except torch.AcceleratorError as error:
        raise ModelLost(describe(error)) from error
    half = len(requests) // 2
    return [*_in_halves(ask, requests[:half]), *_in_halves(ask, requests[half:])]


def _common_start(answers: list[list[int]]) -> list[int]:
    return [tokens[0] for tokens in itertools.takewhile(lambda at: len(set(at)) == 1, zip(*answers, strict=False))]
