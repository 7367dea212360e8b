"""An encoder's settings, tied to exact weights. Nothing here imports torch."""

from typing import Any

from pydantic import Field

from langview.config.train import EGOVLP, EncoderSettings
from langview.errors import InputError
from langview.io import pretrained
from langview.keys import digest
from langview.models.encoders.backbones import ENCODERS, Backbone, EgoVLP, Transformers, named_backbone
from langview.registry import TRUSTED_MODULES
from langview.video.sampling import FrameSpec
from langview.workspace import OutputCache


class PinnedEncoder(EncoderSettings):
    model: str
    identity: str
    """Names the pretrained weights: a commit on the Hub, or a hash of the files."""
    plugin: str | None = Field(default=None, exclude_if=lambda path: path is None)
    """The `package.module:Name` of a kind that is not ours."""

    def backbone(self) -> Backbone:
        """Give its kind. A selector's card may be anybody's, so it alone makes us import nothing."""
        if self.plugin is None:
            return (EgoVLP if self.model == EGOVLP else Transformers)(self)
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


def pin_encoder(workspace: OutputCache, settings: EncoderSettings) -> PinnedEncoder:
    """Settle which weights the settings mean, in terms that hold in any worker."""
    return PinnedEncoder.model_validate(settings.model_dump() | named_backbone(settings)._pin(workspace))
