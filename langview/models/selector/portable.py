"""The portable folder: safetensors and JSON, enough to apply a selector with no workspace."""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.selector.card import CARD, HISTORY, WEIGHTS, Card
from langview.models.selector.job import Job, inputs_key
from langview.records import Problem, Record
from langview.runtime.progress import log
from langview.training.checkpoints import TrainState, read_result, read_state, tensor_bytes
from langview.training.search import shown
from langview.workspace.files import json_bytes


def publish(job: Job, folder: Location, swept: dict[str, Any] | None = None) -> Card:
    """Make a portable folder of the weights that a job's checkpoint has kept."""
    state, weights = read_result(job.checkpoint)
    layout = state.notes["layout"]
    if layout is None and not job.encoder.is_on_the_hub:  # its files may not be where the folder is going
        from langview.models.encoders.encoder import load_encoder

        encoder = load_encoder(job.encoder)
        weights, layout = weights | encoder.state_dict(prefix="encoder."), encoder.layout
    data, first = tensor_bytes(weights), job.workspace.first_names()
    card = Card(
        key=_key(data, job.encoder),
        encoder=job.encoder,
        encoder_layout=layout,
        architecture=state.notes["architecture"],
        inputs=inputs_key(job.settings, job.examples),
        settings=job.settings.model_dump(mode="json"),
        epochs=len(state.history),
        kept_epoch=state.kept_epoch,
        measures=state.kept,
        trained_on=tuple(digest(first.of(take.take)) for take in job.examples.train),
        validated_on=tuple(digest(first.of(take.take)) for take in job.examples.validation),
        swept=swept,
    )
    with replacing(folder / CARD, card):
        write_weights(folder, data, state)
    return card


@contextlib.contextmanager
def replacing(file: Location, card: Record) -> Iterator[None]:
    """The card goes first and comes last, so that a crash never leaves it beside weights that are not its own."""
    file.delete()
    yield
    file.write_bytes(json_bytes(card.model_dump(mode="json")))


def write_weights(folder: Location, data: bytes, state: TrainState) -> None:
    (folder / WEIGHTS).write_bytes(data)
    (folder / HISTORY).write_bytes(json_bytes(state.history))


def keep_if_swept(folder: Location, swept: dict[str, Any] | None, what: str) -> None:
    """Before plain training replaces the model in a folder, copy it aside if a sweep chose it, and say so."""
    if swept is not None:
        chosen = ", ".join(f"{key}={shown(value)}" for key, value in swept.items())
        keep_aside(folder, "swept", f"{what} that a sweep chose ({chosen})")


def keep_aside(folder: Location, prefix: str, what: str) -> None:
    aside = folder.parent / f"{prefix}-{folder.name}"
    aside.delete_tree()
    folder.copy_to(aside)
    log.warning("This replaces the %s. That one is kept in %s.", what, aside)


def read_weights(folder: Location, card: Card) -> bytes:
    try:
        data = (folder / WEIGHTS).read_bytes()
    except FileNotFoundError as error:
        raise InputError(f"{folder / WEIGHTS}: the selector's weights are missing.") from error
    if _key(data, card.encoder) != card.key:
        raise InputError(f"{folder / WEIGHTS}: these are not the weights that {CARD} describes. Copy the folder again.")
    return data


def is_whole(folder: Location, card: Card) -> bool:
    try:
        read_weights(folder, card)
    except InputError:
        return False
    return True


def unreadable_views(job: Job) -> list[Problem]:
    """List the views of which an encoder that learns could not be shown some clip."""
    state = read_state(job.checkpoint)
    notes = state.notes if state else {}
    return [Problem(**note) for name, note in notes.items() if name.startswith("unreadable")]


def _key(weights: bytes, encoder: PinnedEncoder) -> str:
    return digest(hashlib.sha256(weights).hexdigest(), encoder.identity, encoder.frames, encoder.size, encoder.fit)
