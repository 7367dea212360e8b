"""The model of the `image_text` engine, apart from it so that the driver need not import torch."""

import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.inference.stage import Answer, Request
from langview.io import pretrained
from langview.models.captioners.loading import load_errors, load_processor, load_weights, model_folder
from langview.models.cues import CLOSE_UP, EMBEDDING, TOKENS
from langview.models.encoders.encoder import pool
from langview.models.encoders.tokens import pack
from langview.runtime.hardware import cpu_has_bfloat16
from langview.workspace import Value

_NEAR = "a close-up of hands doing something with an object."
_FAR = "an empty room seen from far away."
_NOT_TEXTS = CLOSE_UP, EMBEDDING, TOKENS
_TEXTS_KEPT = 8192
_CPU_BATCH, _GPU_BATCH = 8, 64


class ImageTextModel:
    def __init__(self, captioner: CaptionerSettings) -> None:
        pretrained.import_transformers()
        on_gpu = captioner.gpus != 0 and torch.cuda.is_available()
        self._device, self._batch = ("cuda", _GPU_BATCH) if on_gpu else ("cpu", _CPU_BATCH)
        has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False) if on_gpu else cpu_has_bfloat16()
        precision = captioner.precision.replace("auto", "bfloat16" if has_bfloat16 else "float32")
        with load_errors(captioner):
            folder = model_folder(captioner)
            processor = load_processor(captioner, folder)
            model = load_weights(captioner, folder, "AutoModel", **{"dtype": precision, **captioner.engine_args})
            self._model = model.to(self._device).eval()
        self._takes_video = hasattr(model, "get_video_features")
        if not hasattr(model, "get_text_features"):
            raise InputError(f"{captioner.model}: this is no encoder of both pictures and text, such as SigLIP.")
        self._tokenizer, images = processor.tokenizer, processor.image_processor
        self._mean, self._deviation = (
            255 * torch.tensor(values, device=self._device)[:, None, None]
            for values in (images.image_mean, images.image_std)
        )
        self._texts: dict[str, torch.Tensor] = {}
        self._reading = threading.Lock()  # on a GPU, two threads call `answer`

    @torch.inference_mode()
    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        queries = (query for request in requests for query in request.queries)
        with self._reading:
            texts = self._encode_texts([_NEAR, _FAR, *(query for query in queries if query not in _NOT_TEXTS)])
        return [
            {query: _reply(view, patches, texts, query) for query in request.queries}
            for batch in _batches(requests, self._batch)
            for request, view, patches in zip(batch, *self._encode_views(batch), strict=True)
        ]

    def _encode_texts(self, wanted: list[str]) -> dict[str, torch.Tensor]:
        """Give each text's vector. They are kept, since every view of a take asks about the same ones."""
        if len(self._texts) > _TEXTS_KEPT:
            self._texts.clear()
        new = [text for text in dict.fromkeys(wanted) if text not in self._texts]
        for texts in _batches(new, self._batch):
            # SigLIP was trained on lower case, padded in full and not masked. CLIP's tokenizer lowers it anyway.
            tokens = self._tokenizer(
                [text.lower() for text in texts],
                padding="max_length",
                max_length=self._model.config.text_config.max_position_embeddings,
                truncation=True,
                return_tensors="pt",
            )
            vectors = self._model.get_text_features(input_ids=tokens["input_ids"].to(self._device))
            self._texts.update(zip(texts, _of_length_one(vectors), strict=True))
        return {text: self._texts[text] for text in wanted}

    def _encode_views(self, requests: Sequence[Request]) -> tuple[torch.Tensor, torch.Tensor]:
        """Give each view's vector, and its patches: frames x rows x columns x channels."""
        frames = torch.from_numpy(np.stack([request.frames for request in requests])).to(self._device)
        pixels = ((frames.permute(0, 1, 4, 2, 3) - self._mean) / self._deviation).to(self._model.dtype)
        if self._takes_video:
            output = self._model.get_video_features(pixel_values=pixels)
        else:
            output = self._model.get_image_features(pixel_values=pixels.flatten(0, 1))
        vectors = _of_length_one(output).reshape(len(requests), -1, output.pooler_output.shape[-1]).mean(dim=1)
        side = math.isqrt(output.last_hidden_state.shape[1])  # a class token comes first
        patches = output.last_hidden_state[:, -side * side :]
        return _of_length_one(vectors), patches.reshape(*pixels.shape[:2], side, side, -1)


def _reply(view: torch.Tensor, patches: torch.Tensor, texts: Mapping[str, torch.Tensor], query: str) -> Value:
    if query == TOKENS:
        return pack(pool(patches[None])[0].cpu().numpy())
    if query == EMBEDDING:
        return view.numpy().astype("<f2").tobytes()
    return float(view @ (texts[_NEAR] - texts[_FAR] if query == CLOSE_UP else texts[query]))


def _of_length_one(output: Any) -> torch.Tensor:
    return torch.nn.functional.normalize(getattr(output, "pooler_output", output).float(), dim=-1).cpu()


def _batches(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[first : first + size] for first in range(0, len(items), size)]
