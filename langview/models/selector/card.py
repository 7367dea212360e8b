"""`selector.json`: what a portable folder holds, and what it was made from."""

import hashlib
from typing import Any, Literal

from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.models.encoders.pinned import PinnedEncoder
from langview.models.selector.ready import ReadyCard
from langview.records import Record
from langview.training.cards import PortableCard
from langview.workspace import Run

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
    known_views: int = 0
    """How many training views it keeps, to tell footage that it knows. With 0 it treats all footage alike."""


class Teacher(Record):
    """One source of the labels' scores."""

    name: str
    scorer: str | None = None
    model: str | None = None
    revision: str | None = None


class Lessons(Record):
    """What taught a selector. It holds no path, so that the folder can be shared."""

    teachers: tuple[Teacher, ...]
    takes: int
    clips: int
    corrections: int
    """How many of those clips people had corrected."""
    start: str
    """`ready`, `scratch` or `trained`."""
    earlier: "Lessons | None" = None
    """What taught the trained selector from which it started."""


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
    footage: tuple[str, ...] = ()
    """The key of one view of each of both, by which another workspace knows them."""
    ready: ReadyCard | None = None
    """Where there is one, the network gives a correction to its logits."""
    start: str | None = None
    """The key of the selector from which training started."""
    is_unchanged: bool = False
    """Whether it chooses as that one does, since training did no better on the validation clips."""
    taught_by: Lessons | None = None

    @property
    def corrected_clips(self) -> int:
        """How many of its training clips people had corrected."""
        return self.taught_by.corrections if self.taught_by else 0

    def key_of(self, weights: bytes) -> str:
        return weights_key(weights, self.encoder, self.ready)


def weights_key(weights: bytes, encoder: PinnedEncoder, ready: ReadyCard | None) -> str:
    """Name the weights, with the encoder that they were fitted to and the selector that they correct."""
    fitted_to = encoder.identity, encoder.frames, encoder.size, encoder.fit, *([ready.key] if ready else [])
    return digest(hashlib.sha256(weights).hexdigest(), *fitted_to)


def shares_pass(encoder: PinnedEncoder, ready: ReadyCard | None) -> bool:
    """Say whether an encoder's tokens are those that the ready selector's image-text model gives anyway."""
    if ready is None or encoder.learn or (encoder.fit, encoder.precision) != ("squash", "auto"):
        return False
    return (encoder.identity, encoder.frames, encoder.size) == (ready.identity, ready.frames, ready.size)


def read_card(folder: Location) -> Card | None:
    return Card.read(folder)


def card_of(run: Run) -> Card:
    card = read_card(run.selector)
    if card is None:
        raise InputError(f"{run.folder}: the run {run.name!r} has no selector. Run `langview train` first.")
    return card


def readme(card: Card) -> str:
    """Say what a folder holds and what taught it, as a page of the Hugging Face Hub does."""
    lines = ["---", "library_name: langview", "---", "", "# A LangView selector", ""]
    lines += [
        "It chooses the best camera for each moment. `langview select WORK --model FOLDER` applies it.",
        "",
    ]
    lessons = card.taught_by
    while lessons:
        start = {"ready": "the ready selector", "trained": "a trained selector"}.get(lessons.start, "random weights")
        lines.append(
            f"- From {start}, it learnt {lessons.clips:,} clips of {lessons.takes:,} takes. "
            f"People had corrected {lessons.corrections:,} of them."
        )
        for teacher in lessons.teachers:
            details = ", ".join(
                each for each in (teacher.scorer, teacher.model, teacher.revision) if each and each != teacher.name
            )
            lines.append(f"  - Scores by {teacher.name}" + (f" ({details})" if details else ""))
        lessons = lessons.earlier
    if card.is_unchanged:
        lines.append("- That did no better on the validation clips, so it chooses as it did at the start.")
    if (accuracy := card.measures.get("validation_accuracy")) is not None:
        lines.append(f"- It agrees with the labels of {accuracy:.0%} of the validation clips.")
    return "\n".join(lines) + "\n"
