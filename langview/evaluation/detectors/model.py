"""The model of the detectors' stage. It loads only the detectors that its questions need."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
import transformers
from numpy.typing import NDArray

from langview.config.evaluate import MEDIAPIPE
from langview.errors import InputError, describe
from langview.evaluation.detectors import measures
from langview.evaluation.detectors.boxes import load_box_detector
from langview.evaluation.detectors.masks import Segmenter
from langview.evaluation.detectors.measures import Boxes
from langview.evaluation.detectors.mediapipe import MediaPipe
from langview.evaluation.detectors.plan import Pinned
from langview.evaluation.detectors.vitpose import VitPose
from langview.inference.stage import Answer, ModelLost, Request

_MOST_PEOPLE = 3


class Detectors:
    def __init__(self, detectors: dict[str, Pinned], vocabulary: tuple[str, ...], size: int, device: str) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self._detectors = detectors
        self._vocabulary = vocabulary
        self._size = size
        self._device = device
        with self._loading("objects") as folder:
            self._objects = load_box_detector(folder, device, size)

    def answer(self, requests: Sequence[Request]) -> list[Answer]:
        return [self._answer(request) for request in requests]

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
        find = functools.cache(self._objects.look(frame))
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
