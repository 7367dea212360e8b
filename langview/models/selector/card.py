"""`selector.json`: what a portable folder holds, and what it was made from."""

from typing import Any, Literal

from pydantic import ValidationError

from langview.errors import InputError
from langview.io import Location
from langview.models.encoders.pinned import PinnedEncoder
from langview.records import Record
from langview.workspace import Run, Workspace
from langview.workspace.files import read_versioned

CARD = "selector.json"
WEIGHTS = "weights.safetensors"
HISTORY = "history.json"
FORMAT_VERSION = 1


class Architecture(Record):
    head: Literal["attention", "paper"]
    tokens: tuple[int, ...]
    """What the head gets of one view: times, rows, columns and channels."""
    views: int | None
    """The most that the head takes, or None for any number."""
    pose_outputs: int
    """0 where there is no pose head."""
    dropout: float


class Card(Record):
    format: int = FORMAT_VERSION
    key: str
    """Names the weights, with the encoder that they were fitted to."""
    encoder: PinnedEncoder
    encoder_layout: dict[str, Any] | None
    """How to build the encoder, where its weights are in the folder. Otherwise they come from the Hub."""
    architecture: Architecture
    inputs: str
    """Names the labels, the footage and the settings."""
    settings: dict[str, Any]
    epochs: int
    kept_epoch: int
    measures: dict[str, int | float | None]
    """The kept epoch's row of the history."""
    trained_on: tuple[str, ...] = ()
    """A digest of the first name of each take that it learnt from."""
    validated_on: tuple[str, ...] = ()
    """The same for the takes that chose its epoch."""
    swept: dict[str, Any] | None = None
    """Where it is the best trial of a sweep: the settings that were searched, as overrides."""


def read_card(folder: Location) -> Card | None:
    values = read_versioned(folder / CARD, FORMAT_VERSION, "the selector")
    if values is None:
        return None
    try:
        return Card.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{folder / CARD}: this does not describe a selector.") from error


def card_of(run: Run) -> Card:
    card = read_card(run.selector)
    if card is None:
        raise InputError(f"{run.folder}: the run {run.name!r} has no selector. Run `langview train` first.")
    return card


def find_selector(place: Location, name: str) -> tuple[Location, Card]:
    """Give the folder and the card of a portable selector, or of that of a workspace's run."""
    if card := read_card(place):
        return place, card
    if not Workspace.is_at(place):
        raise InputError(f"{place}: this is neither a workspace nor a selector's folder, which has {CARD}.")
    run = Workspace.open(place).run(name)
    return run.selector, card_of(run)
