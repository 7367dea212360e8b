"""A trained selector's weights, loaded."""

import functools

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.torch import load

from langview.config.train import Device
from langview.io import Location
from langview.models.encoders.encoder import Encoder, FeatureExtractor, build_encoder, load_encoder
from langview.models.selector.card import Card
from langview.models.selector.features import Features
from langview.models.selector.layers.network import Network

_CLIPS_AT_ONCE = 64


class TrainedNetwork:
    def __init__(self, folder: Location, card: Card) -> None:
        self._card = card
        self.weights = load(card.read_weights(folder))
        self.heads = Network(card.architecture).eval()
        self.heads.load_state_dict({name: self.weights[name] for name in self.heads.state_dict()})

    def logits(self, features: Features) -> NDArray[np.float64]:
        """Give spans x views, with NaN where a view has no picture."""
        result = features.prior.copy()
        for first in range(0, len(result), _CLIPS_AT_ONCE):
            some = features.tokens[first : first + _CLIPS_AT_ONCE]
            present = torch.tensor([[grid is not None for grid in grids] for grids in some])
            if not present.any():
                continue
            inputs = torch.from_numpy(np.stack([grid for grids in some for grid in grids if grid is not None])).float()
            with torch.inference_mode():
                vectors = inputs.flatten(1) if self._card.encoder.learn else self.heads.embed(inputs)
                learnt = self.heads.compare(vectors, present) * self.heads.familiarity(inputs, present)
            result[first : first + len(some)] += learnt.numpy()
        return result

    def encoder(self) -> Encoder:
        """Give the encoder with this selector's weights: those in its folder, or else the pretrained ones."""
        if self._card.encoder_layout is None:
            return load_encoder(self._card.encoder)
        assert self.whole.encoder is not None
        return self.whole.encoder

    def extractor(self, device: Device) -> FeatureExtractor:
        """Where the encoder learnt, give a view's vector as a grid of one cell: the paper's head needs every token."""
        precision = self._card.encoder.precision
        if not self._card.encoder.learn:
            return FeatureExtractor.pooling(self.encoder(), precision, device)
        network = self.whole
        return FeatureExtractor(network, lambda frames: network.embed(frames)[:, None, None, None], precision, device)

    @functools.cached_property
    def whole(self) -> Network:
        """All layers, where the folder holds the encoder's weights too."""
        assert self._card.encoder_layout is not None
        network = Network(self._card.architecture, build_encoder(self._card.encoder, self._card.encoder_layout))
        network.load_state_dict(self.weights)
        return network.eval()
