"""The training loop: DDP, mixed precision, early stopping, and checkpoints that resume at any step."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Generic, Protocol, TypeAlias, TypeVar

import numpy as np
import torch
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.record_writer import RecordWriter
from torch import Tensor, nn

from langview.errors import RunError
from langview.io import Location
from langview.training.checkpoints import TrainState, read_checkpoint, read_result, snapshot, write_checkpoint
from langview.training.config import TrainerConfig
from langview.training.devices import choose_device, choose_dtype, mixed_precision
from langview.training.worker import Worker

Batch = TypeVar("Batch")
Sums: TypeAlias = dict[str, tuple[Tensor, Tensor]]
"""For each measure, its weighted sum over a batch and the sum of the weights, which may be 0."""

_SECONDS_BETWEEN_REPORTS = 0.5


class Task(Protocol[Batch]):
    """What is being fitted. It is built alike in every worker, with its network on the device."""

    @property
    def network(self) -> nn.Module: ...

    loss_weights: Mapping[str, float]
    """The loss is the sum of these measures' means, each times its weight."""
    skips_parameters: bool
    """Whether some parameters get no gradient, which DDP must then look for."""
    notes: dict[str, Any]
    """JSON to keep in the checkpoint. All workers' notes are merged at the end of an epoch."""

    def optimizer(self) -> torch.optim.Optimizer: ...

    def batches(self, epoch: int, first_step: int) -> Iterator[Batch]:
        """Give this worker's part of each step that is left. Every worker must give the same number."""
        ...

    def validation_batches(self) -> Iterator[Batch]: ...

    def calibrate(self, batch: Batch) -> None:
        """Look at the very first batch, before any update."""
        ...

    def measure(self, network: Callable[..., Any], batch: Batch) -> Sums:
        """Run `network` once. The names and their order must not depend on the batch."""
        ...

    def selection_metric(self, validation: Mapping[str, float | None]) -> tuple[float, ...] | None:
        """Rank an epoch, higher being better. With None the latest is kept, and nothing stops early."""
        ...


def train(
    make_task: Callable[[Worker, torch.device], Task[Batch]],
    config: TrainerConfig,
    checkpoint: Location,
    logs: Location,
    worker: Worker,
) -> TrainState:
    """Train to the end, from the checkpoint if there is one. The result is the checkpoint's part `kept`.

    Rank 0 reports `steps` now and then, `saved` with it where a checkpoint is there to go on from, and `state`
    after each epoch.
    """
    device = choose_device(config.device, alone=worker.count == 1)
    return _Loop(make_task(worker, device), config, checkpoint, logs, worker, device).run()


def measure_weights(
    make_task: Callable[[Worker, torch.device], Task[Batch]],
    config: TrainerConfig,
    checkpoint: Location,
    worker: Worker,
) -> dict[str, float]:
    """Give the means over a task's validation batches, with the weights that a checkpoint has kept."""
    device = choose_device(config.device, alone=worker.count == 1)
    task = make_task(worker, device)
    task.network.load_state_dict(read_result(checkpoint)[1])
    totals, _ = _validation_totals(task, worker, device, choose_dtype(config.precision, device))
    return {name: total / weight for name, (total, weight) in totals.items() if weight}


