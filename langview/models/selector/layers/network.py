"""The selector's layers put together."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from langview.models.encoders.encoder import Encoder, pool
from langview.models.selector.card import Architecture
from langview.models.selector.layers import heads, paper_heads
from langview.models.selector.layers.familiarity import Familiarity


class Network(nn.Module):
    """Takes frames where it has an encoder, and otherwise tokens from the cache.

    A batch comes as `present`, clips x views, and one row of input for each view that is present, so
    padding costs no work and never reaches a normalisation's statistics.
    """

    def __init__(self, architecture: Architecture, encoder: Encoder | None = None) -> None:
        super().__init__()
        self.architecture = architecture
        self.encoder = encoder
        is_paper = architecture.head == "paper"
        self.shared = (paper_heads.SharedConvolution if is_paper else heads.SharedProjection)(architecture)
        self.view_head = (paper_heads.ViewHead if is_paper else heads.ViewHead)(architecture)
        known = architecture.known_views
        self.known = Familiarity(known, architecture.tokens[-1]) if known else None
        # Last, so that with one seed the other layers start alike whatever the pose settings.
        pose_head = paper_heads.PoseHead if is_paper else heads.PoseHead
        self.pose_head = pose_head(architecture) if architecture.pose_outputs else None

    def forward(self, inputs: Tensor, present: Tensor) -> tuple[Tensor, Tensor | None]:
        """Give logits, clips x views, and the pose head's outputs, clips x views x views x outputs."""
        features = self.shared(self.tokens(inputs))
        logits = self.compare(self.view_head.embed(features), present)
        if self.pose_head is None:
            return logits, None
        numbers = present.flatten().cumsum(0).view_as(present) - 1
        pairs = present[:, :, None] & present[:, None, :]
        clip, first, second = pairs.nonzero(as_tuple=True)
        return logits, _spread(self.pose_head(features, numbers[clip, first], numbers[clip, second]), pairs)

    def start_from_zero(self) -> None:
        """Give every view the logit 0, so that a correction begins by changing nothing."""
        assert isinstance(self.view_head, heads.ViewHead)
        nn.init.zeros_(self.view_head.score.weight)

    def start_from(self, weights: Mapping[str, Tensor]) -> None:
        """Take another selector's weights. The pose head stays new where other settings give it another shape."""
        own = self.state_dict()
        fitting = {name: weights[name] for name in own if name in weights and weights[name].shape == own[name].shape}
        self.load_state_dict(own | fitting)

    def familiarity(self, inputs: Tensor, present: Tensor) -> Tensor:
        """Give clips x 1: the weight of each clip's logits, which is 0 for footage unlike any that it learnt from."""
        weights: Tensor = self.known(inputs, present) if self.known else present.new_ones(len(present), 1).float()
        return weights

    def tokens(self, inputs: Tensor) -> Tensor:
        if self.encoder is None:
            return inputs.float()
        tokens: Tensor = self.encoder(inputs)
        return tokens if self.architecture.head == "paper" else pool(tokens)

    def embed(self, inputs: Tensor) -> Tensor:
        """Give one vector for each view. It depends on no other view."""
        return self.view_head.embed(self.shared(self.tokens(inputs)))

    def compare(self, vectors: Tensor, present: Tensor) -> Tensor:
        # Attention over nothing is NaN, so a clip with no view attends to its blanks.
        return self.view_head.compare(_spread(vectors, present), present | ~present.any(1, keepdim=True))


def _spread(rows: Tensor, mask: Tensor) -> Tensor:
    return torch.index_put(rows.new_zeros(*mask.shape, rows.shape[-1]), (mask,), rows)
