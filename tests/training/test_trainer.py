"""The trainer with a model of its own: one weight, whose loss falls by 1 for each unit that it rises."""

from dataclasses import dataclass

import pytest
import torch

from langview.errors import InputError, RunError
from langview.io import Location
from langview.training.cards import ModelCard
from langview.training.config import Cosine, TrainerConfig
from langview.training.resources import Resources
from langview.training.spec import TrainSpec
from langview.training.trainer import fit, publish
from langview.training.worker import Worker

ONE_CPU = Resources(1, 1)


class SlopeCard(ModelCard):
    FILE = "slope.json"
    WHAT = "slope"

    weight: float

    def is_whole(self, folder):
        return True


class SlopeTask:
    skips_parameters = False

    def __init__(self):
        self.network, self.loss_weights, self.notes = torch.nn.Linear(1, 1, bias=False), {"fall": 1.0}, {}
        torch.nn.init.zeros_(self.network.weight)

    def optimizer(self):
        return torch.optim.SGD(self.network.parameters(), lr=1.0)

    def batches(self, epoch, first_step):
        return iter([torch.ones(1)] * (2 - first_step))

    def validation_batches(self):
        return iter([])

    def calibrate(self, batch):
        pass

    def measure(self, network, batch):
        return {"fall": (-network(batch).sum(), batch.sum())}

    def selection_metric(self, validation):
        return None


@dataclass(frozen=True)
class SlopeSpec(TrainSpec):
    schedule: object = None

    @property
    def checkpoint(self):
        return self.folder / "checkpoint.safetensors"

    @property
    def config(self):
        return TrainerConfig(epochs=2, steps_per_epoch=2, schedule=self.schedule, device="cpu", precision="float32")

    def announce(self):
        pass

    def task(self, worker, device):
        return SlopeTask()

    def export(self, state, weights, folder):
        card = SlopeCard(kept_epoch=state.kept_epoch, weight=weights["weight"].item())
        with card.replacing(folder):
            return card


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("langview.training.trainer.launch", lambda spec, *_: spec(Worker()))
    return Location.of(tmp_path)


# The weight is the sum of the four rates. Half a cosine gives 1, (2 + sqrt 2) / 4, 1 / 2 and (2 - sqrt 2) / 4.
@pytest.mark.parametrize(("schedule", "weight"), [(None, 4.0), (Cosine(4), 2.5)])
def test_a_new_spec_trains_by_its_schedule_and_only_once(folder, monkeypatch, schedule, weight):
    spec = SlopeSpec(schedule, folder=folder, logs=folder / "logs")
    assert len(fit(spec, ONE_CPU).history) == 2
    assert publish(spec, folder / "model") == SlopeCard.read_whole(folder / "model")
    assert SlopeCard.read(folder / "model").weight == pytest.approx(weight)
    monkeypatch.setattr("langview.training.trainer.launch", lambda *_: pytest.fail("a worker was started"))
    assert fit(spec, ONE_CPU).finished


def test_a_checkpoint_that_the_workers_did_not_finish_is_no_result(folder, monkeypatch):
    def stop_after_an_epoch(report):
        if "state" in report:
            raise KeyboardInterrupt

    spec = SlopeSpec(folder=folder, logs=folder / "logs")
    with pytest.raises(KeyboardInterrupt):
        spec(Worker(report=stop_after_an_epoch))
    monkeypatch.setattr("langview.training.trainer.launch", lambda *_: None)  # as if they wrote to another disk
    with pytest.raises(RunError, match="The workers must share the workspace"):
        fit(spec, ONE_CPU)


def test_a_crash_while_weights_are_replaced_leaves_no_card(folder):
    with SlopeCard(kept_epoch=1, weight=1).replacing(folder):
        pass
    with pytest.raises(KeyboardInterrupt), SlopeCard(kept_epoch=1, weight=2).replacing(folder):
        raise KeyboardInterrupt
    assert SlopeCard.read(folder) is None


def test_the_card_of_something_else_is_named(folder):
    (folder / "slope.json").write_bytes(b'{"kept_epoch": 1}')
    with pytest.raises(InputError, match=r"slope\.json: this does not describe a slope"):
        SlopeCard.read(folder)