class _Loop(Generic[Batch]):
    def __init__(
        self,
        task: Task[Batch],
        config: TrainerConfig,
        checkpoint: Location,
        logs: Location,
        worker: Worker,
        device: torch.device,
    ) -> None:
        self.task, self.config, self.checkpoint, self.logs, self.worker = task, config, checkpoint, logs, worker
        self.device, self.dtype = device, choose_dtype(config.precision, device)
        self.optimizer = task.optimizer()
        self.peak_rates = [group["lr"] for group in self.optimizer.param_groups]
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.dtype == torch.float16)
        self.state = TrainState()
        self.kept: dict[str, Tensor] = {}
        self._restore()
        self.network: nn.Module = task.network
        if worker.count > 1:
            self.network = nn.parallel.DistributedDataParallel(
                task.network, find_unused_parameters=task.skips_parameters
            )
        self.saved_at = self.reported_at = time.monotonic()

    @property
    def steps(self) -> int:
        return len(self.state.history) * self.config.steps_per_epoch + self.state.step

    def run(self) -> TrainState:
        if self.worker.is_rank_zero and not self.steps:
            self.logs.delete_tree()
        if self.worker.is_rank_zero:
            self.worker.report({"steps": self.steps})
        while not self.state.finished:
            self._train_epoch()
            self._close_epoch(self._validate())
        return self.state

    def _train_epoch(self) -> None:
        state = self.state
        began = time.monotonic() - state.seconds
        self.network.train()
        for batch in self.task.batches(len(state.history), state.step):
            if not self.steps:
                self.task.calibrate(batch)
            _add(state.sums, self._update(batch))
            state.step += 1
            now = time.monotonic()
            state.seconds = now - began
            if self.worker.is_rank_zero and now - self.saved_at >= self.config.checkpoint_seconds:
                self._save()
                self.worker.report({"steps": self.steps, "saved": True})
            if self.worker.is_rank_zero and now - self.reported_at >= _SECONDS_BETWEEN_REPORTS:
                self.reported_at = now
                self.worker.report({"steps": self.steps})

    def _update(self, batch: Batch) -> dict[str, tuple[float, float]]:
        # Seeding every step makes dropout repeat after a resume, with no generator state to save.
        torch.manual_seed(int(np.random.default_rng([self.config.seed, self.steps, self.worker.rank]).integers(2**63)))
        if self.config.schedule is not None:
            for group, peak in zip(self.optimizer.param_groups, self.peak_rates, strict=True):
                group["lr"] = self.config.schedule(peak, self.steps)
        with mixed_precision(self.device, self.dtype):
            sums = self.task.measure(self.network, batch)
        totals = _by_name(sums, self.worker.total(_stacked(sums)))
        # Each mean is over the whole batch, however unevenly it fell. DDP then divides by the number of workers.
        terms = [
            sums[name][0] * (weight * self.worker.count / (totals[name][1] or 1.0))
            for name, weight in self.task.loss_weights.items()
        ]
        if not all(math.isfinite(totals[name][0]) for name in self.task.loss_weights):
            raise RunError(f"the loss is no longer a number at step {self.steps + 1}. Lower the learning rate.")
        self.optimizer.zero_grad()
        self.scaler.scale(torch.stack(terms).sum()).backward()
        if self.config.max_gradient_norm is not None:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.network.parameters(), self.config.max_gradient_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return totals

    def _validate(self) -> dict[str, float | None]:
        if self.worker.count > 1:
            for buffer in self.task.network.buffers():  # rank 0's running statistics are the ones that are saved
                torch.distributed.broadcast(buffer, 0)
        totals, notes = _validation_totals(self.task, self.worker, self.device, self.dtype)
        self.state.notes |= notes
        return self._means(totals)

    def _close_epoch(self, validation: dict[str, float | None]) -> None:
        state, config = self.state, self.config
        epoch = len(state.history) + 1
        row = {f"train_{name}": mean for name, mean in self._means(state.sums).items()}
        row |= {f"validation_{name}": mean for name, mean in validation.items()}
        metric = self.task.selection_metric(validation)
        to_beat = self.task.selection_metric(_validation_of(state.kept)) if state.kept_epoch else None
        if metric is None or to_beat is None or metric > to_beat:
            state.kept_epoch = epoch
            self.kept = snapshot(self.task.network.state_dict()) if self.worker.is_rank_zero else {}
        place = {"epoch": epoch, "kept_epoch": state.kept_epoch, "steps": self.steps, "seconds": state.seconds}
        state.history.append(place | row)
        state.step, state.sums, state.seconds = 0, {}, 0.0
        state.finished = epoch >= config.epochs or epoch - state.kept_epoch >= (config.patience or math.inf)
        if self.worker.is_rank_zero:
            _log_epoch(self.logs, epoch, row | {"train_learning_rate": self.optimizer.param_groups[0]["lr"]})
            self._save()
            self.worker.report({"steps": self.steps, "saved": not state.finished, "state": state})

    def _means(self, sums: Mapping[str, tuple[float, float]]) -> dict[str, float | None]:
        means = {name: total / weight if weight else None for name, (total, weight) in sums.items()}
        terms = [
            weight * mean for name, weight in self.task.loss_weights.items() if (mean := means.get(name)) is not None
        ]
        return ({"loss": sum(terms)} if terms else {}) | means

    def _save(self) -> None:
        parts = {"kept": self.kept}
        if not self.state.finished:
            states = self.optimizer.state_dict()["state"]
            parts["network"] = self.task.network.state_dict()
            parts["optimizer"] = {f"{at}.{name}": value for at in states for name, value in states[at].items()}
        self.state.loss_scale = self.scaler.state_dict()
        write_checkpoint(self.checkpoint, self.state, parts)
        self.saved_at = time.monotonic()

    def _restore(self) -> None:
        found = read_checkpoint(self.checkpoint)
        # No worker may write before all have read; and were one to miss the checkpoint, they would part ways.
        if len(set(self.worker.gather(found and (len(found[0].history), found[0].step)))) > 1:
            raise RunError(f"{self.checkpoint}: the workers see different files. They must share the workspace.")
        if found is None:
            return
        self.state, parts = found
        self.kept = parts.get("kept", {})
        if self.state.finished:
            return
        self.task.network.load_state_dict(parts["network"])
        states: dict[int, dict[str, Tensor]] = {}
        for key, value in parts.get("optimizer", {}).items():
            at, _, name = key.partition(".")
            states.setdefault(int(at), {})[name] = value
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": states})
        if self.state.loss_scale:
            self.scaler.load_state_dict(self.state.loss_scale)


