"""The `image_text` engine: an encoder such as SigLIP or X-CLIP, which puts pictures and texts in one space."""

from collections.abc import Sequence

from langview.config.captioners import CaptionerSettings
from langview.errors import InputError
from langview.inference.stage import Answer, Request
from langview.io import pretrained
from langview.models.captioners.engines import Engine
from langview.models.captioners.transformers import TransformersEngine
from langview.runtime.hardware import Hardware


class ImageTextEngine(Engine):
    """The precision is left to each worker, and is no part of the key: it moves a cosine by about 0.001."""

    Options = TransformersEngine.Options  # type: ignore[assignment]
    has_weights = True
    resources = TransformersEngine.resources  # type: ignore[assignment]

    @classmethod
    def prepare(cls, captioner: CaptionerSettings, hardware: Hardware) -> CaptionerSettings:
        config = pretrained.read_config(captioner.model, captioner.revision)
        if not (isinstance(vision := config.get("vision_config"), dict) and "text_config" in config):
            raise InputError(f"{captioner.model}: this is no encoder of both pictures and text, such as SigLIP.")
        return captioner.model_copy(
            update={"frames": vision.get("num_frames", 1), "size": vision.get("image_size", 224)}
        )

    def __init__(self, captioner: CaptionerSettings) -> None:
        from langview.models.cues.image_text_model import ImageTextModel

        super().__init__(captioner)
        self._model = ImageTextModel(captioner)

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        return self._model.answer(requests)
