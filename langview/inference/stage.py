"""What a model must say about itself to be run over clips."""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.records import Take
from langview.runtime.hardware import Gpu
from langview.video.sampling import FrameSpec
from langview.workspace import Value


@dataclass(frozen=True)
class Request:
    """Questions about one clip of one view."""

    frames: NDArray[np.uint8]
    """Frames x height x width x RGB, already as the stage's FrameSpec says. Read-only."""
    seconds: float
    """The clip's length, which may be 0."""
    queries: tuple[str, ...]


Answer: TypeAlias = Mapping[str, Value] | Exception
"""A value for each query of a request, or the reason why this request alone failed."""


def is_finite_number(value: object) -> bool:
    """NumPy's scalars count, and so do truth values."""
    return isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)


class Model(Protocol):
    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        """Answer a unit's requests. With `ReplicaResources.concurrency` above 1, several threads call this at once.

        A model may also have `close()`, which is called when its work is done.

        Args:
            requests: Up to 64 clips, whose frames have one shape. They are of one view, or of several short ones.

        Returns:
            An answer to each, in order: an exception for a request that fails by itself.

        Raises:
            InputError: No request can ever succeed. This stops the job.
            ModelLost: This instance is beyond use. Any other exception fails only the requests of this call.
        """
        ...


class ModelLost(Exception):
    """The model's engine died. Its process is replaced, and the work is tried again."""


@dataclass(frozen=True)
class ReplicaResources:
    """What one replica of a model takes from the cluster."""

    gpus: float = 0.0
    cpus: float | None = None
    """None takes a fair share of what there is."""
    memory_bytes: int = 0
    replicas: int | None = None
    """None starts as many as fit. On a cluster that can grow, a model on GPUs begins with fewer."""
    concurrency: int = 1
    """Units that one replica works on at once. An engine that batches by itself wants several."""
    isolated: bool = False
    """Whether even a small job goes to Ray, where the model has a process of its own."""
    in_decoder: bool = False
    """Whether the model has no weights and costs about what decoding does, so that each decoding task runs it."""
    misfit: Callable[[Gpu], str | None] | None = field(default=None, compare=False)
    """Says why the model cannot run on a kind of GPU. It is asked once the cards are known, before any download."""


def one_query_per_clip(take: Take) -> Sequence[Sequence[str]]:
    """Put the empty query, which asks an encoder for its features and a captioner for a caption."""
    return [("",)] * len(take.clips)


@dataclass(frozen=True)
class Stage:
    """A model, and what to ask it. Its callables are sent to workers."""

    name: str
    key: str
    """Names all that shapes an answer, besides the view, the span and the query. `frames` is part of it."""
    frames: FrameSpec
    load: Callable[[], Model]
    """Called where the model is to run, when its first work arrives. Thread counts are already set."""
    resources: ReplicaResources = field(default_factory=ReplicaResources)
    queries: Callable[[Take], Sequence[Sequence[str]]] = one_query_per_clip
    """What to ask about each clip of a take, the same for every view."""
    views: Callable[[Take], NDArray[np.bool_]] | None = None
    """Marks, as clips x views, which views to ask about. With none, all."""
    cost: float | None = None
    """The seconds for which a clip-view occupies one replica, where that has been measured."""
