"""Applying a selector, ready or trained, from pixels alone."""

import contextlib
import dataclasses
import functools
import math
import tempfile
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from langview.config import load_settings
from langview.config.train import Device
from langview.datasets.building import read_one_take
from langview.errors import InputError, RunError
from langview.inference.executor import Clips, Executor
from langview.inference.stage import Model, Stage
from langview.inference.tasks import for_each_take
from langview.io import Location, PathLike
from langview.keys import digest
from langview.models.selector.artifacts import selection_stamp
from langview.models.selector.card import Card, shares_pass
from langview.models.selector.features import Features, FeatureStages, encoder_stage
from langview.models.selector.ready import ReadyCard
from langview.models.selector.sources import SelectorSource
from langview.records import Problem, Span, Take
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log, progress
from langview.workspace import Picked, Run, TakeSelections, Workspace

if TYPE_CHECKING:
    from langview.models.selector.trained import TrainedNetwork

_SPANS = "spans"


class Selector:
    """A selector, ready or trained. `langview.load_selector` gives one."""

    def __init__(self, folder: Location | None, card: Card | ReadyCard, device: Device = "auto") -> None:
        self._folder, self._card, self._device = folder, card, device
        self._network = _network(folder, card) if folder and isinstance(card, Card) else None
        self._models: dict[str, Model] = {}

    @classmethod
    def of(cls, source: SelectorSource, device: Device = "auto") -> "Selector":
        """For LangView's own use."""
        return cls(source.folder, source.card, device)

    @property
    def key(self) -> str:
        """Names the weights."""
        return self._card.key

    def predict(self, take: PathLike, spans: Sequence[Span]) -> list[dict[str, float]]:
        """Give every view's probability of being the best, in this process and with no Ray.

        Args:
            take: The folder of one take.
            spans: Each a start and an end, in seconds.

        Returns:
            For each span, the probabilities by view. A view with no picture of the span is left out.

        Raises:
            InputError: A span ends before it starts, the take cannot be read, or it has too many views for the head.
            RunError: The encoder cannot be loaded, or fails.
        """
        for start, end in spans:
            if not -math.inf < start <= end < math.inf:
                raise InputError(f"{start} s to {end} s is no span: give two finite times, the earlier first.")
        found, problems = read_one_take(Location.of(take), load_settings())
        for problem in problems:
            log.warning("%s", problem.reason)
        return [
            {view.name: share for view, share in zip(found.views, row, strict=True) if not math.isnan(share)}
            for row in self.probabilities(found, spans).tolist()
        ]

    def probabilities(
        self, take: Take, spans: Sequence[Span], cache: Location | None = None, decoder: str = "auto"
    ) -> NDArray[np.float64]:
        """Like `predict`, for LangView's own use on a take that is already read.

        The result is spans x views, with NaN where a view has no picture. The models run in this process, and with
        a `cache` never twice on one span.
        """
        if refusal := too_many_views(self._card, take):
            raise InputError(f"{take.name}: {refusal}")
        spans = [(float(start), float(end)) for start, end in spans]
        with contextlib.ExitStack() as stack:
            cache = cache or Location.of(stack.enter_context(tempfile.TemporaryDirectory()))
            stages = self._for_spans.each(
                lambda stage: dataclasses.replace(stage, load=functools.partial(self._loaded, stage))
            )
            if problems := stages.encode(Executor(cache, decoder, in_process=True), [(take, spans)]):
                raise RunError(f"{take.name}: {problems[0].reason}")
            return self.from_features(stages.read(cache, take.views, spans))

    def from_features(self, features: Features) -> NDArray[np.float64]:
        """For LangView's own use: give probabilities, spans x views, from what its stages have stored."""
        logits = self._network.logits(features) if self._network else features.prior
        shares = np.exp(logits - np.fmax.reduce(logits, axis=1, keepdims=True))
        return np.asarray(shares / np.nansum(shares, axis=1, keepdims=True).clip(min=1))

    @functools.cached_property
    def _for_spans(self) -> FeatureStages:
        return selection_stages(self._folder, self._card, self._device).apart(_SPANS)

    def _loaded(self, stage: Stage) -> Model:
        """Load each model once, however often `predict` is called."""
        if stage.key not in self._models:
            self._models[stage.key] = stage.load()
        return self._models[stage.key]


