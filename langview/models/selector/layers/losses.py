"""The view losses and the pose loss, one value per clip."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from langview.models.selector.pose import UNKNOWN

# Finite, so that a clip with no view at all gives no NaN in either pass.
_IMPOSSIBLE = -1e9


def log_probabilities(logits: Tensor, present: Tensor) -> Tensor:
    """Normalise clips x views over the views that are present."""
    return logits.float().masked_fill(~present, _IMPOSSIBLE).log_softmax(-1)


def least_cross_entropy(log_p: Tensor, best: Tensor) -> Tensor:
    """The paper's equation 1: the cross-entropy against whichever of the best views the selector finds easiest."""
    return -log_p.masked_fill(~best, _IMPOSSIBLE).amax(-1)


def cross_entropy(log_p: Tensor, target: Tensor) -> Tensor:
    return -(target * log_p).sum(-1)


def spread(logits: Tensor, present: Tensor) -> Tensor:
    """Give the variance of each clip's logits over the views that are present."""
    count = present.sum(1, keepdim=True).clamp(min=1)
    logits = logits.float() * present
    return ((logits - logits.sum(1, keepdim=True) / count).square() * present / count).sum(1)


def pose_loss(outputs: Tensor, bins: Tensor, counts: Sequence[int], displacement: Tensor | None = None) -> Tensor:
    """The paper's equation 2: the mean over known pairs of the mean cross-entropy over their known angles.

    `outputs` is clips x views x views x the classes of each of `counts` in a row. With `displacement`,
    three more follow, and their smooth L1 distance to it counts as one more term. A clip with no pose gives 0.
    """
    parts = outputs.float().split([*counts, outputs.shape[-1] - sum(counts)], -1)
    terms = [
        functional.cross_entropy(parts[at].movedim(-1, 1), bins[..., at], ignore_index=UNKNOWN, reduction="none")
        for at in range(len(counts))
    ]
    known = (bins[..., : len(counts)] != UNKNOWN).sum(-1)
    if displacement is not None:
        apart = ~displacement.isnan().any(-1)
        terms.append(functional.smooth_l1_loss(parts[-1], displacement.nan_to_num(), reduction="none").mean(-1) * apart)
        known = known + apart
    per_pair = torch.stack(terms).sum(0) / known.clamp(min=1)
    return per_pair.sum((1, 2)) / (known > 0).sum((1, 2)).clamp(min=1)


def pose_hits(outputs: Tensor, bins: Tensor, counts: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Count the angles put in the right bin, and all known ones. A view against itself is too easy to count."""
    chosen = torch.stack([part.argmax(-1) for part in outputs[..., : sum(counts)].split(list(counts), -1)], -1)
    bins = bins[..., : len(counts)]
    counted = (bins != UNKNOWN) & ~torch.eye(bins.shape[1], dtype=torch.bool, device=bins.device)[..., None]
    return ((chosen == bins) & counted).sum(), counted.sum()
