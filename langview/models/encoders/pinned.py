"""What a plug-in encoder is, and an encoder's settings tied to exact weights. Nothing here imports torch."""

import abc
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from langview.config.section import is_import_path
from langview.config.train import DINOV2, EGOVLP, RANDOM_WEIGHTS, EncoderSettings
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.registry import TRUSTED_MODULES, Plugin, Registry
from langview.video.sampling import FrameSpec
from langview.workspace import OutputCache

if TYPE_CHECKING:
    from torch import nn

_OPTIONS = "train.encoder.options"


class Backbone(Plugin, abc.ABC):
    """Makes the layers of an encoder. Its `Options` come from `train.encoder.options`.

    Args:
        settings: The `train.encoder` section.

    Attributes:
        mean, std: Of each colour, on a scale from 0 to 1. Pixels are normalised by them.

    Raises:
        InputError: The options are wrong.
    """

    mean: ClassVar[tuple[float, float, float]] = (0.485, 0.456, 0.406)
    std: ClassVar[tuple[float, float, float]] = (0.229, 0.224, 0.225)

    def __init__(self, settings: EncoderSettings) -> None:
        self.settings = settings
        self.options = self.read_options(settings.options, _OPTIONS)

    @abc.abstractmethod
    def build(self, checkpoint: Path | None) -> "nn.Module":
        """Make the layers. Random weights are seeded, so that every worker gets the same.

        Args:
            checkpoint: A local copy of `train.encoder.checkpoint`. None where that is unset, or where a selector's
                weights are loaded next.

        Returns:
            A module from views x frames x RGB x height x width, to views x times x rows x columns x channels.

        Raises:
            InputError: The checkpoint does not fit.
        """


ENCODERS: Registry[Backbone] = Registry("encoder", Backbone, {})
"""Any other `train.encoder.model` is `egovlpv2`, or names weights for transformers."""


class PinnedEncoder(EncoderSettings):
    model: str
    identity: str
    """Names the pretrained weights: a commit on the Hub, or a hash of the files."""
    plugin: str | None = Field(default=None, exclude_if=lambda path: path is None)
    """The `package.module:Name` of a plug-in."""

    def backbone(self) -> Backbone:
        """Give the plug-in. A selector's card may be anybody's, so it alone makes us import nothing."""
        assert self.plugin is not None
        if not ENCODERS.is_trusted(self.plugin):
            raise InputError(
                f"this model's encoder is the plug-in {self.plugin}, which is not installed as one. If you trust its "
                f"code, set {TRUSTED_MODULES}={self.plugin.partition(':')[0]}."
            )
        return ENCODERS.get(self.plugin)(self)

    def __getstate__(self) -> dict[Any, Any]:
        """A worker trusts what the driver does: it imports the class as it unpickles this."""
        is_trusted = self.plugin and ENCODERS.is_trusted(self.plugin)
        return super().__getstate__() | {"plugin": ENCODERS.get(str(self.plugin)) if is_trusted else None}

    @property
    def frame_spec(self) -> FrameSpec:
        return FrameSpec(self.frames, self.size, self.fit)

    @property
    def is_on_the_hub(self) -> bool:
        return self.plugin is None and self.model != EGOVLP and not pretrained.is_stored(self.model)

    @property
    def token_key(self) -> str:
        """Names the frozen encoder's tokens. Weights in a file are known by their hash, wherever they lie."""
        name = self.model if self.is_on_the_hub else None
        return digest("tokens", 1, name, self.identity, self.frames, self.size, self.fit, self.precision)


def named_plugin(settings: EncoderSettings) -> type[Backbone] | None:
    """Import the plug-in that the user's settings name, if they name one. Cards that have it are trusted from then."""
    model = settings.model
    return ENCODERS.get(model) if model and (is_import_path(model) or ENCODERS.spelling(model)) else None


def pin_encoder(workspace: OutputCache, settings: EncoderSettings) -> PinnedEncoder:
    """Settle which weights the settings mean, in terms that hold in any worker."""
    model, revision, checkpoint = settings.model or DINOV2, settings.revision, settings.checkpoint

    def pinned(identity: str, **absolute: str) -> PinnedEncoder:
        return PinnedEncoder.model_validate(
            settings.model_dump() | {"model": model} | absolute | {"identity": identity}
        )

    if plugin := named_plugin(settings):
        path, weights = ENCODERS.path(model), {"checkpoint": _checkpoint(checkpoint)} if checkpoint else {}
        identities = [workspace.identity_of(uri) for uri in weights.values()]
        return pinned(digest(path, plugin.recipe(settings.options, _OPTIONS), identities), plugin=path, **weights)
    if settings.options:
        raise InputError(f"`{_OPTIONS}` is only for a plug-in, not for {model}.")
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
        uri = _checkpoint(checkpoint)
        return pinned(workspace.identity_of(uri), checkpoint=uri)
    if pretrained.is_stored(model):
        return pinned(workspace.identity_of(model), model=Location.of(model).uri)
    return pinned(workspace.revision_of(model, revision))


def _checkpoint(name: str) -> str:
    file = Location.of(name)
    if not file.is_file():
        raise InputError(f"{file}: there is no checkpoint here.")
    return file.uri
