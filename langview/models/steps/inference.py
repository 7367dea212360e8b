"""Applying a trained step model. It is small, so it runs on the CPU of the process that asks."""

import torch
from safetensors.torch import load

from langview.errors import InputError
from langview.io import Location
from langview.metrics.segments import Segments
from langview.models.steps import pooling
from langview.models.steps.card import CARD, StepCard, Vocabulary
from langview.models.steps.network import StepNetwork, chosen_queries, subjects


class StepModel:
    def __init__(self, folder: Location, card: StepCard) -> None:
        self._settings, self._vocabulary = card.settings, Vocabulary(card.shape.words)
        self._network = StepNetwork(self._settings, card.shape).eval()
        try:
            self._network.load_state_dict(load(card.read_weights(folder)))
        except RuntimeError as error:
            raise InputError(f"{folder / CARD}: this does not describe the weights beside it.") from error

    @torch.inference_mode()
    def steps(self, features: pooling.Features, duration: float) -> Segments:
        resampled = pooling.resample(features, pooling.evenly(self._settings.positions))
        layers, memory = self._network(torch.from_numpy(resampled)[None])
        ((chosen, spans),) = chosen_queries(layers[-1], self._settings.max_overlap)
        queries = torch.tensor(chosen)
        written = self._network.captions.write(subjects(layers[-1], memory, torch.zeros_like(queries), queries))
        return Segments.of(spans * duration, [self._vocabulary.decode(words) for words in written], duration)
