"""Matching a layer's proposals to the true steps, and PDVC's losses on the pairs.

A table of costs is true steps x queries, with no more rows than columns. SODA's is filled so that every true step is
matched: S[i,j] = min(S[i,j-1], S[i-1,j-1] + C[i,j]). A row is then a running minimum, and a batch takes one array
operation for each true step.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn import functional

from langview.config.steps import Matcher
from langview.metrics.segments import Floats
from langview.models.steps.network import Proposals
from langview.training.loop import Sums


def hungarian(costs: Floats) -> NDArray[np.int64]:
    """Give each row's column in the cheapest matching, in whatever order."""
    return np.asarray(linear_sum_assignment(costs)[1], np.int64)


def in_order(costs: Floats) -> NDArray[np.int64]:
    """Give each row's column in the cheapest matching whose columns rise with its rows."""
    count, queries = costs.shape
    # Row i needs i columns before it and the other rows' after it, which leaves it this many.
    free = queries - count + 1
    ending_at, best = [], np.zeros(free)
    for row in range(count):
        ending_at.append(best + costs[row, row : row + free])
        best = np.minimum.accumulate(ending_at[-1])
    columns = np.zeros(count, np.int64)
    for row in reversed(range(count)):
        free = int(ending_at[row][:free].argmin()) + 1
        columns[row] = row + free - 1
    return columns


def soft_total(costs: Tensor, counts: Tensor, gamma: float) -> Tensor:
    """Give the last cell of each video's table with a soft minimum: -gamma log sum exp(-x / gamma).

    `costs` is videos x rows x columns, of which the first `counts` rows are real. The gradient is each pair's
    probability of being matched, over all matchings in order. Filling the table from both corners gives that
    outright, which is quicker than autograd's way back through every row.
    """
    gains = -np.nan_to_num(costs.detach().cpu().double().numpy()) / gamma
    is_real = np.arange(gains.shape[1]) < counts.cpu().numpy()[:, None]
    before = _soft_table(gains, is_real)
    after = _soft_table(gains[:, ::-1, ::-1], is_real[:, ::-1])[:, ::-1, ::-1]
    totals = before[:, -1, -1]
    log_chances = before[:, :-1, :-1] + gains + after[:, 1:, 1:] - totals[:, None, None]
    chances = np.exp(np.where(is_real[..., None], log_chances, -np.inf))
    return costs.new_tensor(-gamma * totals) + (costs.new_tensor(chances) * (costs - costs.detach())).sum((1, 2))


def _soft_table(gains: Floats, is_real: NDArray[np.bool_]) -> Floats:
    """Give at [video, i, j] the log-sum-exp over all matchings of the first i rows within the first j columns."""
    videos, rows, columns = gains.shape
    table = np.full((videos, rows + 1, columns + 1), -np.inf)
    table[:, 0] = 0
    for row in range(rows):
        np.logaddexp.accumulate(table[:, row, :-1] + gains[:, row], axis=1, out=table[:, row + 1, 1:])
        np.copyto(table[:, row + 1], table[:, row], where=~is_real[:, row, None])
    return table


MATCHERS: dict[Matcher, Callable[[Floats], NDArray[np.int64]]] = {
    "hungarian": hungarian,
    "soda": in_order,
    "softsoda": in_order,
}
"""SoftSODA pairs as SODA does, and adds `soft_total` of -IoU to the loss."""


WEIGHTS = {"class_loss": 2.0, "giou_loss": 4.0, "count_loss": 0.5, "caption_loss": 2.0}
_ALPHA = 0.25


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
    as_step, as_none = focal(proposals.logits)
    overlaps = generalised_iou(truth.spans[:, :, None], proposals.spans[:, None])
    costs = WEIGHTS["class_loss"] * (as_step - as_none)[:, None] - WEIGHTS["giou_loss"] * overlaps
    by_centre = proposals.spans.detach().sum(-1).argsort(dim=1, stable=True)
    in_time = by_centre[:, None].expand_as(costs)
    costs = costs.gather(2, in_time)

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
        # On a line, IoU is gIoU where that is positive. The focal cost stays out: it rewards confidence without end.
        soft = soft_total(-overlaps.clamp(min=0).gather(2, in_time), truth.counts, gamma) / truth.counts.clamp(min=1)
        sums["soda_loss"] = (soft * weights).sum(), weights.sum()
    return Pairs(videos, queries), sums


def _about(counts: Tensor, like: Tensor) -> Tensor:
    """Spread each count a little over its neighbours, since being one off is nearly right."""
    return (-2 * (torch.arange(like.shape[1], device=like.device) - counts[:, None]).square().float()).softmax(1)
