"""The ready selector, which needs no narration and no training: motion, and how much a view is like a close-up."""

from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray

from langview.config.train import Device
from langview.errors import InputError
from langview.inference.stage import Stage
from langview.io import Location, pretrained
from langview.keys import digest
from langview.models import cues
from langview.models.captioners.engines import ENGINES, captioner_stage
from langview.records import Record, Span, Take
from langview.runtime.hardware import Hardware
from langview.scores import centred
from langview.workspace import OutputCache, Value
from langview.workspace.outputs import Question

READY = "ready"
"""Names it wherever a selector can be named."""


class ReadyCard(Record):
    """All that shapes its scores. A selector that starts from it keeps this in its own card."""

    encoder: str
    """The image-text model."""
    identity: str
    """Names that model's weights: a commit on the Hub, or a hash of the files."""
    frames: int
    size: int
    motion_unit: float
    close_up_unit: float

    @classmethod
    def pin(cls, workspace: OutputCache, encoder: str | None) -> Self:
        """Settle it for an image-text model, at the revision that the workspace's labeling uses too."""
        encoder = encoder or cues.DEFAULT_ENCODER
        is_stored = pretrained.is_stored(encoder)
        revision = None if is_stored else workspace.revision_of(encoder)
        model = cues.encoder_model(encoder).model_copy(update={"revision": revision})
        model = ENGINES.get(model.engine).prepare(model, Hardware(()))
        assert model.frames and model.size
        return cls(
            encoder=Location.of(encoder).uri if is_stored else encoder,
            identity=revision or pretrained.identify(encoder),
            frames=model.frames,
            size=model.size,
            motion_unit=cues.UNITS["motion"],
            close_up_unit=cues.UNITS["close_up"],
        )

    @property
    def key(self) -> str:
        return digest(READY, self.model_dump(exclude={"encoder"}), cues.motion_model().recipe(exclude_defaults=True))

    def stages(self, device: Device, hardware: Hardware | None) -> tuple[Stage, Stage]:
        """Give the motion model's and the encoder's. They have labeling's keys, so either finds the other's outputs."""
        is_stored = pretrained.is_stored(self.encoder)
        if is_stored and pretrained.identify(self.encoder) != self.identity:
            raise InputError(f"{self.encoder}: these are not the weights with which the selector was made.")
        pinned = {"revision": None if is_stored else self.identity, "frames": self.frames, "size": self.size}
        encoder = cues.encoder_model(self.encoder).model_copy(update=pinned | ({"gpus": 0} if device == "cpu" else {}))
        return (
            captioner_stage(cues.motion_model(), hardware or Hardware(()), _motion_queries, None),
            captioner_stage(encoder, hardware, _encoder_queries, None),
        )

    def logits(
        self,
        motion: Sequence[Mapping[Question, Value]],
        encoder: Sequence[Mapping[Question, Value]],
        spans: Sequence[Span],
    ) -> NDArray[np.float64]:
        """Give spans x views from each view's answers: the sum of the cues, each in its unit about the span's mean.

        The units are fixed, so a span's scores depend on no other span. A view that the encoder did not see is NaN.
        Motion needs more of the span than the encoder does, and a view that lacks it gets the least of the others.
        """

        def cue(answers: Sequence[Mapping[Question, Value]], query: str) -> NDArray[np.float64]:
            rows = [[found.get((start, end, query), np.nan) for found in answers] for start, end in spans]
            return centred(np.array(rows, np.float64).reshape(len(spans), 1, len(answers)))[:, 0]

        moves = cue(motion, cues.MOTION) / self.motion_unit
        least = np.nan_to_num(np.fmin.reduce(moves, axis=1, keepdims=True))
        return np.where(np.isnan(moves), least, moves) + cue(encoder, cues.CLOSE_UP) / self.close_up_unit


def _motion_queries(take: Take) -> list[tuple[str, ...]]:
    return [(cues.MOTION,)] * len(take.clips)


def _encoder_queries(take: Take) -> list[tuple[str, ...]]:
    """The tokens come at no cost, and spare a selector that is trained or applied later its own pass."""
    return [(cues.CLOSE_UP, cues.TOKENS)] * len(take.clips)
