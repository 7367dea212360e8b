"""`selector.json`: what a portable folder holds, and what it was made from."""

from typing import Any, Literal

from pydantic import ValidationError

from langview.config.train import EGOVLP, RANDOM_WEIGHTS, EncoderSettings
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.records import Record
from langview.sampling import FrameSpec
from langview.workspace import Run, Workspace
from langview.workspace.files import read_versioned

CARD = "selector.json"
WEIGHTS = "weights.safetensors"
HISTORY = "history.json"
FORMAT_VERSION = 1


class PinnedEncoder(EncoderSettings):
    identity: str
    """Names the pretrained weights: a commit on the Hub, or a hash of the files."""

    @property
    def frame_spec(self) -> FrameSpec:
        return FrameSpec(self.frames, self.size, self.fit)

    @property
    def is_on_the_hub(self) -> bool:
        return self.model != EGOVLP and not pretrained.is_stored(self.model)

    @property
    def token_key(self) -> str:
        """Names the frozen encoder's tokens. Weights in a file are known by their hash, wherever they lie."""
        name = self.model if self.is_on_the_hub else None
        return digest("tokens", 1, name, self.identity, self.frames, self.size, self.fit, self.precision)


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


def pin_encoder(workspace: Workspace, settings: EncoderSettings) -> PinnedEncoder:
    """Settle which weights the settings mean, in terms that hold in any worker."""
    model, revision, checkpoint = settings.model, settings.revision, settings.checkpoint

    def pinned(identity: str, **absolute: str) -> PinnedEncoder:
        return PinnedEncoder.model_validate(settings.model_dump() | absolute | {"identity": identity})

    if model != EGOVLP and checkpoint is not None:
        raise InputError(f"`train.encoder.checkpoint` is only for `train.encoder.model={EGOVLP}`, not for {model}.")
    if model == EGOVLP and checkpoint is None:
        raise InputError(
            "the paper's encoder needs EgoVLPv2's weights, which its authors publish at "
            "github.com/facebookresearch/EgoVLPv2. Name the file with `--set train.encoder.checkpoint=FILE`, "
            f"or give `{RANDOM_WEIGHTS}` for an untrained encoder."
        )
    if checkpoint == RANDOM_WEIGHTS:
        return pinned(RANDOM_WEIGHTS)
    if checkpoint is not None:
        file = Location.of(checkpoint)
        if not file.is_file():
            raise InputError(f"{file}: there is no checkpoint here.")
        return pinned(workspace.identity_of(file.uri), checkpoint=file.uri)
    if pretrained.is_stored(model):
        return pinned(workspace.identity_of(model), model=Location.of(model).uri)
    return pinned(workspace.revision_of(model, revision))
