"""Finding things by name, with an open-vocabulary detector: OWL-ViT, OWLv2 or Grounding DINO."""

import functools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.ops import box_convert, nms
from transformers import AutoConfig, AutoModelForZeroShotObjectDetection, AutoProcessor

from langview.errors import InputError
from langview.evaluation.detectors.measures import Boxes

Names = tuple[str, ...]
Finder = Callable[[Names], Boxes]
"""Finds, in one frame, whatever has one of the names."""

_MOST_BOXES = 32
_SAME_BOX_IOU = 0.5


class Owl:
    """Encodes each frame once and each list of names once, so a long list costs next to nothing."""

    def __init__(self, model: Any, processor: Any, size: int) -> None:
        self._model = model
        self._processor = processor
        tower = model.config.vision_config
        self._side = min(tower.image_size, math.ceil(size / tower.patch_size) * tower.patch_size)
        self._pads_to_a_square = model.config.model_type == "owlv2"
        self._threshold = 0.2 if self._pads_to_a_square else 0.1
        self._embedded = functools.cache(self._embed)

    def look(self, frame: NDArray[np.uint8]) -> Finder:
        square = {"height": self._side, "width": self._side}
        pixels = self._processor.image_processor(frame, size=square, return_tensors="pt")["pixel_values"]
        grid = self._model.image_embedder(pixels.to(self._model.device), interpolate_pos_encoding=True)[0]
        patches = grid.flatten(1, 2)
        corners = box_convert(self._model.box_predictor(patches, grid, True)[0], "cxcywh", "xyxy").cpu()
        if self._pads_to_a_square:
            height, width = frame.shape[:2]
            corners = corners * max(height, width) / torch.tensor([width, height] * 2)

        def find(names: Names) -> Boxes:
            logits = self._model.class_predictor(patches, self._embedded(names))[0][0]
            return _kept(corners, logits.amax(dim=-1).sigmoid(), self._threshold)

        return find

    def _embed(self, names: Names) -> torch.Tensor:
        prompts = [f"a photo of a {name}" for name in names]
        tokens = self._processor.tokenizer(prompts, padding="max_length", truncation=True, return_tensors="pt")
        towers = getattr(self._model, self._model.config.model_type)
        found = towers.text_model(**tokens.to(self._model.device))
        embedded: torch.Tensor = towers.text_projection(found.pooler_output)[None]
        return embedded


class GroundingDino:
    """Reads the frame and the names together, so each list of names costs a pass, and a long one several."""

    _THRESHOLD = 0.3

    def __init__(self, model: Any, processor: Any, size: int) -> None:
        self._model = model
        self._processor = processor

    def look(self, frame: NDArray[np.uint8]) -> Finder:
        def find(names: Names) -> Boxes:
            given = (self._processor(images=frame, text=text, return_tensors="pt") for text in self._prompts(names))
            found = [self._model(**inputs.to(self._model.device)) for inputs in given]
            corners = box_convert(torch.cat([each.pred_boxes[0] for each in found]), "cxcywh", "xyxy")
            confidence = torch.cat([each.logits[0].amax(dim=-1).sigmoid() for each in found])
            return _kept(corners, confidence, self._THRESHOLD)

        return find

    def _prompts(self, names: Names) -> Iterator[str]:
        """The model would drop without a word whatever lies beyond its longest text."""
        prompt, length = "", 2
        for name in names:
            tokens = len(self._processor.tokenizer.tokenize(name)) + 1
            if prompt and length + tokens > self._model.config.max_text_len:
                yield prompt.strip()
                prompt, length = "", 2
            prompt, length = f"{prompt} {name}.", length + tokens
        yield prompt.strip()


_FAMILIES: dict[str, type[Owl | GroundingDino]] = {"owlvit": Owl, "owlv2": Owl, "grounding-dino": GroundingDino}


def load_box_detector(folder: Path, device: str, size: int) -> Owl | GroundingDino:
    family = AutoConfig.from_pretrained(folder).model_type
    if family not in _FAMILIES:
        raise InputError(f"`evaluate.objects` is a {family} model. Name an OWL-ViT, OWLv2 or Grounding DINO.")
    model = AutoModelForZeroShotObjectDetection.from_pretrained(folder, use_safetensors=True, dtype=torch.float32)
    return _FAMILIES[family](model.to(device).eval(), AutoProcessor.from_pretrained(folder), size)


def _kept(corners: torch.Tensor, confidence: torch.Tensor, threshold: float) -> Boxes:
    corners, confidence = corners.cpu().clamp(0, 1), confidence.cpu()
    if not confidence.isfinite().all():
        raise ValueError("the detector's confidence is not a number")
    sure = (confidence >= threshold) & (corners[:, 2:] > corners[:, :2]).all(dim=1)
    corners, confidence = corners[sure], confidence[sure]
    kept = nms(corners, confidence, _SAME_BOX_IOU)[:_MOST_BOXES]
    return Boxes(corners[kept].double().numpy(), confidence[kept].double().numpy())
