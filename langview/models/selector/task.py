"""The selector as a task for the training loop: batches of clips with any number of views, and their losses."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from langview.config.train import TrainSettings
from langview.errors import InputError
from langview.models.encoders.encoder import load_encoder, token_shape
from langview.models.selector import pose
from langview.models.selector.card import Architecture
from langview.models.selector.examples import Examples, TakeExamples, count_clips
from langview.models.selector.feeds import ClipAt, FrameFeed, Inputs, TokenFeed
from langview.models.selector.layers import heads, losses
from langview.models.selector.layers.familiarity import known_views
from langview.models.selector.layers.network import Network
from langview.models.selector.pose import pose_targets
from langview.models.selector.start import Start
from langview.models.selector.trained import TrainedNetwork
from langview.parallel import thread_map
from langview.training.batches import epoch_plan, local_batches
from langview.training.checkpoints import unreadable_note
from langview.training.loop import Sums
from langview.training.worker import Worker
from langview.workspace import Workspace

_SHRINKAGE = 0.5
"""The weight of the correction's variance against the view loss of all clips, so more clips may correct more."""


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
    loss_mask: Tensor
    """Per clip: whether it counts for the view measures. A tie of all views does not, nor does padding."""
    weight: Tensor
    """Per clip, for the view loss."""
    pose_bins: Tensor
    displacement: Tensor
    prior: Tensor
    """The ready selector's logits, or 0."""


