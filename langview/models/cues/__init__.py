"""Cheap signs that a view shows the action: what moves in it, and what an image-text encoder sees in it.

Labeling and the selector ask the same two models, so either finds the other's outputs.
"""

import numpy as np
from numpy.typing import NDArray

from langview.config.captioners import CaptionerSettings

DEFAULT_ENCODER = "google/siglip2-base-patch16-224"

MOTION = "<motion>"
"""The query of the motion model."""
CLOSE_UP = "<close-up>"
"""Asks the encoder how much more the view is like work seen close up than like an empty room."""
EMBEDDING = ""
"""Asks the encoder for its vector, which `embedding` reads. Any other query gets its cosine with the view."""
TOKENS = "<tokens>"
"""Asks the encoder for its patch tokens, pooled and packed as the selector's cache holds them."""

UNITS = {"motion": 1.0, "close_up": 0.025, "match": 0.025}
"""How far each cue typically lies from its clip's mean, in real footage and with the default encoder."""


def motion_model() -> CaptionerSettings:
    return CaptionerSettings(
        name="motion", engine="motion", model="motion", prompt="", frames=12, size=96, fit="squash", gpus=0
    )


def encoder_model(model: str = DEFAULT_ENCODER) -> CaptionerSettings:
    """Its engine sets the frames to those that the model was trained on."""
    return CaptionerSettings(
        name="encoder", engine="image_text", model=model, prompt="", frames=1, size=224, fit="squash"
    )


def embedding(stored: bytes) -> NDArray[np.float32]:
    """Give the vector, of length 1, that the encoder answered to `EMBEDDING`."""
    return np.frombuffer(stored, "<f2").astype(np.float32)
