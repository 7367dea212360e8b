"""An encoder's settings, tied to exact weights. Nothing here imports torch."""

from langview.config.train import EGOVLP, RANDOM_WEIGHTS, EncoderSettings
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.video.sampling import FrameSpec
from langview.workspace import Workspace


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