def too_many_views(card: Card | ReadyCard, take: Take) -> str | None:
    """Say why a selector cannot judge a take, if it cannot."""
    most = card.architecture.views if isinstance(card, Card) else None
    if most is None or len(take.views) <= most:
        return None
    return f"the take has {len(take.views)} views, and this selector has the paper's head, trained for up to {most}."


def selection_stages(
    folder: Location | None, card: Card | ReadyCard, device: Device = "cpu", hardware: Hardware | None = None
) -> FeatureStages:
    """Give the stages that a selector reads. With a frozen encoder, they are those of its training."""
    if isinstance(card, ReadyCard):
        return FeatureStages.of(card, None, device, hardware)
    assert folder is not None
    key = digest("vectors", card.key, card.encoder.precision) if card.encoder.learn else card.encoder.token_key
    own = encoder_stage(key, card.encoder, functools.partial(load_extractor, folder, card), device)
    return FeatureStages.of(card.ready, None if shares_pass(card.encoder, card.ready) else own, device, hardware)


def encode_spans(
    source: SelectorSource,
    spans: Sequence[tuple[Take, Sequence[Span]]],
    executor: Executor,
    device: Device,
    hardware: Hardware,
) -> None:
    """Do the work of `Selector.probabilities` for many takes at once, wherever the executor runs it."""
    fitting = [(take, some) for take, some in spans if not too_many_views(source.card, take)]
    selection_stages(source.folder, source.card, device, hardware).apart(_SPANS).encode(executor, fitting)


def select_takes(
    workspace: Workspace,
    run: Run,
    source: SelectorSource,
    picked: Picked,
    decoder: str = "auto",
    device: Device = "cpu",
    hardware: Hardware | None = None,
) -> int:
    """Write the takes' selections, and count the clip-views that had to be encoded.

    The executor runs the models. What remains is light, and goes take by take in this process.
    """
    selector, stages = Selector.of(source), selection_stages(source.folder, source.card, device, hardware)
    refusals = {name: too_many_views(source.card, workspace.take(name)) for name in picked}
    clips = Clips(workspace.take, {name: picked[name] for name in picked if not refusals[name]})
    streamed = Executor(workspace.output_cache, decoder).run(stages.all, clips)

    def select(name: str) -> None:
        take = workspace.take(name)
        spans = [clip.span for clip in take.clips[: picked[name]]]
        problems = streamed.problems.get(name, [])
        if refusal := refusals[name]:
            problems = [Problem(take=name, stage="select", reason=refusal)]
            shares = np.full((len(spans), len(take.views)), np.nan)
        else:
            shares = selector.from_features(stages.read(workspace.output_cache, take.views, spans))
        inputs = selection_stamp(source, take)
        stamp = inputs if not problems and len(spans) == len(take.clips) else ""
        run.problems.replace("select", name, problems)
        run.save_selections(TakeSelections(name, spans, [view.name for view in take.views], shares, stamp, inputs))

    with progress("Selecting", len(picked), "takes") as advance:
        for_each_take(select, list(picked), min(workspace.threads, 4), advance=advance)
    return max(streamed.computed.values())


def load_extractor(folder: Location, card: Card, device: Device) -> Model:
    return _network(folder, card).extractor(device)


def _network(folder: Location, card: Card) -> "TrainedNetwork":
    from langview.models.selector.trained import TrainedNetwork  # it needs torch, which is slow to load

    return TrainedNetwork(folder, card)
