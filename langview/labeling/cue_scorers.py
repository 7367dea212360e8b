"""The scorers that need no captioner: the match with the narration, how close up the work is, and motion."""

from collections.abc import Mapping, Sequence
from typing import Any

from langview.config.captioners import CaptionerSettings
from langview.config.label import LabelSettings
from langview.labeling.scorers import Scorer
from langview.models import cues
from langview.records import Clip, Take


class Match(Scorer):
    """The cosine of the view and the narration, by the encoder that `label.encoder` names."""

    unit = cues.UNITS["match"]

    @classmethod
    def _models_for(cls, settings: LabelSettings) -> Sequence[CaptionerSettings]:
        return [cues.encoder_model(settings.encoder or cues.DEFAULT_ENCODER)]


class CloseUp(Match):
    """How much more the view is like work seen close up than like an empty room, by the same encoder."""

    unit = cues.UNITS["close_up"]

    def queries(self, take: Take) -> list[tuple[str, ...]]:
        """The vector costs nothing more, and spares the selector a pass."""
        return [(cues.CLOSE_UP, cues.EMBEDDING) if clip.narrations else () for clip in take.clips]

    def score_clip(self, clip: Clip, answers: Mapping[str, Any]) -> float:
        return float(answers[cues.CLOSE_UP])


class Motion(Scorer):
    """How much moves within the view, less a penalty for a camera that shakes, swings or flickers."""

    unit = cues.UNITS["motion"]

    @classmethod
    def models(cls, options: Any) -> Sequence[CaptionerSettings]:
        return [cues.motion_model()]

    def queries(self, take: Take) -> list[tuple[str, ...]]:
        return [(cues.MOTION,) if clip.narrations else () for clip in take.clips]

    def score_clip(self, clip: Clip, answers: Mapping[str, Any]) -> float:
        return float(answers[cues.MOTION])