def collate(
    clips: Sequence[ClipAt],
    inputs: Inputs,
    randoms: Sequence[np.random.Generator] | None,
    settings: TrainSettings,
    blank: NDArray[Any],
    device: torch.device,
    priors: Sequence[NDArray[np.float64]] | None = None,
) -> Batch:
    """Build a batch. `randoms`, one for each clip, shuffle its views and draw its random label.

    `priors` has, for each clip, the ready selector's logit of each view.

    Where there is no picture at all, one `blank` view of no weight stands in, so that this worker
    still takes its part in the update.
    """
    rows = [at for at, views in enumerate(inputs) if any(view is not None for view in views)]
    shape = len(rows) or 1, max((len(inputs[at]) for at in rows), default=1)
    present, best = np.zeros(shape, bool), np.zeros(shape, bool)
    scores, draws = np.full(shape, np.nan, np.float32), np.ones(shape)
    confidence = np.ones(shape[0], np.float32)
    poses, prior = np.full((*shape, 3, 4), np.nan), np.zeros(shape, np.float32)
    pictures = []
    for row, at in enumerate(rows):
        (take, clip), count = clips[at], len(inputs[at])
        order = np.arange(count) if randoms is None else randoms[at].permutation(count)
        pictures += [picture for view in order if (picture := inputs[at][view]) is not None]
        present[row, :count] = [inputs[at][view] is not None for view in order]
        best[row, :count], scores[row, :count] = take.best[clip, order], take.scores[clip, order]
        poses[row, :count] = take.world_to_camera(clip)[order]
        confidence[row] = take.confidence[clip]
        if priors is not None:
            prior[row, :count] = np.nan_to_num(priors[at][order])
        if randoms is not None:
            draws[row, :count] = 1 + randoms[at].random(count)
    best &= present
    scores[~present], poses[~present] = np.nan, np.nan
    loss_mask = np.asarray(best.any(1) & (~best & ~np.isnan(scores)).any(1))
    present[0, 0] |= not rows
    targets = pose_targets(poses, settings.pose_bin_degrees)
    is_soft = settings.loss == "soft"
    arrays = (
        np.stack(pictures or [blank]),
        present,
        present & ~(np.isnan(scores) & loss_mask[:, None]),
        best,
        soft_targets(scores, settings.soft_temperature) if is_soft else _one_of(best, draws),
        _from_worst_to_best(scores),
        loss_mask,
        loss_mask * (confidence if settings.weigh_by_confidence else np.float32(1)),
        targets.bins,
        targets.displacement.astype(np.float32),
        prior,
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


class SelectorTask:
    def __init__(
        self,
        workspace: Workspace,
        settings: TrainSettings,
        start: Start,
        examples: Examples,
        decoder: str,
        worker: Worker,
        device: torch.device,
    ) -> None:
        self._settings, self._examples, self._worker, self._device = settings, examples, worker, device
        self._feed: TokenFeed | FrameFeed
        self._blank: NDArray[Any]
        torch.manual_seed(settings.seed)
        pinned, stages = start.encoder, start.stages("cpu", None)
        earlier = TrainedNetwork(*start.trained) if start.trained else None
        encoder = (earlier.encoder() if earlier else load_encoder(pinned)) if pinned.learn else None
        if encoder is None:
            outputs = workspace.outputs(stages.of_tokens.key)
            self._feed = TokenFeed(outputs, int(settings.memory_gib * 2**30), stages.token_query)
            tokens = self._feed.shape(examples.train)
            self._blank = np.zeros(tokens, np.float16)
        else:
            self._feed = FrameFeed(pinned.frame_spec, decoder, worker.stream)
            tokens = token_shape(encoder, pinned, pooled=settings.head != "paper")
            self._blank = np.zeros((pinned.frames, pinned.size, pinned.size, 3), np.uint8)
            pinned.backbone().save_memory(encoder.backbone)  # a batch of many views would not fit otherwise

        self._is_exact = settings.pose_displacement == "exact"
        self._pose_counts = pose.bin_counts(settings.pose_bin_degrees)[
            : pose.ROTATION_ANGLES if self._is_exact else None
        ]
        self._pose_unit = _mean_distance(examples.train) if self._is_exact else 1.0
        has_pose_head = settings.pose_weight > 0 and examples.has_poses
        most_views = max(len(take.views) for take in examples.train + examples.validation)
        if start.trained and (most := start.trained[1].architecture.views):
            if most_views > most:
                raise InputError(f"a take has {most_views} views, and the selector to start from takes up to {most}.")
            most_views = most
        known = None
        if start.ready and isinstance(self._feed, TokenFeed):
            known = known_views(self._feed, examples.train, earlier.heads.known if earlier else None)
        architecture = Architecture(
            head=settings.head,
            tokens=tokens,
            views=most_views if settings.head == "paper" else None,
            pose_outputs=sum(self._pose_counts) + 3 * self._is_exact if has_pose_head else 0,
            dropout=settings.dropout,
            known_views=len(known[0]) if known else 0,
        )
        torch.manual_seed(settings.seed)
        self.network = Network(architecture, encoder)
        self._earlier = copy.deepcopy(earlier.whole if encoder else earlier.heads).to(device) if earlier else None
        if earlier:
            self.network.start_from(earlier.weights)
        elif start.ready:
            self.network.start_from_zero()
        if known and self.network.known:
            self.network.known.remember(*known)
        self.network.to(device)

        self._priors: dict[int, NDArray[np.float64]] = {}
        if start.ready:
            takes = examples.train + examples.validation
            priors = thread_map(
                lambda take: stages.prior(workspace.output_cache, take.views, take.spans), takes, workspace.threads
            )
            self._priors = dict(zip(map(id, takes), priors, strict=True))

        self.loss_weights: Mapping[str, float] = {"view_loss": 1.0} | (
            {"pose_loss": settings.pose_weight} if has_pose_head else {}
        )
        if start.ready:
            self.loss_weights = {**self.loss_weights, "correction": _SHRINKAGE / count_clips(examples.train)}
        self.skips_parameters = encoder is not None
        self.notes: dict[str, Any] = {"architecture": architecture.model_dump(), "layout": encoder and encoder.layout}
        self._trusts_validation = examples.judged >= settings.min_validation_clips

    def optimizer(self) -> torch.optim.Optimizer:
        settings, named = self._settings, list(self.network.named_parameters())
        groups = [
            {"params": [value for name, value in named if name.startswith("encoder.") == of_encoder], "lr": rate}
            for of_encoder, rate in ((False, settings.learning_rate), (True, settings.encoder_learning_rate))
        ]
        return torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)

    def batches(self, epoch: int, first_step: int) -> Iterator[Batch]:
        settings, takes = self._settings, self._examples.train
        random = np.random.default_rng([settings.seed, epoch])
        plan = epoch_plan([len(take.spans) for take in takes], settings.batch_size, random, settings.min_epoch_steps)
        return self._follow(takes, plan, epoch, first_step)

    def validation_batches(self) -> Iterator[Batch]:
        takes = self._examples.validation
        if takes:
            plan = epoch_plan([len(take.spans) for take in takes], self._settings.batch_size, None)
            yield from self._follow(takes, plan, None, 0)

    def calibrate(self, batch: Batch) -> None:
        if self._earlier or not isinstance(self.network.shared, heads.SharedProjection):
            return
        self.network.eval()
        with torch.no_grad():
            cells = self.network.tokens(batch.inputs).flatten(0, 3)
        self.network.train()
        if not batch.inputs.any():  # the blank of a worker that has no clip
            cells = cells[:0]
        count = self._worker.total(cells.new_tensor(len(cells)))
        if count > 1:
            mean = self._worker.total(cells.sum(0)) / count
            self.network.shared.standardise_by(mean, self._worker.total((cells - mean).square().sum(0)) / count)

    def measure(self, network: Callable[..., Any], batch: Batch) -> Sums:
        learnt, pose_outputs = network(batch.inputs, batch.present)
        if not self.network.training:
            learnt = learnt * self.network.familiarity(batch.inputs, batch.present)
        log_p = losses.log_probabilities(batch.prior + learnt, batch.scored)
        if self._settings.loss == "least":
            view_loss = losses.least_cross_entropy(log_p, batch.best)
        else:
            view_loss = losses.cross_entropy(log_p, batch.target)
        sums = {"view_loss": ((view_loss * batch.weight).sum(), batch.weight.sum())} | _of_the_choice(log_p, batch)
        if self._priors:
            sums["correction"] = (losses.spread(learnt, batch.present) * batch.loss_mask).sum(), batch.loss_mask.sum()
        if not self.network.training and (self._priors or self._earlier):
            of_start = _of_the_choice(losses.log_probabilities(self._start_logits(batch), batch.scored), batch)
            sums |= {f"start_{name}": values for name, values in of_start.items()}
        if pose_outputs is not None:
            displacement = batch.displacement / self._pose_unit if self._is_exact else None
            pose_loss = losses.pose_loss(pose_outputs, batch.pose_bins, self._pose_counts, displacement)
            sums["pose_loss"] = pose_loss.sum(), (batch.pose_bins != pose.UNKNOWN).flatten(1).any(1).sum()
            sums["pose_accuracy"] = losses.pose_hits(pose_outputs, batch.pose_bins, self._pose_counts)
        return sums

    def selection_metric(self, validation: Mapping[str, float | None]) -> tuple[float, ...] | None:
        value, probability = validation.get(self._settings.best_by), validation.get("probability")
        if not self._trusts_validation or value is None or probability is None:
            return None
        return -value if self._settings.best_by == "loss" else value, probability

    def _start_logits(self, batch: Batch) -> Tensor:
        if self._earlier is None:
            return batch.prior
        learnt: Tensor = self._earlier(batch.inputs, batch.present)[0]
        return batch.prior + learnt * self._earlier.familiarity(batch.inputs, batch.present)

    def _follow(
        self, takes: Sequence[TakeExamples], plan: NDArray[np.int64], epoch: int | None, first_step: int
    ) -> Iterator[Batch]:
        clips = [(take, clip) for take in takes for clip in range(len(take.spans))]
        numbers = local_batches(plan, self._worker.rank, self._worker.count)[first_step:]
        steps = [[clips[number] for number in step] for step in numbers]
        for at, inputs in enumerate(self._feed.inputs(steps)):
            # Chance is tied to the clip and the step, so it falls alike on any number of workers.
            seeds = [[self._settings.seed, epoch or 0, first_step + at, number] for number in numbers[at]]
            randoms = None if epoch is None else [np.random.default_rng(seed) for seed in seeds]
            priors = [self._priors[id(take)][clip] for take, clip in steps[at]] if self._priors else None
            yield collate(steps[at], inputs, randoms, self._settings, self._blank, self._device, priors)
        if isinstance(self._feed, FrameFeed):
            for (take, view), reason in self._feed.unreadable.items():
                self.notes |= unreadable_note("train", take, view, reason)


def _of_the_choice(log_p: Tensor, batch: Batch) -> Sums:
    chosen = log_p.argmax(1, keepdim=True)
    measures = {
        "accuracy": batch.best.gather(1, chosen)[:, 0],
        "probability": (log_p.detach().exp() * batch.best).sum(1),
        "score": batch.scores.gather(1, chosen)[:, 0],
    }
    return {name: ((values * batch.loss_mask).sum(), batch.loss_mask.sum()) for name, values in measures.items()}


def _mean_distance(takes: Sequence[TakeExamples]) -> float:
    """Give the mean distance between two cameras. Measured in it, metres and millimetres train alike."""
    centres = [pose.camera_centres(take.world_to_camera(0)) for take in takes]
    distances = np.concatenate([np.linalg.norm(each[:, None] - each, axis=-1).ravel() for each in centres])
    return float(distances[distances > 0].mean()) if (distances > 0).any() else 1.0
