"""The step model as a task for the training loop."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from langview.config.steps import StepsSettings
from langview.metrics.segments import iou
from langview.metrics.soda import soda_rates
from langview.models.steps import augment, losses, pooling
from langview.models.steps.augment import Video
from langview.models.steps.card import Vocabulary
from langview.models.steps.examples import FEWEST_TO_CHOOSE_BY, Example, Examples
from langview.models.steps.features import read_features
from langview.models.steps.losses import Truth
from langview.models.steps.network import NO_WORD, Proposals, StepNetwork, chosen_queries, subjects
from langview.training.batches import epoch_plan, local_batches
from langview.training.loop import Sums
from langview.training.worker import Worker

_WEIGHT_DECAY = 1e-4
_VIDEOS_FOR_STATISTICS = 200
_VALIDATION_BATCH = 32


class Batch(NamedTuple):
    features: Tensor
    truth: Truth
    sentences: Tensor
    """Steps x words, in the order of `losses.Pairs`."""


class Learner(nn.Module):
    """Works the losses out within one pass, as DDP needs: the caption head runs on what the matcher pairs."""

    def __init__(self, model: StepNetwork, settings: StepsSettings) -> None:
        super().__init__()
        self.model, self._settings = model, settings

    def forward(self, batch: Batch) -> Sums:
        layers, memory = self.model(batch.features)
        matched = [losses.match(layer, batch.truth, self._settings.matcher, self._settings.gamma) for layer in layers]
        pairs, last = matched[-1]
        sums = {name: (torch.stack([own[name][0] for _, own in matched]).sum(), last[name][1]) for name in last}
        per_word = self.model.captions.losses(subjects(layers[-1], memory, *pairs), batch.sentences)
        sums["caption_loss"] = per_word.sum(), per_word.new_tensor(len(per_word))
        if not self.training:
            sums["soda_d"] = self._soda_d(layers[-1], batch.truth), batch.truth.weights.sum()
        return sums

    def _soda_d(self, proposals: Proposals, truth: Truth) -> Tensor:
        chosen = chosen_queries(proposals, self._settings.max_overlap)
        f1 = [
            soda_rates(iou(true[:count].cpu().double().numpy(), spans)).f1
            for true, count, (_, spans) in zip(truth.spans, truth.counts, chosen, strict=True)
        ]
        return 100 * truth.weights.new_tensor(f1) @ truth.weights


class StepTask:
    skips_parameters = False

    def __init__(
        self, settings: StepsSettings, examples: Examples, memory_gib: float, worker: Worker, device: torch.device
    ) -> None:
        self._settings, self._examples, self._worker, self._device = settings, examples, worker, device
        self._vocabulary = Vocabulary(examples.shape.words)
        self._held: dict[str, Video] = {}
        self._room = int(memory_gib * 2**30)
        torch.manual_seed(settings.seed)
        self.network = Learner(StepNetwork(settings, examples.shape), settings).to(device)
        self.loss_weights: Mapping[str, float] = losses.WEIGHTS | (
            {"soda_loss": settings.soft_weight} if settings.matcher == "softsoda" else {}
        )
        self.notes: dict[str, Any] = {}

    def optimizer(self) -> torch.optim.Optimizer:
        parameters, rate = self.network.parameters(), self._settings.learning_rate
        return torch.optim.Adam(parameters, rate, weight_decay=_WEIGHT_DECAY, fused=True)

    def batches(self, epoch: int, first_step: int) -> Iterator[Batch]:
        settings, examples = self._settings, self._examples.train
        random = np.random.default_rng([settings.seed, epoch])
        plan = epoch_plan([1] * len(examples), settings.batch_size, random, settings.min_epoch_steps)
        for step, numbers in list(enumerate(self._own(plan)))[first_step:]:
            videos = []
            for number in numbers:
                video = self._video(examples[number])
                if settings.augment:
                    # Chance is tied to the video and the step, so it falls alike on any number of workers.
                    random = np.random.default_rng([settings.seed, epoch, step, number])
                    other = self._video(examples[random.integers(len(examples))])
                    videos.append(augment.varied(video, other, settings.positions, settings.queries, random))
                else:
                    videos.append(augment.plain(video, settings.positions))
            yield self._collate(videos)

    def validation_batches(self) -> Iterator[Batch]:
        if examples := self._examples.validation:
            for numbers in self._own(epoch_plan([len(examples)], _VALIDATION_BATCH, None)):
                yield self._collate(
                    [augment.plain(self._video(examples[at]), self._settings.positions) for at in numbers]
                )

    def calibrate(self, batch: Batch) -> None:
        """Standardise each channel, by videos that are the same for every worker."""
        examples = self._examples.train
        some = examples[:: -(-len(examples) // _VIDEOS_FOR_STATISTICS)]
        frames = np.concatenate([augment.plain(self._video(each), self._settings.positions).features for each in some])
        deviation = frames.std(0, dtype=np.float64)
        # A channel that hardly moves in training must not be blown up where it does.
        deviation = np.maximum(deviation, 0.1 * deviation.mean() or 1.0)
        self.network.model.mean.copy_(torch.from_numpy(frames.mean(0)))
        self.network.model.deviation.copy_(torch.from_numpy(deviation).float())

    def measure(self, network: Callable[..., Any], batch: Batch) -> Sums:
        sums: Sums = network(batch)
        return sums

    def selection_metric(self, validation: Mapping[str, float | None]) -> tuple[float, ...] | None:
        f1 = validation.get("soda_d")
        return None if f1 is None or len(self._examples.validation) < FEWEST_TO_CHOOSE_BY else (f1,)

    def _own(self, plan: NDArray[np.int64]) -> list[list[int]]:
        return local_batches(plan, self._worker.rank, self._worker.count)

    def _video(self, example: Example) -> Video:
        if example.name in self._held:
            return self._held[example.name]
        features = read_features(example.file, self._examples.width)
        finest = self._settings.positions * (3 if self._settings.augment else 1)
        video = Video(
            pooling.resample(features, pooling.evenly(finest)) if len(features) > finest else features, example.steps
        )
        if video.features.nbytes <= self._room:
            self._room -= video.features.nbytes
            self._held[example.name] = video
        return video

    def _collate(self, videos: Sequence[Video]) -> Batch:
        weights = [1.0] * len(videos) or [0.0]
        texts = [self._vocabulary.encode(text) for video in videos for text in video.steps.sentences]
        if not videos:  # a worker with none must still take part in the update
            videos = [augment.plain(self._video(self._examples.train[0]), self._settings.positions)]
            texts = [[]] * len(videos[0].steps)
        counts = [len(video.steps) for video in videos]
        spans = np.zeros((len(videos), max(counts), 2), np.float32)
        for row, video in zip(spans, videos, strict=True):
            row[: len(video.steps)] = video.steps.spans
        longest = max(1, *map(len, texts))
        sentences = [text + [NO_WORD] * (longest - len(text)) for text in texts]

        def placed(values: Any) -> Tensor:
            return torch.as_tensor(values, device=self._device)

        truth = Truth(placed(spans), placed(counts), placed(weights))
        return Batch(placed(np.stack([video.features for video in videos])), truth, placed(sentences))
