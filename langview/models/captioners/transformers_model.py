"""Captions and likelihoods from a model that transformers loads, and the inputs that fine-tuning shares with them."""

import copy
import hashlib
import itertools
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import safetensors.torch
import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import AttentionMaskInterface, sdpa_mask
from transformers.modeling_outputs import BaseModelOutputWithPooling

from langview.config.captioners import CaptionerSettings
from langview.errors import RunError, describe
from langview.inference.stage import Answer, ModelLost, Request
from langview.io import Location
from langview.io.pretrained import cache_folder, import_transformers
from langview.models.captioners.chat import CAPTION, answer_ids, processor_kwargs, render_prompt, video_metadata
from langview.models.captioners.loading import (
    TransformersOptions,
    load_errors,
    load_processor,
    load_weights,
    merge_adapter,
    model_folder,
)
from langview.models.captioners.transformers_packing import PackedRows, can_pack
from langview.runtime.hardware import cpu_flags
from langview.workspace import Value

_Values = dict[str, Value]
_CAPTIONS_AT_ONCE = 8
_NARRATIONS_AT_ONCE = 16
_MOST_PACKED_TOKENS = 1024  # of one clip-view's narrations, whose logits are all held at once
# A GPU idles on one clip-view, while a CPU gains nothing by scoring more at once.
_FRAMES_AT_ONCE_ON_A_GPU = 64


def load_model(captioner: CaptionerSettings, device: torch.device, cache_bytes: int = 0) -> tuple[Any, "Prompter"]:
    """Load a resolved captioner. With `cache_bytes`, frames that come again skip its vision tower."""
    import_transformers()
    with load_errors(captioner):
        folder = model_folder(captioner)
        prompter = Prompter(captioner, folder)
        model = load_weights(captioner, folder, **_options(captioner).model_extra or {})
        if captioner.adapter:
            model = merge_adapter(model, captioner.adapter)
        if device.type == "cpu":
            speed_up_vision_tower(model)
        cache_vision_tower(model, cache_bytes)
        return model.to(device).eval(), prompter


def _options(captioner: CaptionerSettings) -> TransformersOptions:
    return TransformersOptions.model_validate(captioner.engine_args)


