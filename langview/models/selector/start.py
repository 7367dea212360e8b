"""What a selector's training starts from: the ready selector, a trained one, or random weights."""

import functools
from dataclasses import dataclass

from langview.config import Settings, load_settings
from langview.config.train import Device, EncoderSettings, TrainSettings
from langview.errors import InputError
from langview.io import Location
from langview.models.encoders.backbones import named_backbone
from langview.models.encoders.pinned import PinnedEncoder, pin_encoder
from langview.models.selector.card import Card, shares_pass
from langview.models.selector.features import FeatureStages, encoder_stage, token_stage
from langview.models.selector.inference import load_extractor
from langview.models.selector.ready import READY, ReadyCard
from langview.models.selector.sources import find_selector_for, names_the_ready_one
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log
from langview.workspace import Run, Workspace

SCRATCH = "scratch"


@dataclass(frozen=True)
class Start:
    encoder: PinnedEncoder
    ready: ReadyCard | None = None
    """Where there is one, the network learns a correction to it."""
    trained: tuple[Location, Card] | None = None
    """The folder and the card of the selector whose weights are the first."""

    @property
    def key(self) -> str | None:
        """Names the selector that training has to beat."""
        return self.trained[1].key if self.trained else self.ready.key if self.ready else None

    def made(self, card: Card) -> bool:
        return (card.encoder.identity, card.start) == (self.encoder.identity, self.key)

    def stages(self, device: Device, hardware: Hardware | None) -> FeatureStages:
        """Give those that training reads. Where the encoder learns, that is only the ready selector's."""
        own = None if shares_pass(self.encoder, self.ready) else token_stage(self.encoder, device)
        if own and self.trained:  # the folder may be the only place that has the encoder's weights
            own = encoder_stage(own.key, self.encoder, functools.partial(load_extractor, *self.trained), device)
        return FeatureStages.of(self.ready, own, device, hardware)

    def settings(self, given: Settings) -> Settings:
        """A trained selector brings its own encoder and head. Its card may be anybody's, so no name is taken over."""
        if self.trained is None:
            return given
        head = self.trained[1].architecture.head
        return load_settings(given, {"train.head": head, "train.encoder.learn": self.encoder.learn})


def start_name(settings: TrainSettings) -> str:
    """Give `ready`, `scratch`, or what names a trained selector."""
    if settings.start is None:
        return READY if settings.encoder.model is None and settings.head != "paper" else SCRATCH
    is_a_word = names_the_ready_one(settings.start) or settings.start.lower() == SCRATCH
    return settings.start.lower() if is_a_word else settings.start


def pin_start(workspace: Workspace, run: Run, settings: Settings) -> Start:
    """Settle which weights the settings mean, in terms that hold in any worker."""
    name, encoder = start_name(settings.train), settings.train.encoder
    if name == SCRATCH:
        return Start(pin_encoder(workspace, encoder))
    if name != READY:
        return _from_trained(workspace, run, name, settings.train)
    if settings.train.head == "paper":
        raise InputError("the paper's head learns from scratch. Leave out `train.start`, or `train.head`.")
    ready = ReadyCard.pin(workspace, settings.label.encoder)
    if encoder == EncoderSettings():
        shared = {"model": ready.encoder, "identity": ready.identity, "frames": ready.frames, "size": ready.size}
        return Start(PinnedEncoder.model_validate(shared), ready)
    return Start(pin_encoder(workspace, encoder.model_copy(update={"model": encoder.model or ready.encoder})), ready)


def _from_trained(workspace: Workspace, run: Run, name: str, settings: TrainSettings) -> Start:
    found = find_selector_for(run, name, other=True)
    if found.folder == run.selector:
        raise InputError(f"{run.selector}: a selector cannot start from itself. Give the new one another --name.")
    kept = found.kept_in(workspace)
    assert kept.folder is not None and isinstance(kept.card, Card)
    named_backbone(settings.encoder)
    named = settings.encoder.model_dump(exclude_defaults=True)
    if unused := [key for key in named if named[key] != getattr(kept.card.encoder, key)]:
        log.warning("`train.encoder.%s` is not used: %s brings its own encoder.", unused[0], found.title)
    return Start(kept.card.encoder, kept.card.ready, (kept.folder, kept.card))
