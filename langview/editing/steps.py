"""The steps that become a cut's chapters: the take's own, those of a file, or predicted ones."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from langview.config import Settings
from langview.datasets.readers.narrations import STEP_COLUMNS, read_steps, steps_in
from langview.datasets.readers.tables import TABLE_SUFFIXES, read_rows
from langview.datasets.readers.values import Columns, normalise_name, parse_name
from langview.editing.scores import Scores
from langview.editing.shots import standardised
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.keys import digest
from langview.models.selector.sources import names_the_ready_one, place_of
from langview.records import Problem, Step, Take
from langview.runtime.hardware import Hardware
from langview.runtime.progress import log

if TYPE_CHECKING:
    from langview.models.steps.card import StepCard

PREDICT = "predict"


@dataclass(frozen=True)
class StepFile:
    location: Location
    by_take: dict[str | None, list[Step]]
    """Under None are the steps of a file that names no take."""

    def of(self, take: str) -> list[Step] | None:
        for other in self.by_take:
            if other is not None and other != take and normalise_name(other) == normalise_name(take):
                log.warning("%s: the steps of %r are not used for take %r.", self.location, other, take)
        return [*self.by_take.get(take, ()), *self.by_take.get(None, ())] or None


@dataclass(frozen=True)
class StepPredictor:
    model: Location | None
    name: str

    def key(self, settings: Settings) -> str:
        """Name all that shapes the steps, but for the take and its scores."""
        if card := self._card():
            return digest(card.key, card.recipe, card.sight and card.sight.model_dump(mode="json"))
        steps, label = settings.steps, settings.label
        return digest(
            str(self.model),
            self.name,
            steps.model_dump(mode="json", include={*steps.marked("features"), *steps.marked("prediction")}),
            label.model_dump(mode="json", include=set(label.marked("answers"))),
            [captioner.recipe(exclude_defaults=True) for captioner in settings.captioners[:1]],
            settings.train.encoder.recipe(exclude_defaults=True),
        )

    def gpus(self, settings: Settings, hardware: Hardware) -> float:
        """Give what one take must reserve: with no step model, a captioner summarises its steps in its own process."""
        captioner = settings.captioners[0] if settings.captioners and settings.steps.summaries else None
        if captioner is None or captioner.engine == "server" or self._card() is not None:
            return 0
        return min(hardware.gpus, 1 if captioner.gpus is None else captioner.gpus)

    def _card(self) -> "StepCard | None":
        from langview.models.steps.card import model_folder, read_card

        return None if self.model is None else read_card(model_folder(self.model, self.name))

    def of(self, take: Take, scores: Scores, settings: Settings) -> tuple[list[Step], list[Problem]]:
        from langview.models.steps.predicting import steps_of_take

        weights = scores.spans, standardised(scores.values)
        return steps_of_take(take, settings, model=self.model, name=self.name, scores=weights)


def step_source(
    steps: "PathLike | None", model: "PathLike | None", name: str, encoding: str | None = "utf-8"
) -> StepFile | StepPredictor | None:
    """Read `--steps`. The word `predict` uses `model` where there is one, and a folder is a step model's."""
    if steps is None:
        return None
    if steps == PREDICT:
        return StepPredictor(None if model is None or names_the_ready_one(model) else place_of(model), name)
    location = Location.of(steps)
    if location.is_dir():
        from langview.models.steps.card import has_step_model

        if not has_step_model(location, name):
            raise InputError(f"{location}: this folder has no step model. `langview steps train` makes one.")
        return StepPredictor(location, name)
    if not location.exists():
        raise InputError(f"{location}: there is no such file. --steps takes a file, a step model or `{PREDICT}`.")
    return StepFile(location, _read(location, encoding))


def with_steps(take: Take, steps: list[Step] | None) -> Take:
    return take if steps is None else take.model_copy(update={"steps": tuple(steps)})


def _read(file: Location, encoding: str | None) -> dict[str | None, list[Step]]:
    if file.suffix == ".json":
        from langview.models.steps.formats import read_predictions

        return {take: segments.steps() for take, segments in read_predictions(file).items()}
    if file.suffix not in TABLE_SUFFIXES:
        return {None: read_steps(file, encoding)}
    by_take: dict[str | None, list[Step]] = {}
    for row in read_rows(file, Columns(STEP_COLUMNS.choices, optional=("take",)), encoding=encoding):
        by_take.setdefault(row.get("take", parse_name), []).extend(steps_in([row]))
    return by_take
