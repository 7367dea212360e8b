"""The two sources of a batch's input: tokens from the cache, and frames decoded for an encoder that learns."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.errors import RunError
from langview.models.encoders.tokens import Tokens
from langview.models.selector.examples import TakeExamples
from langview.models.selector.features import tokens_in
from langview.records import View
from langview.training.batches import step_frames
from langview.training.worker import Stream
from langview.video.decoder import MissingFrame
from langview.video.sampling import FrameSpec
from langview.workspace import Outputs

ClipAt: TypeAlias = tuple[TakeExamples, int]
Inputs: TypeAlias = Sequence[Sequence[NDArray[Any] | None]]
"""Clips x views, with None where a view has no picture."""

_TakeTokens: TypeAlias = list[list[Tokens | None]]

_TAKES_AHEAD = 8


class TokenFeed:
    """Holds the takes of the present batch, the next few, and as many earlier ones as `spare_bytes` allows."""

    def __init__(self, outputs: Outputs, spare_bytes: int, query: str = "") -> None:
        self._outputs, self._query = outputs, query
        self._spare_bytes = spare_bytes
        self._held: OrderedDict[int, tuple[_TakeTokens, int]] = OrderedDict()
        self.held_bytes = 0

    def shape(self, takes: Sequence[TakeExamples]) -> tuple[int, ...]:
        for take in takes:
            for tokens in itertools.chain(*self.read(take)):
                if tokens is not None:
                    return tokens.shape
        raise RunError(
            f"{self._outputs.folder}: no training clip has tokens. Either no view could be read, "
            "or this worker does not share the workspace."
        )

    def inputs(self, steps: Sequence[Sequence[ClipAt]]) -> Iterator[Inputs]:
        ahead = 0
        reading: dict[int, Future[_TakeTokens]] = {}
        with ThreadPoolExecutor(_TAKES_AHEAD) as pool:

            def start(clips: Sequence[ClipAt]) -> None:
                for take, _ in clips:
                    if id(take) not in self._held and id(take) not in reading:
                        reading[id(take)] = pool.submit(self.read, take)

            for at, clips in enumerate(steps):
                start(clips)
                self._hold({id(take) for take, _ in clips}, reading)
                ahead = max(ahead, at + 1)
                while len(reading) < _TAKES_AHEAD and ahead < len(steps):
                    start(steps[ahead])
                    ahead += 1
                yield [self._held[id(take)][0][clip] for take, clip in clips]

    def _hold(self, wanted: set[int], reading: dict[int, Future[_TakeTokens]]) -> None:
        for key in wanted:
            if key not in self._held:
                tokens = reading.pop(key).result()
                self._held[key] = tokens, sum(view.nbytes for view in itertools.chain(*tokens) if view is not None)
                self.held_bytes += self._held[key][1]
            self._held.move_to_end(key)
        allowed = self._spare_bytes + sum(self._held[key][1] for key in wanted)
        while self.held_bytes > allowed:
            self.held_bytes -= self._held.popitem(last=False)[1][1]

    def read(self, take: TakeExamples) -> _TakeTokens:
        return tokens_in([self._outputs.read(view) for view in take.views], take.spans, self._query)


class FrameFeed:
    """Decodes each step's clips, in the views that were recording."""

    def __init__(self, spec: FrameSpec, decoder: str, stream: Stream) -> None:
        self._spec, self._decoder, self._stream = spec, decoder, stream
        self.unreadable: dict[tuple[str, str], str] = {}
        """For a take and a view, why a clip of it could not be read."""

    def inputs(self, steps: Sequence[Sequence[ClipAt]]) -> Iterator[Inputs]:
        clip_views = (
            [(view, take.spans[clip]) for take, clip in clips for view in take.views if self._sees(take, clip, view)]
            for clips in steps
        )
        decoded = step_frames(clip_views, self._spec, self._decoder, self._stream)
        for clips, found in zip(steps, map(iter, decoded), strict=True):
            yield [
                [self._frames(take, view, next(found)) if self._sees(take, clip, view) else None for view in take.views]
                for take, clip in clips
            ]

    def _sees(self, take: TakeExamples, clip: int, view: View) -> bool:
        return self._spec.sees(view, take.spans[clip])

    def _frames(
        self, take: TakeExamples, view: View, frames: NDArray[np.uint8] | MissingFrame
    ) -> NDArray[np.uint8] | None:
        if isinstance(frames, MissingFrame):
            self.unreadable[take.take, view.name] = frames.reason
            return None
        return frames
