"""The detectors behind the hand-object, body area, joint count and snap angles baselines."""

from dataclasses import dataclass

from langview.config.evaluate import MEDIAPIPE
from langview.io import pretrained
from langview.metrics import resources


@dataclass(frozen=True)
class PinnedDetector:
    model: str
    identity: str
    """A commit on the Hub, a hash of a folder, or MediaPipe's release."""

    def fetch(self) -> str:
        if self.model == MEDIAPIPE:
            return str(resources.find_mediapipe())
        return str(pretrained.fetch(self.model, self.identity))

    def __str__(self) -> str:
        return f"MediaPipe {self.identity}" if self.model == MEDIAPIPE else self.model
