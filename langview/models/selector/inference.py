"""Applying a trained selector, from pixels alone."""

import contextlib
import dataclasses
import functools
import math
import tempfile
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load

from langview.config import load_settings
from langview.config.train import Device
from langview.datasets.building import read_one_take
from langview.errors import InputError, RunError
from langview.inference.executor import Clips, Executor, ViewSpans
from langview.inference.stage import Stage
from langview.io import Location, PathLike
from langview.keys import digest
from langview.models.encoders.encoder import build_encoder, load_encoder
from langview.models.selector.artifacts import selection_stamp
from langview.models.selector.card import Card
from langview.models.selector.losses import log_probabilities
from langview.models.selector.network import Network
from langview.models.selector.tokens import FeatureExtractor, Tokens, encoder_stage, read_tokens
from langview.parallel import thread_map
from langview.records import Problem, Span, Take
from langview.runtime.progress import log, progress
from langview.workspace import Picked, Run, TakeSelections, Workspace
from langview.workspace.outputs import Outputs

_CLIPS_AT_ONCE = 64


class Selector:
    """A trained selector. `langview.load_selector` gives one."""

    def __init__(self, folder: Location, card: Card, device: Device = "auto") -> None:
        self._folder, self._card, self._device = folder, card, device
        self._weights = load(card.read_weights(folder))
        self._head = Network(card.architecture).eval()
        self._head.load_state_dict({name: self._weights[name] for name in self._head.state_dict()})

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

        The result is spans x views, with NaN where a view has no picture. The encoder runs in this process, and with
        a `cache` never twice on one span.
        """
        if refusal := too_many_views(self._card, take):
            raise InputError(f"{take.name}: {refusal}")
        stage = selection_stage(self._folder, self._card, self._device)
        # Apart from the clips' tokens, or training a selector would read every span too.
        stage = dataclasses.replace(stage, key=digest("spans", stage.key), load=lambda: self._extractor)
        in_order = sorted({(float(start), float(end)) for start, end in spans})
        with contextlib.ExitStack() as stack:
            cache = cache or Location.of(stack.enter_context(tempfile.TemporaryDirectory()))
            views = [ViewSpans(take.name, view, in_order) for view in take.views]
            for problem in Executor(cache, decoder, in_process=True).run_spans(stage, views):
                if problem.stage == "model":
                    raise RunError(f"{take.name}: {problem.reason}")
            return from_tokens(self, read_tokens(Outputs(cache / stage.key), take.views, spans), len(take.views))

    @functools.cached_property
    def _extractor(self) -> FeatureExtractor:
        pinned, layout = self._card.encoder, self._card.encoder_layout
        if layout is None:
            return FeatureExtractor.pooling(load_encoder(pinned), pinned.precision, self._device)
        if pinned.learn:
            return FeatureExtractor.embedding(self._network, pinned.precision, self._device)
        assert self._network.encoder is not None
        return FeatureExtractor.pooling(self._network.encoder, pinned.precision, self._device)

    @functools.cached_property
    def _network(self) -> Network:
        """All layers, where the folder holds the encoder's weights too."""
        assert self._card.encoder_layout is not None
        network = Network(self._card.architecture, build_encoder(self._card.encoder, self._card.encoder_layout))
        network.load_state_dict(self._weights)
        return network.eval()


def too_many_views(card: Card, take: Take) -> str | None:
    """Say why a selector cannot judge a take, if it cannot."""
    most = card.architecture.views
    if most is None or len(take.views) <= most:
        return None
    return f"the take has {len(take.views)} views, and this selector has the paper's head, trained for up to {most}."


def selection_stage(folder: Location, card: Card, device: Device) -> Stage:
    """Give the stage whose outputs `from_tokens` takes. With a frozen encoder it is the token cache of training."""
    key = digest("vectors", card.key, card.encoder.precision) if card.encoder.learn else card.encoder.token_key
    return encoder_stage(key, card.encoder, functools.partial(_load_extractor, folder, card), device)


def from_tokens(selector: Selector, clips: Sequence[Sequence[Tokens | None]], views: int) -> NDArray[np.float64]:
    """Give probabilities, clips x views, from the outputs of the selector's stage."""
    result = np.full((len(clips), views), np.nan)
    for first in range(0, len(clips), _CLIPS_AT_ONCE):
        some = clips[first : first + _CLIPS_AT_ONCE]
        present = torch.tensor([[tokens is not None for tokens in clip] for clip in some])
        if not present.any():
            continue
        inputs = torch.from_numpy(np.stack([tokens for clip in some for tokens in clip if tokens is not None])).float()
        with torch.inference_mode():
            vectors = inputs.flatten(1) if selector._card.encoder.learn else selector._head.embed(inputs)
            shares = log_probabilities(selector._head.compare(vectors, present), present).double().softmax(1)
        result[first : first + len(some)] = np.where(present.numpy(), shares.numpy(), np.nan)
    return result


def _load_extractor(folder: Location, card: Card, device: Device) -> FeatureExtractor:
    return Selector(folder, card, device)._extractor


def select_takes(workspace: Workspace, run: Run, card: Card, picked: Picked, decoder: str, device: Device) -> int:
    """Write the takes' selections, and count the clip-views that had to be encoded.

    The executor runs the encoder. What remains is light, and goes take by take in this process.
    """
    selector = Selector(run.selector, card)
    stage = selection_stage(run.selector, card, device)
    refusals = {name: too_many_views(card, workspace.take(name)) for name in picked}
    clips = Clips(workspace.take, {name: picked[name] for name in picked if not refusals[name]})
    streamed = Executor(workspace.output_cache, decoder).run([stage], clips)

    def select(name: str) -> None:
        take = workspace.take(name)
        spans = [clip.span for clip in take.clips[: picked[name]]]
        problems = streamed.problems.get(name, [])
        if refusal := refusals[name]:
            problems = [Problem(take=name, stage="select", reason=refusal)]
            shares = np.full((len(spans), len(take.views)), np.nan)
        else:
            shares = from_tokens(
                selector, read_tokens(workspace.outputs(stage.key), take.views, spans), len(take.views)
            )
        inputs = selection_stamp(card, take)
        stamp = inputs if not problems and len(spans) == len(take.clips) else ""
        run.problems.replace("select", name, problems)
        run.save_selections(TakeSelections(name, spans, [view.name for view in take.views], shares, stamp, inputs))

    with progress("Selecting", len(picked), "takes") as advance:
        for _ in thread_map(select, picked, min(workspace.threads, 4)):
            advance(1)
    return sum(streamed.computed.values())