def _validation_totals(
    task: Task[Batch], worker: Worker, device: torch.device, dtype: torch.dtype
) -> tuple[dict[str, tuple[float, float]], dict[str, Any]]:
    """Give all workers' sums, and their notes."""
    network = task.network.eval()
    own: dict[str, tuple[float, float]] = {}
    with torch.no_grad(), mixed_precision(device, dtype):
        for batch in task.validation_batches():
            sums = task.measure(network, batch)
            _add(own, _by_name(sums, _stacked(sums)))
    totals: dict[str, tuple[float, float]] = {}
    notes: dict[str, Any] = {}
    for part, its_notes in worker.gather((own, task.notes)):
        _add(totals, part)
        notes |= its_notes
    return totals, notes


def _stacked(sums: Sums) -> Tensor:
    return torch.stack([part.detach().float() for part in itertools.chain(*sums.values())]).view(-1, 2)


def _by_name(sums: Sums, stacked: Tensor) -> dict[str, tuple[float, float]]:
    return {name: (total, weight) for name, (total, weight) in zip(sums, stacked.tolist(), strict=True)}


def _add(totals: dict[str, tuple[float, float]], more: Mapping[str, tuple[float, float]]) -> None:
    for name, (total, weight) in more.items():
        before = totals.get(name, (0.0, 0.0))
        totals[name] = before[0] + total, before[1] + weight


def _validation_of(row: Mapping[str, float | None]) -> dict[str, float | None]:
    return {name.removeprefix("validation_"): mean for name, mean in row.items() if name.startswith("validation_")}


def _log_epoch(folder: Location, epoch: int, values: Mapping[str, float | None]) -> None:
    """Write scalars for TensorBoard. A name's first word is its group: `train_loss` shows as `train/loss`.

    Each epoch has its own file, so that they can lie in a bucket and a resumed run repeats no point.
    """
    event = Event(wall_time=time.time(), step=epoch)
    for name, value in values.items():
        if value is not None:
            event.summary.value.add(tag=name.replace("_", "/", 1), simple_value=value)
    with (folder / f"events.out.tfevents.{epoch:06d}").staged() as path:
        writer = RecordWriter(str(path))
        for record in (Event(wall_time=event.wall_time, file_version="brain.Event:2"), event):
            writer.write(record.SerializeToString())
        writer.close()
