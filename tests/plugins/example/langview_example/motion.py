"""A scorer with a model of its own: the best view is the one in which most moves."""

from typing import Annotated

import numpy as np
from pydantic import Field

from langview.plugins import UNKEYED, CaptionerSettings, Engine, Scorer, Section


class FrameDifference(Engine):
    """The model. One is made in each worker, so weights would be loaded in `__init__`."""

    class Options(Section):
        threshold: int

    def answer(self, requests):
        return [{"moving": self._moving(request.frames)} for request in requests]

    def _moving(self, frames):
        change = np.abs(np.diff(frames.mean(axis=-1), axis=0))
        return float((change > self.options.threshold).mean())


class Motion(Scorer):
    class Options(Section):
        threshold: int = Field(20, ge=0, le=255)
        """A pixel moves where it changes by more than this."""
        enough: float = Field(1.0, gt=0, le=1)
        """Views in which this share of the pixels moves are equally good."""
        replicas: Annotated[int | None, UNKEYED] = None

    @classmethod
    def models(cls, options):
        return [
            CaptionerSettings(
                name="movement",
                engine=FrameDifference,
                model="frame-difference",
                engine_args={"threshold": options.threshold},
                frames=4,
                size=64,
                replicas=options.replicas,
            )
        ]

    def queries(self, take):
        return [("moving",) if clip.narrations else () for clip in take.clips]

    def score_clip(self, clip, answers):
        return min(answers["moving"], self.options.enough)