class TransformersCaptioner:
    """Where two threads call `answer`, one prepares its next batch while the other has the model."""

    def __init__(self, captioner: CaptionerSettings, cache_bytes: int = 0) -> None:
        self._settings = captioner
        self._device = torch.device("cuda" if captioner.gpus != 0 and torch.cuda.is_available() else "cpu")
        model, self._prompter = load_model(captioner, self._device, cache_bytes)
        self._model = model
        options = _options(captioner)
        self._packs = options.packed and can_pack(model)
        if options.compile:
            _compile_layers(model)
        self._preparing, self._running = threading.Lock(), threading.Lock()
        on_a_gpu = _FRAMES_AT_ONCE_ON_A_GPU // (captioner.frames or 1) if self._device.type == "cuda" else 0
        self._scored_at_once, self._captioned_at_once = max(1, on_a_gpu), max(_CAPTIONS_AT_ONCE, on_a_gpu)
        text_config = model.config.get_text_config()
        self._max_tokens: int = getattr(text_config, "max_position_embeddings", 1 << 30)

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

    def _captions(self, requests: Sequence[Request]) -> list[_Values]:
        with self._preparing:
            inputs = self._prompter.inputs(requests)
        length, most = inputs["input_ids"].shape[1], self._settings.max_caption_tokens
        self._check_length(length + most)
        with self._running:
            inputs = inputs.to(self._device, self._model.dtype)
            tokens = self._model.generate(**inputs, do_sample=False, max_new_tokens=most).cpu()
        with self._preparing:
            texts = self._prompter.tokenizer.batch_decode(tokens[:, length:], skip_special_tokens=True)
        return [{CAPTION: text.strip()} for text in texts]

    def _likelihoods(self, requests: Sequence[Request]) -> list[_Values]:
        texts = [[query for query in request.queries if query != CAPTION] for request in requests]
        with self._preparing:
            ids = {text: self._prompter.answer_ids(text) for text in set(itertools.chain(*texts))}
            answers = [[ids[text] for text in own] for own in texts]
            packs = self._packs and all(sum(map(len, own)) <= _MOST_PACKED_TOKENS for own in answers)
            inputs = self._prompter.inputs(requests, as_bytes=packs)
        self._check_length(inputs["input_ids"].shape[1] + max(map(len, ids.values())))
        totals = self._packed(inputs, answers) if packs else self._from_a_cache(inputs, answers)
        return [dict(zip(own, row, strict=False)) for own, row in zip(texts, totals, strict=True)]

    def _packed(self, inputs: Any, answers: list[list[list[int]]]) -> list[list[float]]:
        frames = {name: inputs.pop(name) for name in _PIXELS if name in inputs}
        rows = PackedRows.of(self._model, inputs, answers)
        with self._running:
            pixels = {
                name: self._prompter.normalised(value.to(self._device)).to(self._model.dtype)
                for name, value in frames.items()
            }
            return rows.likelihoods(self._model, pixels)

    def _from_a_cache(self, inputs: Any, answers: list[list[list[int]]]) -> list[list[float]]:
        """Read the frames and the words that all narrations begin with once, then each rest from a copy of that."""
        if not inputs["attention_mask"].all():
            raise RunError("the prompts differ in length")  # padding would shift the positions
        common = _common_start([tokens[:-1] for tokens in itertools.chain(*answers)])
        most = max(map(len, answers))
        rests = [[tokens[len(common) :] for tokens in own + own[-1:] * (most - len(own))] for own in answers]
        with self._running:
            inputs = inputs.to(self._device, self._model.dtype)
            start = inputs["input_ids"].new_tensor([common] * len(answers))
            seen = self._model(**continued(inputs, start), use_cache=True, logits_to_keep=len(common) + 1)
            logprobs = seen.logits.float().log_softmax(-1)
            so_far = logprobs[:, -1] + logprobs[:, :-1].gather(2, start[..., None]).sum(1)
            totals = [
                self._continuations(seen.past_key_values, so_far, [own[at : at + _NARRATIONS_AT_ONCE] for own in rests])
                for at in range(0, most, _NARRATIONS_AT_ONCE)
            ]
            return torch.cat(totals, 1).tolist()

    def _continuations(self, prefix: Any, so_far: torch.Tensor, answers: list[list[list[int]]]) -> torch.Tensor:
        """Sum the log-probabilities of each clip's answers. `so_far` holds those of any first token."""
        tokens, targets = padded(list(itertools.chain(*answers)), self._device)
        totals = so_far.gather(1, tokens[:, 0].view(len(answers), -1))
        if tokens.shape[1] == 1:
            return totals
        cache = copy.deepcopy(prefix)
        cache.batch_repeat_interleave(len(answers[0]))
        logits = self._model(input_ids=tokens[:, :-1], use_cache=True, past_key_values=cache).logits
        losses = [
            torch.nn.functional.cross_entropy(own.flatten(0, 1).float(), wanted.flatten(), reduction="none")
            for own, wanted in zip(logits.chunk(len(answers)), targets[:, 1:].chunk(len(answers)), strict=True)
        ]
        return totals - torch.stack(losses).view(*totals.shape, -1).sum(2)

    def _check_length(self, tokens: int) -> None:
        if tokens > self._max_tokens:
            raise RunError(f"the prompt is too long: {tokens} tokens, where the model takes {self._max_tokens}")


def _compile_layers(model: Any) -> None:
    """The layers of a stack share one compiled graph, and the Python round them would break a whole model's."""
    for layer in model.modules():
        if type(layer).__name__ in model._no_split_modules:
            layer.compile(dynamic=True)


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


