"""The scorers that need no captioner: the match with the narration, how close up the work is, and motion."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from langview.config.captioners import CaptionerSettings
from langview.config.label import LabelSettings
from langview.labeling.scorers import Answers, Scored, Scorer
from langview.models import cues
from langview.records import Take


class Match(Scorer):
    """The cosine of the view and the narration, by the encoder that `label.encoder` names."""

    unit = cues.UNITS["match"]
    _reads_bytes = False

    @classmethod
    def _models_for(cls, settings: LabelSettings) -> Sequence[CaptionerSettings]:
        return [cues.encoder_model(settings.encoder or cues.DEFAULT_ENCODER)]


class CloseUp(Match):
    """How much more the view is like work seen close up than like an empty room, by the same encoder."""

    unit = cues.UNITS["close_up"]

    def queries(self, take: Take) -> list[tuple[str, ...]]:
        """The tokens cost no more time, and spare the selector a pass."""
        return [(cues.CLOSE_UP, cues.TOKENS) if clip.narrations else () for clip in take.clips]

    def score(self, take: Take, answers: Iterable[Answers]) -> Scored:
        return _answers_to(cues.CLOSE_UP, take, answers)


class Motion(Scorer):
    """How much moves within the view, less a penalty for a camera that shakes, swings or flickers."""

    unit = cues.UNITS["motion"]

    @classmethod
    def models(cls, options: Any) -> Sequence[CaptionerSettings]:
        return [cues.motion_model()]

    def queries(self, take: Take) -> list[tuple[str, ...]]:
        return [(cues.MOTION,) if clip.narrations else () for clip in take.clips]

    def score(self, take: Take, answers: Iterable[Answers]) -> Scored:
        return _answers_to(cues.MOTION, take, answers)


def _answers_to(query: str, take: Take, answers: Iterable[Answers]) -> Scored:
    """The selector may have asked about clips with no narration too, and those get no label."""
    values = [[found.get((*clip.span, query)) if clip.narrations else None for clip in take.clips] for found in answers]
    return np.array(values, np.float64), None
