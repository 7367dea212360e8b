"""`step_model.json`: what a step model's folder holds, what it was made from, and its vocabulary."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import ValidationError

from langview.config.steps import StepsSettings
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.metrics.words import words
from langview.models.selector.card import WEIGHTS
from langview.models.steps.features import FeatureSpec
from langview.records import Record
from langview.workspace import Run, Workspace
from langview.workspace.files import read_versioned

CARD = "step_model.json"
SELECTOR = "selector"
FORMAT_VERSION = 1


class Shape(Record):
    """What the training data settles about the network."""

    features: int
    words: tuple[str, ...]
    mean_length: float
    """Of a step, as a fraction of its video."""


class StepCard(Record):
    format: int = FORMAT_VERSION
    key: str
    """The SHA-256 of the weights."""
    inputs: str
    """Names the features, the steps and the settings."""
    takes: str | None = None
    """The stamp of the takes that it learnt from. None for a model of feature files."""
    recipe: dict[str, Any]
    shape: Shape
    sight: FeatureSpec | None
    """How to make features from pixels. None for a model of feature files."""
    features_per_second: float
    epochs: int
    kept_epoch: int
    measures: dict[str, int | float | None]
    swept: dict[str, Any] | None = None
    """Where it is the best trial of a sweep: the settings that were searched, as overrides."""

    @property
    def settings(self) -> StepsSettings:
        return StepsSettings.model_validate(self.recipe)


def folder_in(run: Run) -> Location:
    return run.folder / "steps"


def model_folder(model: PathLike, name: str = "main") -> Location:
    """Say where a step model would be: in a workspace's run, or in the folder itself."""
    return folder_in(Workspace.open(model).run(name)) if Workspace.is_at(model) else Location.of(model)


def has_step_model(model: PathLike, name: str = "main") -> bool:
    return (model_folder(model, name) / CARD).is_file()


def read_card(folder: Location) -> StepCard | None:
    values = read_versioned(folder / CARD, FORMAT_VERSION, "the step model")
    if values is None:
        return None
    try:
        card = StepCard.model_validate(values)
        StepsSettings.model_validate(card.recipe)
    except ValidationError as error:
        raise InputError(f"{folder / CARD}: this does not describe a step model.") from error
    return card


def weights_key(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_weights(folder: Location, card: StepCard) -> bytes:
    file = folder / WEIGHTS
    if not file.is_file() or weights_key(data := file.read_bytes()) != card.key:
        raise InputError(f"{file}: the weights that {CARD} describes are not here. Copy the folder again.")
    return data


def is_whole(folder: Location, card: StepCard) -> bool:
    try:
        read_weights(folder, card)
    except InputError:
        return False
    needs_selector = card.sight is not None and card.sight.selector is not None
    return not needs_selector or (folder / SELECTOR / WEIGHTS).is_file()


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
