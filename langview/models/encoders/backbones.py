"""The kinds of encoder: what one is, and our own two. Nothing here imports torch until layers are built."""

import abc
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from langview.config.section import is_import_path
from langview.config.train import DINOV2, EGOVLP, RANDOM_WEIGHTS, EncoderSettings
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.registry import Plugin, Registry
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
            checkpoint: A local copy of `train.encoder.checkpoint`. None where that is unset, or in `rebuild`.

        Returns:
            A module from views x frames x RGB x height x width, to views x times x rows x columns x channels.

        Raises:
            InputError: The checkpoint does not fit.
        """

    def describe(self, layers: Any) -> dict[str, Any]:
        """Say what a selector's card must keep to make these layers again.

        Args:
            layers: What `build` gave.

        Returns:
            JSON for `rebuild`, with the `mean` and `std` by which pixels are normalised.
        """
        return {"mean": list(self.mean), "std": list(self.std)}

    def rebuild(self, description: Mapping[str, Any]) -> "nn.Module":
        """Make the layers for a selector's weights. Override it where the checkpoint decides their sizes.

        Args:
            description: What `describe` gave.

        Returns:
            Layers like those that were described.
        """
        return self.build(None)

    def save_memory(self, layers: Any) -> None:
        """Have layers that learn work their activations out again in the backward pass, if they can.

        Args:
            layers: What `build` or `rebuild` gave.
        """

    def _weights(self) -> tuple[str, str | None] | None:
        """Give the name and the revision of what `build` needs a local copy of."""
        return (self.settings.checkpoint, None) if self.settings.checkpoint else None

    def _pin(self, cache: OutputCache) -> dict[str, str]:
        """Give the `identity` of the weights, and the settings that must change to hold in any worker."""
        path, file = ENCODERS.path(str(self.settings.model)), self._checkpoint()
        identities = [cache.identity_of(uri) for uri in file.values()]
        identity = digest(path, self.recipe(self.settings.options, _OPTIONS), identities)
        return file | {"identity": identity, "plugin": path}

    def _checkpoint(self) -> dict[str, str]:
        if not self.settings.checkpoint:
            return {}
        if not (file := Location.of(self.settings.checkpoint)).is_file():
            raise InputError(f"{file}: there is no checkpoint here.")
        return {"checkpoint": file.uri}


class EgoVLP(Backbone):
    """The paper's encoder."""

    def build(self, checkpoint: Path | None) -> "nn.Module":
        from langview.models.encoders import egovlp

        shape = self.settings.frames, self.settings.size
        return egovlp.load(checkpoint, *shape) if checkpoint else egovlp.SpaceTimeTransformer(*shape)

    def describe(self, layers: Any) -> dict[str, Any]:
        return super().describe(layers) | {EGOVLP: layers.sizes}

    def rebuild(self, description: Mapping[str, Any]) -> "nn.Module":
        from langview.models.encoders import egovlp

        return egovlp.SpaceTimeTransformer(**description[EGOVLP])

    def save_memory(self, layers: Any) -> None:
        layers.recompute = True

    def _weights(self) -> tuple[str, str | None] | None:
        return None if self.settings.checkpoint == RANDOM_WEIGHTS else super()._weights()

    def _pin(self, cache: OutputCache) -> dict[str, str]:
        if self.settings.checkpoint is None:
            raise InputError(
                "the paper's encoder needs EgoVLPv2's weights, which its authors publish at "
                "github.com/facebookresearch/EgoVLPv2. Name the file with `--set train.encoder.checkpoint=FILE`, "
                f"or give `{RANDOM_WEIGHTS}` for an untrained encoder."
            )
        file = {} if self.settings.checkpoint == RANDOM_WEIGHTS else self._checkpoint()
        return file | {"model": EGOVLP, "identity": cache.identity_of(file["checkpoint"]) if file else RANDOM_WEIGHTS}


class Transformers(Backbone):
    """Any `train.encoder.model` that names no other kind: weights for transformers, on the Hub or in a folder."""

    def build(self, checkpoint: Path | None) -> "nn.Module":
        from langview.models.encoders import transformers

        assert checkpoint is not None
        return transformers.load(checkpoint, self.settings)

    def describe(self, layers: Any) -> dict[str, Any]:
        return super().describe(layers) | dict(layers.description)

    def rebuild(self, description: Mapping[str, Any]) -> "nn.Module":
        from langview.models.encoders import transformers

        return transformers.rebuild(description)

    def save_memory(self, layers: Any) -> None:
        if layers.model.supports_gradient_checkpointing:
            layers.model.gradient_checkpointing_enable({"use_reentrant": False})

    def _weights(self) -> tuple[str, str | None]:
        return self.settings.model or DINOV2, self.settings.revision

    def _pin(self, cache: OutputCache) -> dict[str, str]:
        model = self.settings.model or DINOV2
        if self.settings.checkpoint is not None:
            raise InputError(f"`train.encoder.checkpoint` is only for `train.encoder.model={EGOVLP}`, not for {model}.")
        if pretrained.is_stored(model):
            return {"model": Location.of(model).uri, "identity": cache.identity_of(model)}
        return {"model": model, "identity": cache.revision_of(model, self.settings.revision)}


ENCODERS: Registry[Backbone] = Registry("encoder", Backbone, {EGOVLP: f"{__name__}:EgoVLP"})


def named_backbone(settings: EncoderSettings) -> Backbone:
    """Import the kind that the user's own settings name. Cards that have the same are trusted from then."""
    model = settings.model
    is_named = model and (is_import_path(model) or ENCODERS.spelling(model))
    return (ENCODERS.get(str(model)) if is_named else Transformers)(settings)
