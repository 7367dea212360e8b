"""From boxes to pixels, with Segment Anything or its second version."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, Sam2Config, Sam2ImageProcessor, Sam2Model, Sam2Processor, SamModel, SamProcessor

from langview.errors import InputError
from langview.evaluation.detectors.measures import Boxes

_SIDE_STEP = 256


class Segmenter:
    def __init__(self, folder: Path, device: str, frame_size: int) -> None:
        family = AutoConfig.from_pretrained(folder).model_type
        options: dict[str, Any] = {"use_safetensors": True, "dtype": torch.float32}
        self._model: Any
        self._processor: Any
        if family == "sam":
            self._model = SamModel.from_pretrained(folder, **options)
            self._processor = SamProcessor.from_pretrained(folder)
        elif family in ("sam2", "sam2_video"):
            config: Any = Sam2Config.from_pretrained(folder)
            # The work follows the pixels, so a small frame is not blown up to the model's own 1024 px.
            side = min(max(frame_size // _SIDE_STEP, 1) * _SIDE_STEP, config.prompt_encoder_config.image_size)
            config.prompt_encoder_config.image_size = side
            config.vision_config.backbone_feature_sizes = [[side // stride] * 2 for stride in (4, 8, 16)]
            self._model = Sam2Model.from_pretrained(folder, config=config, **options)
            self._processor = Sam2Processor(Sam2ImageProcessor(size={"height": side, "width": side}), target_size=side)
        else:
            raise InputError(f"`evaluate.masks` is a {family} model. Name a SAM or a SAM 2.")
        self._model.to(device).eval()

    def mask(self, frame: NDArray[np.uint8], boxes: Boxes) -> NDArray[np.bool_]:
        """Mark the pixels of all that is in the boxes."""
        height, width = frame.shape[:2]
        if not len(boxes):
            return np.zeros((height, width), bool)
        corners = (boxes.corners * [width, height, width, height]).tolist()
        given = self._processor(images=frame, input_boxes=[corners], return_tensors="pt")
        pixels, prompts = (given[name].float().to(self._model.device) for name in ("pixel_values", "input_boxes"))
        logits = self._model(pixel_values=pixels, input_boxes=prompts, multimask_output=False).pred_masks
        sizes = [given[name] for name in ("original_sizes", "reshaped_input_sizes") if name in given]
        union = logits.amax(dim=1, keepdim=True).cpu()
        return np.asarray(self._processor.post_process_masks(union, *sizes)[0][0, 0].numpy())
