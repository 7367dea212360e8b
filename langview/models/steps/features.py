"""The features of a video: read from a `.npy` file, or a take's encoded windows pooled over its views."""

import dataclasses
import functools
import io
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview import runtime
from langview.config import Settings
from langview.config.train import Device
from langview.datasets import limits
from langview.datasets.readers.values import parse_name
from langview.errors import InputError
from langview.inference.executor import Executor, ViewSpans
from langview.inference.stage import Answer, Model, Request
from langview.io import Location
from langview.metrics.segments import Floats
from langview.models.encoders.pinned import PinnedEncoder, pin_encoder
from langview.models.selector.card import CARD, Card, read_card
from langview.models.selector.features import FeatureStages, token_stage
from langview.models.steps import pooling
from langview.models.steps.formats import spelt_as_in
from langview.models.steps.pooling import Features
from langview.records import Problem, Record, Span, Take
from langview.workspace import OutputCache, Run, Workspace

if TYPE_CHECKING:
    from langview.models.selector.inference import Selector

STAGE = "steps"

_BLOCK = 4
_NOISE_LEVELS = 8
"""Of 255: how far compression moves the mean of a block in a picture that stands still."""

ViewScores: TypeAlias = tuple[Sequence[Span], Floats]
"""Spans, and spans x a take's views. Higher is better, and NaN is none."""


class FeatureSpec(Record):
    """All that shapes a take's features, besides the take."""

    encoder: PinnedEncoder
    selector: str | None
    """The key of the selector that weighs the views. It brings the encoder."""
    window_seconds: float
    max_windows: int

    @classmethod
    def of(cls, selector: Card | None, workspace: OutputCache, settings: Settings) -> Self:
        return cls(
            encoder=selector.encoder if selector else pin_encoder(workspace, settings.train.encoder),
            selector=selector.key if selector else None,
            window_seconds=settings.steps.window_seconds,
            max_windows=settings.steps.max_windows,
        )

    def windows(self, take: Take) -> Floats:
        count = min(self.max_windows, max(1, math.ceil(take.duration / self.window_seconds - 1e-6)))
        edges = (pooling.evenly(count) * take.duration).round(6)
        return np.column_stack([edges[:-1], edges[1:]])


@dataclass(frozen=True, eq=False)
class TakeFeatures:
    pooled: Features
    """Windows x cells x channels."""
    weights: Floats
    """Windows x views: each view's share, or where nothing weighs the views, how much it changes."""


def of_steps(problems: Iterable[Problem]) -> list[Problem]:
    return [problem.model_copy(update={"stage": STAGE}) for problem in problems]


def selector_folder(workspace: Workspace, run: Run) -> Location:
    """A run with no selector of its own uses that of `main`."""
    return run.selector if (run.selector / CARD).exists() else workspace.run("main").selector


class TakeEncoder:
    """Makes the features of takes."""

    def __init__(self, spec: FeatureSpec, selector: Location, executor: Executor, device: Device) -> None:
        self.spec, self._folder, self._executor, self._device = spec, selector, executor, device
        self._card = read_card(selector) if spec.selector else None
        if spec.selector and (self._card is None or self._card.key != spec.selector):
            raise InputError(f"{selector}: the selector that the step model needs is not here. Copy the folder again.")

    def encode(self, takes: Iterable[Take]) -> list[Problem]:
        """Run the models on the windows that they have not seen yet."""
        views = [view for take in takes for view in self._windows(take)]
        found = (problem for stage in self._stages.all for problem in self._executor.run_spans(stage, views))
        return of_steps(dict.fromkeys(found))

    def features(self, take: Take, scores: ViewScores | None = None) -> TakeFeatures | None:
        """Pool a take that is encoded. None where no view had any picture."""
        read = self._stages.read(self._executor.cache, take.views, self.spec.windows(take).tolist())
        by_view = list(zip(*read.tokens, strict=True))
        shape = next((grid.shape for tokens in by_view for grid in tokens if grid is not None), None)
        if shape is None:
            return None
        present = np.array([[grid is not None for grid in tokens] for tokens in by_view]).T
        weights = np.zeros(present.shape)
        if self._card is not None:
            from langview.models.selector.inference import too_many_views

            if refusal := too_many_views(self._card, take):
                raise InputError(f"{take.name}: {refusal}")
            weights = self._selector.from_features(read)
        elif scores is not None:
            weights = pooling.weights_from_scores(*scores, self.spec.windows(take))
        shares, change = pooling.shares_of(weights, present), np.zeros(present.shape)
        pooled = pooling.subtract_median([None] * len(present), shape)
        for view, tokens in enumerate(by_view):
            moved = pooling.subtract_median(tokens, shape)
            pooled += shares[:, view, None, None] * moved
            change[:, view] = np.square(moved).mean((1, 2))
        return TakeFeatures(pooled, shares if weights.any() else pooling.shares_of(change, present))

    def _windows(self, take: Take) -> list[ViewSpans]:
        windows = self.spec.windows(take)
        return [ViewSpans(take.name, view, windows.tolist()) for view in take.views]

    @functools.cached_property
    def _stages(self) -> FeatureStages:
        if self._card is None:
            stages = FeatureStages.of(None, token_stage(self.spec.encoder, self._device), self._device, None)
        else:
            from langview.models.selector.inference import selection_stages

            hardware = None if self._executor.in_process else runtime.current_hardware(self._device == "cuda")
            stages = selection_stages(self._folder, self._card, self._device, hardware)
        return stages.apart("windows").each(
            lambda stage: dataclasses.replace(stage, load=functools.partial(SkipDuplicates, stage.load))
        )

    @functools.cached_property
    def _selector(self) -> "Selector":
        from langview.models.selector.inference import Selector

        assert self._card is not None
        return Selector(self._folder, self._card)


