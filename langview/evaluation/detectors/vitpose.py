"""The joints of each person in a box, with ViTPose or ViTPose++."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, VitPoseForPoseEstimation, VitPoseImageProcessor

from langview.errors import InputError
from langview.evaluation.detectors.measures import Array, Boxes

_VISIBLE = 0.3


class VitPose:
    def __init__(self, folder: Path, device: str) -> None:
        family = AutoConfig.from_pretrained(folder).model_type
        if family != "vitpose":
            raise InputError(f"`evaluate.pose` is a {family} model. Name a ViTPose, or `mediapipe`.")
        self._model: Any = VitPoseForPoseEstimation.from_pretrained(folder, use_safetensors=True, dtype=torch.float32)
        self._model.to(device).eval()
        self._processor: Any = VitPoseImageProcessor.from_pretrained(folder)

    def joints(self, frame: NDArray[np.uint8], people: Boxes) -> Array:
        """Give people x joints x 2, with NaN for a joint that is hidden."""
        if not len(people):
            return np.zeros((0, self._model.config.num_labels, 2))
        size = np.array(frame.shape[1::-1])
        starts, ends = people.corners[:, :2] * size, people.corners[:, 2:] * size
        boxes = [np.hstack([starts, ends - starts]).tolist()]
        pixels = self._processor(frame, boxes=boxes, return_tensors="pt")["pixel_values"].to(self._model.device)
        coco = torch.zeros(len(people), dtype=torch.long, device=pixels.device)  # the first of ViTPose++'s experts
        poses = self._processor.post_process_pose_estimation(self._model(pixels, dataset_index=coco), boxes=boxes)[0]
        places = np.stack([pose["keypoints"].numpy() for pose in poses]) / size
        seen = np.stack([pose["scores"].numpy() for pose in poses]) >= _VISIBLE
        return np.where(seen[..., None], places, np.nan)