_IGNORED = -100
_PIXELS = ("pixel_values", "pixel_values_videos")


class Prompter:
    def __init__(self, captioner: CaptionerSettings, folder: Path) -> None:
        self._as_video = bool(captioner.video)
        self._processor = load_processor(captioner, folder)
        self._kwargs = processor_kwargs(self._processor, self._as_video)
        self.tokenizer = self._processor.tokenizer
        self._prompt = render_prompt(self._processor, captioner, self._as_video)

    def inputs(self, requests: Sequence[Request], as_bytes: bool = False) -> Any:
        """Give a prompt for each request's frames. They are padded on the left, so all end together.

        `as_bytes` leaves the pixels, resized and laid out, as uint8 for `normalised`: a quarter as much to move.
        """
        start = self.tokenizer.bos_token
        inputs = self._processor(
            text=[self._prompt] * len(requests),
            **self._frames(requests),
            **self._kwargs,
            **({"do_rescale": False, "do_normalize": False} if as_bytes else {}),
            add_special_tokens=not (start and self._prompt.startswith(start)),
            padding=True,
            padding_side="left",
            return_tensors="pt",
        )
        if as_bytes:  # a processor that pads gives whole numbers as floats
            inputs.update({name: inputs[name].to(torch.uint8) for name in _PIXELS if name in inputs})
        return inputs

    def normalised(self, pixels: torch.Tensor) -> torch.Tensor:
        """Finish the processor's work, on the device where the pixels are."""
        own = self._processor.video_processor if self._as_video else self._processor.image_processor
        colours = [self._kwargs.get(name, getattr(own, name)) for name in ("image_mean", "image_std")]
        scale = 1 / own.rescale_factor if own.do_rescale else 1
        mean, deviation = scale * torch.tensor(colours if own.do_normalize else [[0.0], [1.0]], device=pixels.device)
        # A row of patches is RGB x the rest. Otherwise the last three axes are RGB x height x width.
        planes = torch.unflatten(pixels, 1, (3, -1)) if pixels.ndim == 2 else pixels.flatten(-2)
        return planes.float().sub_(mean.view(-1, 1)).div_(deviation.view(-1, 1)).view(pixels.shape)

    def answer_ids(self, text: str) -> list[int]:
        return answer_ids(self.tokenizer, self._prompt, text)

    def _frames(self, requests: Sequence[Request]) -> dict[str, Any]:
        # Ray's arrays are read-only, and torch wants its own.
        clips = [request.frames.copy() for request in requests]
        if not self._as_video:
            return {"images": [list(clip) for clip in clips]}
        metadata = [video_metadata(len(request.frames), request.seconds) for request in requests]
        return {"videos": clips, "video_metadata": metadata, "do_sample_frames": False}


def continued(prompts: Mapping[str, torch.Tensor], tokens: torch.Tensor) -> dict[str, torch.Tensor]:
    """Give the inputs for prompts that go on with these tokens of text."""
    appended = {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}
    appended |= {name: torch.zeros_like(tokens) for name in prompts if name.endswith("token_type_ids")}
    return {**prompts} | {name: torch.cat([prompts[name], more], 1) for name, more in appended.items()}


