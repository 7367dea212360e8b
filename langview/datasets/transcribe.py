"""Narrations from speech: which tracks to listen to, where their utterances are, and what Whisper hears in each."""

import contextlib
import functools
import zlib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from langview.config.footage import ImportSettings
from langview.datasets.manifest import AnalysisCache, content_of
from langview.datasets.plan import Narration, TakePlan
from langview.datasets.readers.values import tidy
from langview.errors import InputError, describe
from langview.io import Location, pretrained
from langview.records import Footage, Span, Track, View
from langview.runtime.hardware import cpu_has_bfloat16
from langview.runtime.progress import progress
from langview.video.audio import read_sound
from langview.video.audio.mixing import Samples, mix_of
from langview.video.footage import Unreadable

_RATE = 16_000
_MARGIN_SECONDS = 0.2
_UTTERANCES_FOR_THE_LANGUAGE = 5
_MOST_TOKENS = 160
# Whisper's own marks of a failed attempt (Radford et al., 2022, section 4.5).
_NO_SPEECH = 0.6
_LEAST_LOG_PROBABILITY = -1.0
_MOST_COMPRESSION = 2.4
_LEAST_UNHEARD_SECONDS = 2.0

_STEPS = 50
"""Levels per second."""
_LEVELS_RATE = 8000
_QUIETEST_DB = -65.0
_ABOVE_BACKGROUND_DB = 7.0
_BELOW_LOUDEST_DB = 35.0
_SURROUNDINGS_SECONDS = 10
_PAUSE_SECONDS = 0.55
_SHORTEST_SECONDS = 0.2
_LONGEST_SECONDS = 12.0


def transcribe_take(
    plan: TakePlan, views: list[View], recordings: list[Track], cache: AnalysisCache, settings: ImportSettings
) -> list[Narration]:
    """Listen to every recording, and to cameras until one has speech, or where those with speech were stopped."""
    heard = [view for view in views if view.has_audio and view.placed]
    heard.sort(key=lambda view: (not view.ego, -round(sum(max(end, 0) - max(start, 0) for start, end in view.spans))))
    sources, duration = [*recordings, *heard], max(view.span[1] for view in views)
    narrations: list[Narration] = []
    unheard: list[Span] = [(0.0, duration)]
    for track in sources:
        is_camera = isinstance(track, View)
        if is_camera and narrations and _shared(track.spans, unheard) < _LEAST_UNHEARD_SECONDS:
            continue
        said = _said(track, duration, cache, settings)
        known = [(one.start, one.end or one.start) for one in narrations]
        for one in said:
            span = one.start, min(one.end or one.start, duration)
            half = (span[1] - span[0]) / 2
            if _shared([span], known) <= half and (not is_camera or _shared([span], unheard) >= half):
                narrations.append(one)
        if said:
            if is_camera and not known:
                unheard = _without(unheard, [(0.0, track.span[0]), (track.span[1], duration)])
            unheard = _without(unheard, track.spans)
    if not narrations:
        plan.note("no speech was found to transcribe." if sources else "there is no sound to transcribe.")
    return sorted(narrations, key=lambda one: one.start) or plan.narrations


def _said(track: Track, duration: float, cache: AnalysisCache, settings: ImportSettings) -> list[Narration]:
    """A track's words are remembered by its own clock, whatever its offset."""
    inputs = ["speech", content_of(track), settings.speech_model, settings.language]
    if not all(
        cache.get_or_compute(["plain", file.fingerprint], functools.partial(_is_plain, file)) for file in track.files
    ):
        inputs.append("every microphone")
    own_clock = Track(files=track.files)
    said = cache.get_or_compute(
        inputs, functools.partial(transcribe, own_clock, settings.speech_model, settings.language)
    )
    narrations = []
    for *span, text, spoken in said:
        start, end = map(track.take_time, span)
        if end > 0 and start < duration:
            narrations.append(Narration(round(max(start, 0.0), 3), round(end, 3), text, spoken))
    return narrations


def _is_plain(file: Footage) -> bool:
    with contextlib.suppress(Unreadable):
        return all(mix_of(file, duration, part).is_plain for _, duration, part in file.stretches)
    return True


def _shared(some: Sequence[Span], others: Sequence[Span]) -> float:
    return sum(max(0.0, min(one[1], other[1]) - max(one[0], other[0])) for one in some for other in others)


