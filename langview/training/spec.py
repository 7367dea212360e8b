"""`TrainSpec`: all that the trainer must be told to train one model.

A spec is pickled to every worker and read by the driver, so it holds no pixels and no weights, and its module
imports torch only within `task` and `export`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

from langview.config import Settings
from langview.io import Location
from langview.training.cards import ModelCard, PortableCard
from langview.training.checkpoints import TrainState
from langview.training.config import TrainerConfig
from langview.training.worker import Worker

if TYPE_CHECKING:
    import torch

    from langview.training.loop import Task

CardT = TypeVar("CardT", bound=ModelCard)
PortableCardT = TypeVar("PortableCardT", bound=PortableCard)


@dataclass(frozen=True, kw_only=True)
class TrainSpec(ABC, Generic[CardT]):
    UNIT: ClassVar[str] = "steps"
    """What the progress bar counts."""

    folder: Location
    """Holds the checkpoint."""
    logs: Location

    @property
    @abstractmethod
    def checkpoint(self) -> Location:
        """Its path names all that it depends on, so that only the same training resumes from it."""

    @property
    @abstractmethod
    def config(self) -> TrainerConfig: ...

    @property
    def title(self) -> str:
        return "Training"

    @abstractmethod
    def announce(self) -> None:
        """Tell the user what will be learnt from, and what the data leaves to be desired."""

    @abstractmethod
    def task(self, worker: Worker, device: "torch.device") -> "Task[Any]":
        """Build the network, its batches and its losses, in a worker."""

    @abstractmethod
    def export(self, state: TrainState, weights: dict[str, "torch.Tensor"], folder: Location) -> CardT:
        """Write the kept weights into `folder` as their users load them, and give the card."""

    def as_exported(self, state: TrainState, measures: dict[str, float]) -> dict[str, float]:
        """Turn the kept weights' measures on some data into those of what `export` writes, if that is another."""
        return measures

    def __call__(self, worker: Worker) -> TrainState:
        """Do one worker's part of the training."""
        from langview.training.loop import train

        return train(self.task, self.config, self.checkpoint, self.logs, worker)


@dataclass(frozen=True, kw_only=True)
class PortableSpec(TrainSpec[PortableCardT]):
    """The spec of a model that is small enough to sweep, and whose result is a portable folder."""

    swept: dict[str, Any] | None = None
    """Where it is a trial of a sweep: the settings that were searched, as overrides."""

    @property
    @abstractmethod
    def inputs(self) -> str:
        """Names the data and the settings."""

    @abstractmethod
    def with_settings(self, settings: Settings) -> Self:
        """Give the spec that learns from the same data by other settings."""

    def card_fields(self, state: TrainState) -> dict[str, Any]:
        """Give the fields of a `PortableCard`, but for its key."""
        outcome = {"epochs": len(state.history), "kept_epoch": state.kept_epoch, "measures": state.kept}
        return {"inputs": self.inputs, "swept": self.swept} | outcome
