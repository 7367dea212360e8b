"""`selector.json`: what a portable folder holds, and what it was made from."""

import hashlib
from typing import Any, Literal

from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder
from langview.records import Record
from langview.training.cards import PortableCard
from langview.workspace import Run, Workspace

CARD = "selector.json"


class Architecture(Record):
    head: Literal["attention", "paper"]
    tokens: tuple[int, ...]
    """What the head gets of one view: times, rows, columns and channels."""
    views: int | None
    """The most that the head takes, or None for any number."""
    pose_outputs: int
    """0 where there is no pose head."""
    dropout: float


class Card(PortableCard):
    FILE = CARD
    WHAT = "selector"

    encoder: PinnedEncoder
    encoder_layout: dict[str, Any] | None
    """How to build the encoder, where its weights are in the folder. Otherwise they come from the Hub."""
    architecture: Architecture
    settings: dict[str, Any]
    trained_on: tuple[str, ...] = ()
    """A digest of the first name of each take that it learnt from."""
    validated_on: tuple[str, ...] = ()
    """The same for the takes that chose its epoch."""

    def key_of(self, weights: bytes) -> str:
        return weights_key(weights, self.encoder)


def weights_key(weights: bytes, encoder: PinnedEncoder) -> str:
    """Name the weights, with the encoder that they were fitted to."""
    return digest(hashlib.sha256(weights).hexdigest(), encoder.identity, encoder.frames, encoder.size, encoder.fit)


def read_card(folder: Location) -> Card | None:
    return Card.read(folder)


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