class SkipDuplicates:
    """Spares the encoder the windows in which a fixed camera shows nothing new.

    It asks about the first of each group of requests whose frames look the same in every small block.
    """

    def __init__(self, load: Callable[[], Model]) -> None:
        self._model = load()

    def answer(self, requests: Sequence[Request]) -> Sequence[Answer]:
        firsts = first_alike([request.frames for request in requests])
        distinct = sorted(set(firsts))
        answers = dict(zip(distinct, self._model.answer([requests[at] for at in distinct]), strict=True))
        return [answers[first] for first in firsts]


def first_alike(clips: Sequence[NDArray[np.uint8]]) -> list[int]:
    """Give each clip the first that looks like it. Only such firsts are compared with, so no slow drift is missed."""
    known: dict[int, NDArray[np.int16]] = {}
    firsts = []
    for at, frames in enumerate(clips):
        blocks = _block_sums(frames)
        alike = (first for first in known if np.abs(known[first] - blocks).max() <= _NOISE_LEVELS * _BLOCK**2)
        firsts.append(next(alike, at))
        known.setdefault(firsts[-1], blocks)
    return firsts


def _block_sums(frames: NDArray[np.uint8]) -> NDArray[np.int16]:
    sums: NDArray[np.int16] = frames.astype(np.int16)
    for axis in (1, 2):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], _BLOCK), axis, np.int16)
    return sums


class FeatureFolder:
    """One `.npy` of frames x width for each video. A single file stands for a folder that holds only it."""

    def __init__(self, folder: Location) -> None:
        self.folder = folder
        found = [folder] if folder.is_file() else [entry.location for entry in folder.entries() if not entry.is_dir]
        self.files = {parse_name(file.stem): file for file in found if file.suffix == ".npy"}
        if not self.files:
            raise InputError(f"{folder}: this is not a folder of .npy files.")

    def find(self, video: str) -> Location | None:
        return self.files.get(spelt_as_in(self.files, video))


def read_features(file: Location, width: int | None = None) -> Features:
    data = limits.read_within(file, limits.DATASET_FILE_BYTES)
    try:
        array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except (ValueError, MemoryError, OverflowError) as error:
        raise InputError(f"{file}: this is not a whole .npy file of numbers.") from error
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiub":
        raise InputError(f"{file}: frames x width numbers are needed, and it holds {array.dtype} of {array.shape}.")
    if width not in (None, array.shape[1]):
        raise InputError(f"{file}: the features are {array.shape[1]:,} wide, and the step model's are {width:,}.")
    with np.errstate(over="ignore"):
        features = array.astype(np.float32)
    if not (finite := np.isfinite(features).all(1)).all():
        raise InputError(f"{file}: frame {finite.argmin():,} holds NaN or an infinity.")
    return features


def write_features(file: Location, features: Features) -> None:
    data = io.BytesIO()
    np.save(data, features)
    file.write_bytes(data.getvalue())
