"""Narrations from speech, with Whisper."""

import functools
import inspect
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from langview.datasets.values import tidy
from langview.errors import InputError, describe
from langview.io import Location, pretrained
from langview.records import Span, Track
from langview.runtime.hardware import cpu_has_bfloat16
from langview.runtime.progress import progress
from langview.video.audio import Samples, read_sound
from langview.video.utterances import find_utterances

_RATE = 16_000
_MARGIN_SECONDS = 0.2
_UTTERANCES_FOR_THE_LANGUAGE = 5
_MOST_TOKENS = 160
# Whisper's own marks of a failed attempt (Radford et al., 2022, section 4.5).
_NO_SPEECH = 0.6
_LEAST_LOG_PROBABILITY = -1.0
_MOST_COMPRESSION = 2.4


def transcribe(track: Track, model: str, language: str | None) -> list[tuple[float, float, str, str | None]]:
    """Give each utterance's start, end and English text, and its own words where those are not English.

    Whisper hears one utterance at a time. It is never given silence, over which it makes up sentences,
    and the times come from the sound, which is more exact than its own.
    """
    spans = find_utterances(track)
    if not spans:
        return []
    whisper = _load(model)
    if language is not None and language not in whisper.languages:
        raise InputError(
            f"`import.language` is {language!r}, but {model} knows only {', '.join(sorted(whisper.languages))}."
        )
    heard = functools.lru_cache(2 * _UTTERANCES_FOR_THE_LANGUAGE)(lambda span: whisper.encode(_sound(track, span)))
    language = language or _main_language(whisper, spans, heard)
    said = []
    with progress(f"Transcribing {Location.of(track.uri).name}", len(spans), "utterances") as advance:
        for span in spans:
            if whisper.guess_language(heard(span)) and (words := whisper.write(heard(span), language, "transcribe")):
                english = words if language == "en" else whisper.write(heard(span), language, "translate")
                said.append((*span, english, None if language == "en" else words))
            advance(1)
    return said


def _sound(track: Track, span: Span) -> Samples:
    samples = np.concatenate([*read_sound(track, (span[0] - _MARGIN_SECONDS, span[1] + _MARGIN_SECONDS), _RATE)], 1)[0]
    return np.asarray(samples * (0.5 / max(float(np.abs(samples).max()), 1e-6)))


def _main_language(whisper: "_Whisper", spans: Sequence[Span], heard: Any) -> str:
    """Let the longest utterances decide for the take: a few words alone are often taken for another language."""
    votes: Counter[str] = Counter()
    voters = 0
    for span in sorted(spans, key=lambda span: span[0] - span[1]):
        if guess := whisper.guess_language(heard(span)):
            votes.update(guess)
            voters += 1
        if voters == _UTTERANCES_FOR_THE_LANGUAGE:
            break
    return max(votes, key=votes.__getitem__, default="en")


@functools.lru_cache(1)
def _load(model: str) -> "_Whisper":
    return _Whisper(model)


class _Whisper:
    def __init__(self, name: str) -> None:
        folder = pretrained.fetch(name)
        import torch
        from transformers import AutoConfig, WhisperForConditionalGeneration, WhisperProcessor
        from transformers.utils import logging

        logging.disable_progress_bar()
        has_gpu = torch.cuda.is_available()
        precision = torch.float16 if has_gpu else torch.bfloat16 if cpu_has_bfloat16() else torch.float32
        try:
            if AutoConfig.from_pretrained(folder).model_type != "whisper":
                raise InputError(f"{name}: `import.speech_model` must be a Whisper model.")
            self._processor = WhisperProcessor.from_pretrained(folder)
            self._model: Any = WhisperForConditionalGeneration.from_pretrained(
                folder, dtype=precision, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: this could not be loaded as Whisper ({describe(error)[:200]}).") from error
        self._model.to("cuda" if has_gpu else "cpu").eval().requires_grad_(False)
        self._config: Any = self._model.generation_config
        # transformers renamed this within the versions that we admit.
        self._cache_name = (
            "cache" if "cache" in inspect.signature(self._model.forward).parameters else "past_key_values"
        )
        marks = getattr(self._config, "lang_to_id", None) or {}
        self._language_tokens: dict[str, int] = {mark.strip("<|>"): token for mark, token in marks.items()}
        self.languages = set(self._language_tokens) or {"en"}

    def encode(self, samples: Samples) -> Any:
        features = self._processor.feature_extractor(samples, sampling_rate=_RATE, return_tensors="pt").input_features
        return self._model.get_encoder()(features.to(self._model.device, self._model.dtype))

    def guess_language(self, heard: Any) -> dict[str, float]:
        """Give each language's probability, or nothing where this is not speech."""
        logits = self._step(heard, [self._config.decoder_start_token_id], None).logits[0, -1].float()
        if logits.softmax(-1)[self._config.no_timestamps_token_id - 1] > _NO_SPEECH:
            return {}
        chances = logits[list(self._language_tokens.values())].softmax(-1).tolist()
        return dict(zip(self._language_tokens, chances, strict=True)) or {"en": 1.0}

    def write(self, heard: Any, language: str, task: str) -> str:
        """Decode greedily. Gives nothing where the model is lost: unsure, repeating itself or naming a noise."""
        config = self._config
        choices = [self._language_tokens[language], config.task_to_id[task]] if self._language_tokens else []
        fed, cache = [config.decoder_start_token_id, *choices, config.no_timestamps_token_id], None
        end = self._processor.tokenizer.eos_token_id
        tokens: list[int] = []
        total = 0.0
        while len(tokens) < _MOST_TOKENS:
            output = self._step(heard, fed, cache)
            logits = output.logits[0, -1, : end + 1].float()
            logits[[token for token in config.suppress_tokens or [] if token < end]] = -np.inf
            token = int(logits.argmax())
            total += float(logits.log_softmax(-1)[token])
            if token == end:
                break
            tokens.append(token)
            fed, cache = [token], getattr(output, self._cache_name)
        text = tidy(self._processor.tokenizer.decode(tokens, clean_up_tokenization_spaces=False))
        repeats = len(text.encode()) > _MOST_COMPRESSION * len(zlib.compress(text.encode()))
        # A translation has many right wordings, so each is less probable.
        is_unsure = task == "transcribe" and total / (len(tokens) + 1) < _LEAST_LOG_PROBABILITY
        return "" if repeats or is_unsure or not any(map(str.isalnum, text)) else text

    def _step(self, heard: Any, tokens: list[int], cache: Any) -> Any:
        import torch

        fed = torch.tensor([tokens], device=self._model.device)
        return self._model(encoder_outputs=heard, decoder_input_ids=fed, use_cache=True, **{self._cache_name: cache})
