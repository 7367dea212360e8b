"""The detectors of boxes, masks and joints from transformers, and the model that measures frames with them."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torchvision.ops import box_convert, nms
from transformers import (
    AutoConfig,
    AutoModelForZeroShotObjectDetection,
    AutoProcessor,
    Sam2Config,
    Sam2ImageProcessor,
    Sam2Model,
    Sam2Processor,
    SamModel,
    SamProcessor,
    VitPoseForPoseEstimation,
    VitPoseImageProcessor,
)

from langview.config.evaluate import MEDIAPIPE
from langview.errors import InputError, describe
from langview.evaluation.detectors import PinnedDetector, measures
from langview.evaluation.detectors.measures import Array, Boxes
from langview.evaluation.detectors.mediapipe import MediaPipe
from langview.inference.stage import Answer, ModelLost, Request
from langview.io import pretrained

Names = tuple[str, ...]
Finder = Callable[[Names], Boxes]
"""Finds, in one frame, whatever has one of the names."""

_MOST_PEOPLE = 3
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

    def encode(self, frame: NDArray[np.uint8]) -> Finder:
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

    def encode(self, frame: NDArray[np.uint8]) -> Finder:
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


_SIDE_STEP = 256


class Segmenter:
    """From boxes to pixels, with Segment Anything or its second version."""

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


_VISIBLE = 0.3


class VitPose:
    """The joints of each person in a box, with ViTPose or ViTPose++."""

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


class Detectors:
    """Loads only the detectors that its queries need."""

    def __init__(
        self, detectors: dict[str, PinnedDetector], vocabulary: tuple[str, ...], size: int, device: str
    ) -> None:
        pretrained.import_transformers()
        self._detectors = detectors
        self._vocabulary = vocabulary
        self._size = size
        self._device = device
        with self._loading("objects") as folder:
            self._objects = load_box_detector(folder, device, size)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return [self._answer(request) for request in requests]

    def close(self) -> None:
        if isinstance(pose := vars(self).get("_pose"), MediaPipe):  # only where it was ever loaded
            pose.close()

    def _answer(self, request: Request) -> Answer:
        """Give each measure's mean over the clip's frames."""
        names = {query: query.partition(" ")[0] for query in request.queries}
        frames = request.frames if request.seconds else request.frames[:1]
        try:
            with torch.inference_mode():
                found = [self._measured(np.array(frame), set(names.values())) for frame in frames]
        except torch.AcceleratorError as error:
            raise ModelLost from error
        except InputError:
            raise
        except Exception as error:
            return error
        return {query: float(np.mean([each[name] for each in found])) for query, name in names.items()}

    def _measured(self, frame: NDArray[np.uint8], wanted: set[str]) -> dict[str, float]:
        find = functools.cache(self._objects.encode(frame))
        people, found = find(("person",)).surest(_MOST_PEOPLE), dict[str, float]()

        def things() -> Boxes:
            return find(self._vocabulary) if self._vocabulary else Boxes.none()

        if wanted & {"body_area", "joint_count", "hand_object"}:
            joints = self._pose.joints(frame, people)
            found |= {"body_area": measures.body_area(joints), "joint_count": measures.joint_count(joints)}
            if "hand_object" in wanted:
                found["hand_object"] = measures.hand_object(measures.with_wrists(find(("hand",)), joints), things())
        if wanted & {"foreground", "border"}:
            mask = self._masks.mask(frame, Boxes.joined([people, find(("hand",)), things()]))
            found["foreground"], found["border"] = measures.foreground(mask)
        return found

    @functools.cached_property
    def _pose(self) -> MediaPipe | VitPose:
        with self._loading("pose") as folder:
            return MediaPipe() if self._detectors["pose"].model == MEDIAPIPE else VitPose(folder, self._device)

    @functools.cached_property
    def _masks(self) -> Segmenter:
        with self._loading("masks") as folder:
            return Segmenter(folder, self._device, self._size)

    @contextlib.contextmanager
    def _loading(self, role: str) -> Iterator[Path]:
        folder = Path(self._detectors[role].fetch())
        try:
            yield folder
        except (OSError, ValueError) as error:
            raise InputError(
                f"`evaluate.{role}`: {self._detectors[role]} cannot be loaded. {describe(error)}"
            ) from error