def _without(spans: list[Span], holes: Sequence[Span]) -> list[Span]:
    for first, last in (hole for hole in holes if hole[0] < hole[1]):
        cut = (part for start, end in spans for part in ((start, min(end, first)), (max(start, last), end)))
        spans = [(start, end) for start, end in cut if start < end]
    return spans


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

        transformers = pretrained.import_transformers()
        has_gpu = torch.cuda.is_available()
        precision = torch.float16 if has_gpu else torch.bfloat16 if cpu_has_bfloat16() else torch.float32
        try:
            if transformers.AutoConfig.from_pretrained(folder).model_type != "whisper":
                raise InputError(f"{name}: `import.speech_model` must be a Whisper model.")
            self._processor = transformers.WhisperProcessor.from_pretrained(folder)
            self._model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(
                folder, dtype=precision, use_safetensors=True
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{name}: this could not be loaded as Whisper ({describe(error)[:200]}).") from error
        self._model.to("cuda" if has_gpu else "cpu").eval().requires_grad_(False)
        self._config: Any = self._model.generation_config
        # Words and their end are all that may be written, and the end may come first, as it does after a noise.
        end = self._processor.tokenizer.eos_token_id
        banned = (token for token in self._config.suppress_tokens or () if token < end)
        self._config.suppress_tokens = [*banned, *range(end + 1, self._model.config.vocab_size)]
        self._config.begin_suppress_tokens = None
        self._start = torch.tensor([[self._config.decoder_start_token_id]], device=self._model.device)
        marks = getattr(self._config, "lang_to_id", None) or {}
        self._language_tokens: dict[str, int] = {mark.strip("<|>"): token for mark, token in marks.items()}
        self.languages = set(self._language_tokens) or {"en"}

    def encode(self, samples: Samples) -> Any:
        features = self._processor.feature_extractor(samples, sampling_rate=_RATE, return_tensors="pt").input_features
        return self._model.get_encoder()(features.to(self._model.device, self._model.dtype))

    def guess_language(self, heard: Any) -> dict[str, float]:
        """Give each language's probability, or nothing where this is not speech."""
        # `detect_language` gives only the winner, and nothing to vote with or to tell a noise by.
        logits = self._model(encoder_outputs=heard, decoder_input_ids=self._start).logits[0, -1].float()
        if logits.softmax(-1)[self._config.no_timestamps_token_id - 1] > _NO_SPEECH:
            return {}
        chances = logits[list(self._language_tokens.values())].softmax(-1).tolist()
        return dict(zip(self._language_tokens, chances, strict=True)) or {"en": 1.0}

    def write(self, heard: Any, language: str, task: str) -> str:
        """Decode greedily. Gives nothing where the model is lost: unsure, repeating itself or naming a noise."""
        output = self._model.generate(
            encoder_outputs=heard,
            **({"language": f"<|{language}|>", "task": task} if self._language_tokens else {}),
            max_new_tokens=_MOST_TOKENS,
            num_beams=1,
            return_timestamps=False,
            return_dict_in_generate=True,
            output_scores=True,
        )
        scores = self._model.compute_transition_scores(output.sequences, output.scores, normalize_logits=True)
        tokens = output.sequences[0, -len(output.scores) :]
        text = tidy(self._processor.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))
        repeats = len(text.encode()) > _MOST_COMPRESSION * len(zlib.compress(text.encode()))
        # A translation has many right wordings, so each is less probable.
        is_unsure = task == "transcribe" and float(scores.mean()) < _LEAST_LOG_PROBABILITY
        return "" if repeats or is_unsure or not any(map(str.isalnum, text)) else text


def find_utterances(track: Track) -> list[Span]:
    """Give the spans that stand out from the background, parted at pauses. Not all of them need be speech."""
    levels = _levels(track)
    if not len(levels):
        return []
    width = _SURROUNDINGS_SECONDS * _STEPS
    background, loudest = ndimage.percentile_filter(levels, 10, width), ndimage.maximum_filter1d(levels, width)
    threshold = np.maximum(background + _ABOVE_BACKGROUND_DB, loudest - _BELOW_LOUDEST_DB).clip(min=_QUIETEST_DB)
    loud = np.flatnonzero(levels > threshold)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > _PAUSE_SECONDS * _STEPS) + 1)
    smooth = ndimage.uniform_filter1d(levels, _STEPS // 4)
    spans = [
        span for run in runs if len(run) >= _SHORTEST_SECONDS * _STEPS for span in _parted(run[0], run[-1] + 1, smooth)
    ]
    return [(start / _STEPS, end / _STEPS) for start, end in spans]


def _levels(track: Track) -> NDArray[np.float64]:
    """Give the level in decibels of the pitches of speech, without the hum and rumble below them."""
    size = _LEVELS_RATE // _STEPS
    window = np.hanning(size)
    powers = [np.zeros(0)]
    for block in read_sound(track, (0.0, track.duration), _LEVELS_RATE):
        frames = block[0, : block.shape[1] // size * size].reshape(-1, size)
        powers.append((np.abs(fft.rfft(frames * window)[:, 4:70]) ** 2).sum(axis=1) * 2 / (size * (window**2).sum()))
    return np.asarray(
        10 * np.log10(np.asarray(ndimage.uniform_filter1d(np.concatenate(powers), 3), np.float64).clip(min=1e-10))
    )


def _parted(start: int, end: int, levels: NDArray[np.float64]) -> list[tuple[int, int]]:
    """Cut a long run at its quietest moments."""
    longest = round(_LONGEST_SECONDS * _STEPS)
    parts = []
    while end - start > longest:
        earliest = start + longest // 4
        cut = earliest + int(levels[earliest : min(start + longest, end - longest // 4)].argmin())
        parts.append((int(start), int(cut)))
        start = cut
    return [*parts, (int(start), int(end))]
