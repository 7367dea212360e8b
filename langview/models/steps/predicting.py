"""Ordered steps with summaries, by a step model or without one."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from langview import runtime
from langview.config import Settings
from langview.config.steps import StepsSettings
from langview.errors import InputError
from langview.io import Location, PathLike, pretrained
from langview.models.selector import card as selectors
from langview.models.selector.job import device_for
from langview.models.steps import pooling, summaries
from langview.models.steps.asking import STAGE, Asker
from langview.models.steps.card import CARD, SELECTOR, model_folder, read_card
from langview.models.steps.changes import change_points, without_pauses
from langview.models.steps.features import Sight, ViewScores, Watcher, selector_folder
from langview.models.steps.formats import Videos
from langview.models.steps.segments import Floats, Segments
from langview.records import Problem, Step, Take
from langview.runtime.progress import progress
from langview.workspace import Workspace

if TYPE_CHECKING:
    from langview.models.steps.inference import StepModel


def steps_of_take(
    take: Take,
    settings: Settings,
    *,
    model: "PathLike | None" = None,
    name: str = "main",
    scores: ViewScores | None = None,
) -> tuple[list[Step], list[Problem]]:
    """Give one take's steps, without Ray. `scores` weigh the views where `model` brings no selector."""
    found, problems = Predictor(settings, model, name).of_takes([take], asker_for_one_take(settings), scores)
    if take.name not in found:
        raise InputError(problems[0].reason)
    return found[take.name].steps(), problems


def asker_for_one_take(settings: Settings) -> Asker:
    cache = Workspace.create(Location.of(pretrained.cache_folder()) / "steps")
    return Asker(cache, settings.media.decoder, on_ray=False)


def untrained_spans(features: pooling.Features, duration: float, settings: StepsSettings) -> Floats:
    if len(features) > settings.max_windows:
        features = pooling.resample(features, pooling.evenly(settings.max_windows))
    shortest = max(1, math.ceil(settings.min_seconds / duration * len(features) - 1e-6))
    exact = features.astype(np.float64)
    parts = without_pauses(exact, change_points(exact, settings.penalty, shortest))
    return np.asarray(np.array(parts) / len(features) * duration)


class Predictor:
    """Uses what `model` holds: a step model, or else a selector to weigh the views, or neither."""

    def __init__(self, settings: Settings, model: "PathLike | None", name: str) -> None:
        self._settings = settings
        self._folder = Location.of(pretrained.cache_folder()) if model is None else model_folder(model, name)
        self.card = None if model is None else read_card(self._folder)
        workspace = Workspace.open(model) if model is not None and Workspace.is_at(model) else None
        self._run = (workspace, workspace.run(name)) if workspace else None
        self._selector = selector_folder(*self._run) if self._run else self._folder
        self._selector_card = None if model is None else selectors.read_card(self._selector)
        if model is not None and not (self.card or self._run or self._selector_card):
            raise InputError(
                f"{self._folder}: this is not a workspace, and has neither {CARD} nor a selector's {selectors.CARD}."
            )

    def of_features(self, features: pooling.Features, duration: float) -> Segments:
        if self.card is not None:
            return self._model.steps(features, duration)
        return Segments.of(untrained_spans(features, duration, self._settings.steps), duration=duration)

    def of_takes(
        self, takes: Sequence[Take], asker: Asker, scores: ViewScores | None = None
    ) -> tuple[Videos, list[Problem]]:
        watcher = self._watcher(asker)
        problems, found, unsummarised = watcher.look(takes), {}, []
        with progress("Finding steps", len(takes), "takes") as advance:
            for take in takes:
                seen = watcher.seen(take, scores)
                if seen is None:
                    problems.append(Problem(take=take.name, stage=STAGE, reason=f"{take.name}: no view can be read."))
                elif self.card is not None:
                    found[take.name] = self.of_features(pooling.summarise_cells(seen.pooled), take.duration)
                else:
                    found[take.name] = steps = self.of_features(
                        seen.pooled.reshape(len(seen.pooled), -1), take.duration
                    )
                    merit = summaries.merit_by_step(steps.spans, watcher.sight.windows(take), seen.merit)
                    unsummarised.append(summaries.Unsummarised(take, steps.spans, merit))
                advance(1)
        if unsummarised and self._settings.steps.summaries:
            stage = summaries.summary_stage(self._settings, asker, self._run)
            summarised, failures = summaries.summarise(unsummarised, stage, asker)
            found |= {each.take.name: steps for each, steps in zip(unsummarised, summarised, strict=True)}
            problems += failures
        return found, problems

    def _watcher(self, asker: Asker) -> Watcher:
        train = self._settings.train
        # The cluster may have GPUs where this process has none.
        device = device_for(train, runtime.current_hardware()) if asker.on_ray else train.device
        if self.card is None:
            return Watcher(
                Sight.of(self._selector_card, asker.workspace, self._settings), self._selector, asker, device
            )
        if self.card.sight is None:
            raise InputError(f"{self._folder}: this step model learnt from feature files, so it cannot read footage.")
        return Watcher(self.card.sight, self._folder / SELECTOR, asker, device)

    @functools.cached_property
    def _model(self) -> "StepModel":
        from langview.models.steps.inference import StepModel

        assert self.card is not None
        return StepModel(self._folder, self.card)
