"""Matching a layer's proposals to the true steps, and PDVC's losses on the pairs."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from langview.config.steps import Matcher
from langview.models.steps.matchers import MATCHERS, soft_total
from langview.models.steps.network import Proposals
from langview.training.loop import Sums

WEIGHTS = {"class_loss": 2.0, "giou_loss": 4.0, "count_loss": 0.5, "caption_loss": 2.0}
SOFT_WEIGHT = {"soda_loss": 1.0}
_ALPHA = 0.25
_SUREST_LOGIT = 18.0


class Truth(NamedTuple):
    spans: Tensor
    """Videos x the most steps x 2, in order of start."""
    counts: Tensor
    weights: Tensor
    """1 for each video, and 0 for one that only fills a worker's batch."""


class Pairs(NamedTuple):
    """One for each true step, video after video."""

    videos: Tensor
    queries: Tensor


def generalised_iou(one: Tensor, other: Tensor) -> Tensor:
    """IoU, less the share of the spans' hull that neither covers: on a line, the signed overlap over the hull."""
    shared = one[..., 1].minimum(other[..., 1]) - one[..., 0].maximum(other[..., 0])
    hull = one[..., 1].maximum(other[..., 1]) - one[..., 0].minimum(other[..., 0])
    return shared / hull.clamp(min=1e-6)


def focal(logits: Tensor) -> tuple[Tensor, Tensor]:
    """Give the focal loss of each query if it is a step, and if it is none."""
    chance = logits.sigmoid()
    as_step = _ALPHA * (1 - chance).square() * functional.softplus(-logits)
    return as_step, (1 - _ALPHA) * chance.square() * functional.softplus(logits)


def match(proposals: Proposals, truth: Truth, matcher: Matcher, gamma: float) -> tuple[Pairs, Sums]:
    # SoftSODA minimises the cost itself, which would fall without end as a logit grows.
    as_step, as_none = focal(proposals.logits.clamp(max=_SUREST_LOGIT))
    overlaps = generalised_iou(truth.spans[:, :, None], proposals.spans[:, None])
    costs = WEIGHTS["class_loss"] * (as_step - as_none)[:, None] - WEIGHTS["giou_loss"] * overlaps
    by_centre = proposals.spans.detach().sum(-1).argsort(dim=1, stable=True)
    costs = costs.gather(2, by_centre[:, None].expand_as(costs))

    # Numbers that are none must reach the loss, where the loop reports them.
    tables, counts = np.nan_to_num(costs.detach().cpu().double().numpy()), truth.counts.tolist()
    columns = np.concatenate([MATCHERS[matcher](table[:count]) for table, count in zip(tables, counts, strict=True)])
    videos, steps = (torch.arange(costs.shape[1], device=costs.device) < truth.counts[:, None]).nonzero(as_tuple=True)
    queries = by_centre[videos, torch.from_numpy(columns).to(costs.device)]

    weights, per_step = truth.weights, truth.weights[videos]
    class_loss = (as_none.sum(1) * weights).sum() + ((as_step - as_none)[videos, queries] * per_step).sum()
    count_loss = functional.cross_entropy(proposals.counts, _about(truth.counts, proposals.counts), reduction="none")
    sums: Sums = {
        "class_loss": (class_loss, per_step.sum()),
        "giou_loss": (((1 - overlaps[videos, steps, queries]) * per_step).sum(), per_step.sum()),
        "count_loss": ((count_loss * weights).sum(), weights.sum()),
    }
    if matcher == "softsoda":
        soft = soft_total(costs, truth.counts, gamma) / truth.counts.clamp(min=1)
        sums["soda_loss"] = (soft * weights).sum(), weights.sum()
    return Pairs(videos, queries), sums


def _about(counts: Tensor, like: Tensor) -> Tensor:
    """Spread each count a little over its neighbours, since being one off is nearly right."""
    return (-2 * (torch.arange(like.shape[1], device=like.device) - counts[:, None]).square().float()).softmax(1)
