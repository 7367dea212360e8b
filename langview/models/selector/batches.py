"""Putting clips with any number of views into one batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from langview.config.train import TrainSettings
from langview.models.selector.feeds import ClipAt, Inputs
from langview.models.selector.pose import pose_targets


@dataclass(frozen=True)
class Batch:
    """Clips x views unless said otherwise."""

    inputs: Tensor
    """One row for each view that is present."""
    present: Tensor
    scored: Tensor
    """The views among which the label was chosen. One that no captioner saw is not taught to be worse."""
    best: Tensor
    target: Tensor
    """What plain cross-entropy aims at: one of the best views, or a softmax of the scores."""
    scores: Tensor
    """From 0 for a clip's worst view to 1 for its best."""
    teaches: Tensor
    """Per clip: whether it counts for the view measures. A tie of all views does not, nor does padding."""
    weight: Tensor
    """Per clip, for the view loss."""
    pose_bins: Tensor
    displacement: Tensor


def collate(
    clips: Sequence[ClipAt],
    inputs: Inputs,
    randoms: Sequence[np.random.Generator] | None,
    settings: TrainSettings,
    blank: NDArray[Any],
    device: torch.device,
) -> Batch:
    """Build a batch. `randoms`, one for each clip, shuffle its views and draw its random label.

    Where there is no picture at all, one `blank` view of no weight stands in, so that this worker
    still takes its part in the update.
    """
    rows = [at for at, views in enumerate(inputs) if any(view is not None for view in views)]
    shape = len(rows) or 1, max((len(inputs[at]) for at in rows), default=1)
    present, best = np.zeros(shape, bool), np.zeros(shape, bool)
    scores, draws = np.full(shape, np.nan, np.float32), np.ones(shape)
    confidence = np.ones(shape[0], np.float32)
    poses = np.full((*shape, 3, 4), np.nan)
    pictures = []
    for row, at in enumerate(rows):
        (take, clip), count = clips[at], len(inputs[at])
        order = np.arange(count) if randoms is None else randoms[at].permutation(count)
        pictures += [picture for view in order if (picture := inputs[at][view]) is not None]
        present[row, :count] = [inputs[at][view] is not None for view in order]
        best[row, :count], scores[row, :count] = take.best[clip, order], take.scores[clip, order]
        poses[row, :count] = take.world_to_camera(clip)[order]
        confidence[row] = take.confidence[clip]
        if randoms is not None:
            draws[row, :count] = 1 + randoms[at].random(count)
    best &= present
    scores[~present], poses[~present] = np.nan, np.nan
    teaches = np.asarray(best.any(1) & (~best & ~np.isnan(scores)).any(1))
    present[0, 0] |= not rows
    targets = pose_targets(poses, settings.pose_bin_degrees)
    is_soft = settings.loss == "soft"
    arrays = (
        np.stack(pictures or [blank]),
        present,
        present & ~(np.isnan(scores) & teaches[:, None]),
        best,
        soft_targets(scores, settings.soft_temperature) if is_soft else _one_of(best, draws),
        _from_worst_to_best(scores),
        teaches,
        teaches * (confidence if settings.weigh_by_confidence else np.float32(1)),
        targets.bins,
        targets.displacement.astype(np.float32),
    )
    return Batch(*(torch.from_numpy(array).to(device) for array in arrays))


def soft_targets(scores: NDArray[np.float32], temperature: float) -> NDArray[np.float32]:
    """Give the softmax over the views that have a score."""
    shares = np.nan_to_num(np.exp((scores - np.fmax.reduce(scores, axis=1, keepdims=True)) / temperature))
    return np.asarray(shares / shares.sum(1, keepdims=True).clip(min=1), np.float32)


def _one_of(best: NDArray[np.bool_], draws: NDArray[np.float64]) -> NDArray[np.float32]:
    return np.asarray(np.eye(best.shape[1])[(draws * best).argmax(1)] * best, np.float32)


def _from_worst_to_best(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    above = scores - np.fmin.reduce(scores, axis=1, keepdims=True)
    return np.asarray(np.nan_to_num(above / np.fmax.reduce(above, axis=1, keepdims=True).clip(min=1e-6)), np.float32)
