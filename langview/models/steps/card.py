"""`step_model.json`: what a step model's folder holds, what it was made from, and its vocabulary."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import field_validator

from langview.config.steps import StepsSettings
from langview.io import Location, PathLike
from langview.metrics.words import words
from langview.models.steps.features import FeatureSpec
from langview.records import Record
from langview.training.cards import WEIGHTS, PortableCard
from langview.workspace import Run, Workspace

CARD = "step_model.json"
SELECTOR = "selector"


class Shape(Record):
    """What the training data settles about the network."""

    features: int
    words: tuple[str, ...]
    mean_length: float
    """Of a step, as a fraction of its video."""


class StepCard(PortableCard):
    FILE = CARD
    WHAT = "step model"

    takes: str | None = None
    """The stamp of the takes that it learnt from. None for a model of feature files."""
    recipe: dict[str, Any]
    shape: Shape
    sight: FeatureSpec | None
    """How to make features from pixels. None for a model of feature files."""
    features_per_second: float

    @field_validator("recipe")
    @classmethod
    def _is_a_recipe(cls, recipe: dict[str, Any]) -> dict[str, Any]:
        StepsSettings.model_validate(recipe)
        return recipe

    @property
    def settings(self) -> StepsSettings:
        return StepsSettings.model_validate(self.recipe)

    def key_of(self, weights: bytes) -> str:
        return weights_key(weights)

    def is_whole(self, folder: Location) -> bool:
        needs_selector = self.sight is not None and self.sight.selector is not None
        return super().is_whole(folder) and (not needs_selector or (folder / SELECTOR / WEIGHTS).is_file())


def folder_in(run: Run) -> Location:
    return run.folder / "steps"


def model_folder(model: PathLike, name: str = "main") -> Location:
    """Say where a step model would be: in a workspace's run, or in the folder itself."""
    return folder_in(Workspace.open(model).run(name)) if Workspace.is_at(model) else Location.of(model)


def has_step_model(model: PathLike, name: str = "main") -> bool:
    return (model_folder(model, name) / CARD).is_file()


def read_card(folder: Location) -> StepCard | None:
    return StepCard.read(folder)


def weights_key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


END, UNKNOWN, FIRST_WORD = 0, 1, 2
"""`END` also begins a sentence."""
MAX_WORDS = 30
_MAX_VOCABULARY = 5000


def common_words(sentences: Iterable[str]) -> tuple[str, ...]:
    counts = Counter(word for sentence in sentences for word in words(sentence))
    return tuple(word for word, _ in counts.most_common(_MAX_VOCABULARY))


class Vocabulary:
    def __init__(self, known: Sequence[str]) -> None:
        self._words = known
        self._numbers = {word: number for number, word in enumerate(known, FIRST_WORD)}

    def encode(self, sentence: str) -> list[int]:
        """A step with no words has no end either, so it teaches the head nothing."""
        numbers = [self._numbers.get(word, UNKNOWN) for word in words(sentence)[:MAX_WORDS]]
        return [*numbers, END] if numbers else []

    def decode(self, numbers: Sequence[int]) -> str:
        text = ""
        for word in (self._words[number - FIRST_WORD] for number in numbers[: [*numbers, END].index(END)]):
            # A script without spaces is one whose words come apart again with none between them.
            is_unspaced = words(text[-1:] + word) == [text[-1:], word] and not (text[-1:].isascii() or word.isascii())
            text += word if is_unspaced or not text else f" {word}"
        return text
