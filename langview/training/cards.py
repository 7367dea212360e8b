"""Model cards: the JSON file that says what a folder of trained weights holds, and marks it as whole."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, Self

from pydantic import ValidationError

from langview.errors import InputError
from langview.io import Location
from langview.records import Record
from langview.training.checkpoints import TrainState
from langview.workspace.files import json_bytes, read_versioned

FORMAT_VERSION = 2
"""Format 2 only adds fields to format 1, each with a default that keeps an older model as it was."""
WEIGHTS = "weights.safetensors"
HISTORY = "history.json"


class ModelCard(Record):
    FILE: ClassVar[str]
    WHAT: ClassVar[str]
    """What messages call the model."""

    kept_epoch: int

    @classmethod
    def read(cls, folder: Location) -> Self | None:
        """Give a folder's card, or None where it has none."""
        values = read_versioned(folder / cls.FILE, FORMAT_VERSION, f"the {cls.WHAT}")
        try:
            return None if values is None else cls.model_validate(values)
        except ValidationError as error:
            raise InputError(f"{folder / cls.FILE}: this does not describe a {cls.WHAT}.") from error

    @classmethod
    def read_whole(cls, folder: Location) -> Self | None:
        """Give the card only if the weights that it describes are there too."""
        card = cls.read(folder)
        return card if card and card.is_whole(folder) else None

    @abstractmethod
    def is_whole(self, folder: Location) -> bool: ...

    @contextlib.contextmanager
    def replacing(self, folder: Location) -> Iterator[None]:
        """Write the weights within this. The old card goes first and this comes last, so a crash never mixes them."""
        (folder / self.FILE).delete()
        yield
        (folder / self.FILE).write_bytes(json_bytes(self.model_dump(mode="json")))


class PortableCard(ModelCard):
    """The card of a folder that needs no workspace: itself, one file of weights, and the history."""

    format: int = FORMAT_VERSION
    key: str
    """Names the weights."""
    inputs: str
    """Names the data and the settings."""
    epochs: int
    measures: dict[str, int | float | None]
    """The kept epoch's row of the history."""
    swept: dict[str, Any] | None = None
    """Where it is the best trial of a sweep: the settings that were searched, as overrides."""

    @abstractmethod
    def key_of(self, weights: bytes) -> str: ...

    def read_weights(self, folder: Location) -> bytes:
        file = folder / WEIGHTS
        try:
            data = file.read_bytes()
        except FileNotFoundError as error:
            raise InputError(f"{file}: the {self.WHAT}'s weights are missing. Copy the folder again.") from error
        if self.key_of(data) != self.key:
            raise InputError(f"{file}: these are not the weights that {self.FILE} describes. Copy the folder again.")
        return data

    def is_whole(self, folder: Location) -> bool:
        try:
            self.read_weights(folder)
        except InputError:
            return False
        return True


def write_weights(folder: Location, data: bytes, state: TrainState) -> None:
    (folder / WEIGHTS).write_bytes(data)
    (folder / HISTORY).write_bytes(json_bytes(state.history))
