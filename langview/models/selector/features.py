"""What a selector reads of the footage: the stages that it needs, and their outputs. Only a model imports torch."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from langview.config.train import Device
from langview.inference.executor import Clips, Executor
from langview.inference.stage import Model, ReplicaResources, Stage
from langview.io import Location
from langview.keys import digest
from langview.models import cues
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.encoders.tokens import Tokens, unpack
from langview.models.selector.ready import ReadyCard
from langview.records import Clip, Problem, Span, Take, View
from langview.runtime.hardware import Hardware
from langview.workspace import Outputs, Value
from langview.workspace.outputs import Question

_REPLICA_BYTES = 2 << 30


@dataclass(frozen=True)
class Features:
    """Of some spans of one take."""

    tokens: list[list[Tokens | None]]
    """Spans x views, with None where a view has no picture."""
    prior: NDArray[np.float64]
    """Spans x views: the ready selector's logits, or 0 for a selector that does without. NaN where `tokens` is None."""

    def only(self, shown: NDArray[np.bool_]) -> Self:
        """Leave out the views that are not marked. `shown` is by view, or by span and view."""
        shown = np.broadcast_to(shown, self.prior.shape)
        tokens = [
            [grid if is_shown else None for grid, is_shown in zip(grids, marks, strict=True)]
            for grids, marks in zip(self.tokens, shown, strict=True)
        ]
        return type(self)(tokens, np.where(shown, self.prior, np.nan))


@dataclass(frozen=True)
class FeatureStages:
    """The ready selector's two stages, an encoder's own, or all three."""

    ready: ReadyCard | None
    cues: tuple[Stage, ...]
    own: Stage | None
    """With none, the tokens are those of the ready selector's encoder."""

    @classmethod
    def of(cls, ready: ReadyCard | None, own: Stage | None, device: Device, hardware: Hardware | None) -> Self:
        """With no hardware, the stages serve for reading and for work in this process."""
        if ready is None:
            return cls(None, (), own)
        return cls(ready, ready.stages(device, hardware), own and dataclasses.replace(own, name="tokens"))

    @property
    def all(self) -> list[Stage]:
        return [*self.cues, self.own] if self.own else list(self.cues)

    @property
    def of_tokens(self) -> Stage:
        return self.own or self.cues[1]

    @property
    def token_query(self) -> str:
        return "" if self.own else cues.TOKENS

    def apart(self, name: str) -> Self:
        """Keep the outputs for other spans than clips apart, or all that reads a take's clips would read them too."""
        return self.each(lambda stage: dataclasses.replace(stage, key=digest(name, stage.key)))

    def each(self, change: Callable[[Stage], Stage]) -> Self:
        return type(self)(self.ready, tuple(map(change, self.cues)), self.own and change(self.own))

    def encode(self, executor: Executor, spans: Sequence[tuple[Take, Sequence[Span]]]) -> list[Problem]:
        """Run the models on spans other than the takes' clips. Give the problems of the models themselves."""
        takes = {take.name: _with_clips(take, some) for take, some in spans}
        result = executor.run(self.all, Clips(takes.__getitem__, dict.fromkeys(takes)))
        return [problem for found in result.problems.values() for problem in found if problem.stage == "model"]

    def read(self, cache: Location, views: Sequence[View], spans: Sequence[Span]) -> Features:
        answers = self._answers(cache, self.all, views)
        prior = self.ready.logits(answers[0], answers[1], spans) if self.ready else np.zeros((len(spans), len(views)))
        tokens = tokens_in(answers[-1], spans, self.token_query)
        seen = np.array([[grid is not None for grid in grids] for grids in tokens], bool).reshape(prior.shape)
        return Features(tokens, prior).only(seen & ~np.isnan(prior))

    def prior(self, cache: Location, views: Sequence[View], spans: Sequence[Span]) -> NDArray[np.float64]:
        """Give the ready selector's logits alone."""
        assert self.ready is not None
        motion, encoder = self._answers(cache, self.cues, views)
        return self.ready.logits(motion, encoder, spans)

    @staticmethod
    def _answers(cache: Location, stages: Sequence[Stage], views: Sequence[View]) -> list[list[dict[Question, Value]]]:
        return [[Outputs(cache / stage.key).read(view) for view in views] for stage in stages]


def encoder_stage(key: str, encoder: PinnedEncoder, load: Callable[[Device], Model], device: Device) -> Stage:
    resources = ReplicaResources(gpus=float(device == "cuda"), memory_bytes=_REPLICA_BYTES)
    return Stage("encoder", key, encoder.frame_spec, functools.partial(load, device), resources)


def token_stage(encoder: PinnedEncoder, device: Device) -> Stage:
    """Give the stage that fills the cache from a frozen pretrained encoder."""
    return encoder_stage(encoder.token_key, encoder, functools.partial(_load, encoder), device)


def tokens_in(
    answers: Sequence[Mapping[Question, Value]], spans: Sequence[Span], query: str
) -> list[list[Tokens | None]]:
    """Give spans x views from each view's answers, with None where a view has no picture."""
    blobs = ([found.get((start, end, query)) for found in answers] for start, end in spans)
    return [[unpack(blob) if isinstance(blob, bytes) else None for blob in clip] for clip in blobs]


def _load(encoder: PinnedEncoder, device: Device) -> Model:
    from langview.models.encoders.encoder import FeatureExtractor, load_encoder

    return FeatureExtractor.pooling(load_encoder(encoder), encoder.precision, device)


def _with_clips(take: Take, spans: Sequence[Span]) -> Take:
    views = tuple(view.model_copy(update={"poses": ()}) for view in take.views)
    return Take(name=take.name, views=views, clips=tuple(Clip(start=start, end=end) for start, end in sorted({*spans})))
