"""What a selector sees: each view's vector, and the places in its picture that raise its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from langview.io import Location
from langview.models.selector.card import Card
from langview.models.selector.inference import selection_stages
from langview.models.selector.layers.network import Network
from langview.models.selector.trained import TrainedNetwork
from langview.records import Span, View
from langview.video.sampling import clip_frames
from langview.workspace import Workspace


@dataclass(frozen=True)
class Explanation:
    """One clip. Each mapping goes by a view's place in its take, and lacks the views that have no picture."""

    probabilities: dict[int, float]
    vectors: dict[int, NDArray[np.float32]]
    maps: dict[int, NDArray[np.float32]]
    """Rows x columns over the encoder's square frame."""


def attention_maps(
    network: Network, vectors: Tensor, present: Tensor, tokens: Mapping[int, Tensor]
) -> dict[int, Tensor]:
    """Map those views of one clip whose tokens are given. `present` is 1 x views; `vectors` has a row for each mark.

    A cell's value is what it adds, to first order, to the view's lead over the clip's mean logit, against a cell
    that holds the view's mean features. The heads attend across views and not within one, so this is where they look.
    """
    if not tokens:
        return {}
    inputs = torch.stack(list(tokens.values()))
    features = network.shared(inputs).detach().requires_grad_()
    # A copy of the clip for each map, in which only that view carries a gradient.
    copies, rows = torch.arange(len(tokens)), (present[0].cumsum(0) - 1)[list(tokens)]
    clips = torch.index_put(vectors.repeat(len(tokens), 1, 1), (copies, rows), network.view_head.embed(features))
    logits = network.compare(clips.flatten(0, 1), present.expand(len(tokens), -1))[:, present[0]]
    (slopes,) = torch.autograd.grad((logits[copies, rows] - logits.mean(1)).sum(), features)
    return {place: _by_cell(features.detach()[at], slopes[at], inputs.shape[1:4]) for at, place in enumerate(tokens)}


def _by_cell(features: Tensor, slopes: Tensor, grid: Sequence[int]) -> Tensor:
    # Both become times x rows x columns x channels. The paper's head has its channels first.
    features, slopes = (
        each.movedim(1, 3) if each.ndim == 4 else each.reshape(*grid, -1) for each in (features, slopes)
    )
    return (slopes * (features - features.mean((0, 1, 2)))).sum((0, 3))


class Explainer:
    """Works from the token cache. An encoder that learnt has only vectors there, so it is run again for a few maps."""

    def __init__(self, workspace: Workspace, folder: Location, card: Card, decoder: str, encoder_runs: int) -> None:
        self._network, self._stages = TrainedNetwork(folder, card), selection_stages(folder, card)
        self._cache = workspace.output_cache
        self._encoder, self._decoder, self._runs_left = card.encoder, decoder, encoder_runs

    def look(self, views: Sequence[View], spans: Sequence[Span]) -> list[Explanation]:
        features, explanations = self._stages.read(self._cache, views, spans), []
        for span, clip, logits in zip(spans, features.tokens, self._network.logits(features), strict=True):
            cached = {
                at: torch.from_numpy(tokens.astype(np.float32)) for at, tokens in enumerate(clip) if tokens is not None
            }
            explanations.append(self._explain(views, span, cached, logits) if cached else Explanation({}, {}, {}))
        return explanations

    def _explain(
        self, views: Sequence[View], span: Span, cached: dict[int, Tensor], logits: NDArray[np.float64]
    ) -> Explanation:
        head, places, inputs = self._network.heads, list(cached), torch.stack(list(cached.values()))
        # The paper's head knows a view by its place, so the gaps must stay.
        present = torch.tensor([[at in cached for at in range(len(views))]])
        with torch.no_grad():
            vectors = inputs.flatten(1) if self._encoder.learn else head.embed(inputs)
        shares = torch.from_numpy(logits[places]).softmax(0)
        chosen = places[int(shares.argmax())]
        tokens = self._encode(views[chosen], span, chosen) if self._encoder.learn else cached
        maps = attention_maps(head, vectors, present, tokens)
        return Explanation(
            dict(zip(places, shares.tolist(), strict=True)),
            dict(zip(places, vectors.numpy(), strict=True)),
            {at: found.numpy() for at, found in maps.items()},
        )

    def _encode(self, view: View, span: Span, place: int) -> dict[int, Tensor]:
        if self._runs_left <= 0:
            return {}
        frames = clip_frames(view, [span], [self._encoder.frame_spec], self._decoder)[0][0]
        if not isinstance(frames, np.ndarray):
            return {}
        self._runs_left -= 1
        with torch.no_grad():
            return {place: self._network.whole.tokens(torch.from_numpy(frames)[None])[0]}