def padded(answers: Sequence[Sequence[int]], device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Give the answers as tokens for the model, and as targets whose padding `cross_entropy` ignores."""
    longest = max(map(len, answers))
    # Attention is causal, so whatever pads the right changes nothing to its left.
    tokens = [[*ids, *[ids[-1]] * (longest - len(ids))] for ids in answers]
    targets = [[*ids, *[_IGNORED] * (longest - len(ids))] for ids in answers]
    return torch.tensor(tokens, device=device), torch.tensor(targets, device=device)


# These take each frame by itself, and hand only their last layer to the connector.
_FRAME_BY_FRAME = {"smolvlm_vision", "idefics3_vision"}
_SPARE_DISK_BYTES = 1 << 30


def cache_vision_tower(model: Any, max_bytes: int) -> None:
    """Make a model encode each distinct frame once, until the cache is full. Other kinds of tower are left alone.

    On a CPU the tower is most of what a frame costs. A tower is known by its weights, so the captioners tuned from
    one model share its cache.
    """
    tower = getattr(model.base_model, "vision_model", None)
    if max_bytes and tower is not None and tower.config.model_type in _FRAME_BY_FRAME:
        tower.forward = _CachedTower(tower.forward, cache_folder() / "towers" / _hash(tower.parameters()), max_bytes)


class _CachedTower:
    def __init__(self, encode: Any, folder: Path, max_bytes: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._encode = encode
        self._folder = folder
        used = sum(file.stat().st_size for file in folder.glob("*.safetensors"))
        self._room = min(max_bytes - used, shutil.disk_usage(folder).free - _SPARE_DISK_BYTES)

    @torch.no_grad()
    def __call__(self, pixel_values: torch.Tensor, patch_attention_mask: torch.Tensor, **_: Any) -> Any:
        frames = zip(pixel_values, patch_attention_mask, strict=True)
        hidden: Any = torch.stack([self._frame(pixels, mask) for pixels, mask in frames])
        return BaseModelOutputWithPooling(last_hidden_state=hidden)

    def _frame(self, pixels: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        file = self._folder / f"{_hash([pixels, mask])}.safetensors"
        try:
            return safetensors.torch.load(file.read_bytes())["hidden"].to(pixels.device)
        except (FileNotFoundError, safetensors.SafetensorError):
            pass
        with torch.autocast(pixels.device.type, enabled=False):  # training and scoring must store the same
            hidden: torch.Tensor = self._encode(pixel_values=pixels[None], patch_attention_mask=mask[None])[0][0]
        if self._room >= hidden.nbytes:
            self._room -= hidden.nbytes
            Location.of(file).write_bytes(safetensors.torch.save({"hidden": hidden.contiguous()}))
        return hidden


def _hash(tensors: Iterable[torch.Tensor]) -> str:
    name = hashlib.sha256()
    for tensor in tensors:
        name.update(repr((tensor.shape, tensor.dtype)).encode())
        name.update(tensor.detach().cpu().contiguous().view(torch.uint8).numpy().data)
    return name.hexdigest()[:32]


_BY_HEAD = "langview_by_head"


def speed_up_vision_tower(model: Any) -> None:
    """Switch a vision tower in bfloat16 on a CPU to attention by one head at a time, where that is faster.

    Without AMX, torch's fused kernel leaves the processor's bfloat16 units unused. Plain matrix
    products use them, and one head's weights fit in the cache.
    """
    flags = cpu_flags()
    vision = getattr(model.config, "vision_config", None)
    uses_sdpa = getattr(vision, "_attn_implementation", None) == "sdpa"
    if uses_sdpa and model.dtype == torch.bfloat16 and "avx512_bf16" in flags and "amx_bf16" not in flags:
        AttentionInterface.register(_BY_HEAD, attend_by_head)
        AttentionMaskInterface.register(_BY_HEAD, sdpa_mask)
        model.set_attn_implementation({"vision_config": _BY_HEAD})


def attend_by_head(
    module: Any, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, attention_mask: Any, **options: Any
) -> tuple[torch.Tensor, None]:
    """Take batch x heads x tokens x width, and give batch x tokens x heads x width."""
    causal = options.get("is_causal") or getattr(module, "is_causal", True)
    if attention_mask is not None or causal or query.shape != key.shape or torch.is_grad_enabled():
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    batch, heads, tokens, width = query.shape
    query = query * (options.get("scaling") or width**-0.5)
    attended = value.new_empty(batch, tokens, heads, value.shape[-1])
    for item in range(batch):
        for head in range(heads):
            attended[item, :, head] = (query[item, head] @ key[item, head].T).softmax(-1) @ value[item, head]
    return attended, None
