"""Ordered steps with summaries, for feature files, a workspace's takes, one take, or a plain video.

Without a step model, steps are equal parts or lie between change points, and the first captioner describes each.
"""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from langview import runtime
from langview.config import Settings, load_settings
from langview.datasets.building import probe_take, read_one_take
from langview.datasets.device_files import VIDEO_SUFFIXES
from langview.datasets.manifest import AnalysisCache
from langview.datasets.plan import TakePlan, ViewPlan
from langview.datasets.readers.values import parse_name, tidy
from langview.errors import InputError
from langview.inference.executor import Executor, ViewSpans
from langview.inference.stage import Stage, one_query_per_clip
from langview.io import Location, PathLike, pretrained
from langview.metrics.segments import Floats, Segments, intersections
from langview.models.captioners.engines import captioner_stage, resolve
from langview.models.captioners.finetuning.card import with_tuning
from langview.models.selector import card as selectors
from langview.models.steps import pooling
from langview.models.steps.card import CARD, SELECTOR, model_folder, read_card
from langview.models.steps.features import (
    STAGE,
    FeatureFolder,
    FeatureSpec,
    TakeEncoder,
    ViewScores,
    of_steps,
    read_features,
    selector_folder,
)
from langview.models.steps.formats import VideoFilter, Videos, read_truth, split_of
from langview.models.steps.untrained import untrained_spans
from langview.records import Problem, Step, Take
from langview.runtime.progress import log, progress
from langview.training.resources import device_for
from langview.workspace import OutputCache, Run, Workspace

if TYPE_CHECKING:
    from langview.models.steps.network import StepModel

_UNTRAINED = {
    "auto": "equal parts, unless a video has plain change points",
    "equal": "equal parts",
    "change_points": "what lies between change points",
}


def steps_of_take(
    take: Take,
    settings: Settings,
    *,
    model: "PathLike | None" = None,
    name: str = "main",
    scores: ViewScores | None = None,
) -> tuple[list[Step], list[Problem]]:
    """Give one take's steps, without Ray. `scores` weigh the views where `model` brings no selector."""
    found, problems = Predictor(settings, model, name).of_takes([take], scores=scores)
    if take.name not in found:
        raise InputError(problems[0].reason)
    return found[take.name].steps(), problems


def check_source(place: Location, annotations: Location | None, chosen: VideoFilter) -> None:
    """Refuse, before any model is fetched, a source that is missing or an option that it has no use for."""
    is_workspace = Workspace.is_at(place)
    holds_features = not is_workspace and _holds_features(place)
    if annotations is not None and not holds_features:
        raise InputError(f"{place}: --annotations is for .npy features, and there are none here.")
    if chosen.split is not None and not is_workspace and annotations is None:
        raise InputError("--split is for a workspace, or for features with --annotations.")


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

    def of_source(
        self, place: Location, annotations: Location | None, chosen: VideoFilter
    ) -> tuple[Videos, list[Problem]]:
        if self.card is None:
            log.info("There is no step model, so the steps are %s.", _UNTRAINED[self._settings.steps.method])
        if Workspace.is_at(place):
            videos, problems = self._of_workspace(Workspace.open(place), chosen)
        elif _holds_features(place):
            videos, problems = self._of_feature_files(place, annotations, chosen)
        else:
            videos, problems = self._of_footage(place)
        if not videos:
            raise InputError(problems[0].reason)
        return videos, problems

    def of_features(self, features: pooling.Features, duration: float) -> Segments:
        if self.card is not None:
            return self._model.steps(features, duration)
        return Segments.of(untrained_spans(features, duration, self._settings.steps), duration=duration)

    def of_takes(
        self, takes: Sequence[Take], workspace: OutputCache | None = None, scores: ViewScores | None = None
    ) -> tuple[Videos, list[Problem]]:
        """With no workspace, the outputs go to this machine's cache, and so the models run in this process."""
        in_process = workspace is None
        workspace = workspace or OutputCache.on_this_machine("steps")
        executor = Executor(workspace.output_cache, self._settings.media.decoder, in_process)
        encoder = self._encoder(workspace, executor)
        problems, found, unsummarised = encoder.encode(takes), {}, []
        with progress("Finding steps", len(takes), "takes") as advance:
            for take in takes:
                encoded = encoder.features(take, scores)
                if encoded is None:
                    problems.append(Problem(take=take.name, stage=STAGE, reason=f"{take.name}: no view can be read."))
                elif self.card is not None:
                    found[take.name] = self.of_features(pooling.summarise_cells(encoded.pooled), take.duration)
                else:
                    found[take.name] = steps = self.of_features(
                        encoded.pooled.reshape(len(encoded.pooled), -1), take.duration
                    )
                    weights = weights_by_step(steps.spans, encoder.spec.windows(take), encoded.weights)
                    unsummarised.append(StepsToCaption(take, steps.spans, weights))
                advance(1)
        if unsummarised and self._settings.steps.summaries and self._settings.captioners:
            stage = summary_stage(self._settings, workspace, self._run)
            summarised, failures = summarise(unsummarised, stage, executor)
            found |= {each.take.name: steps for each, steps in zip(unsummarised, summarised, strict=True)}
            problems += failures
        return found, problems

    def _of_feature_files(
        self, place: Location, annotations: Location | None, chosen: VideoFilter
    ) -> tuple[Videos, list[Problem]]:
        folder, card = FeatureFolder(place), self.card
        known = read_truth(annotations, chosen.split) if annotations else {}
        names = [name for name in known if place.is_dir() or folder.find(name)] if annotations else [*folder.files]
        names = chosen.among(names or [*folder.files], annotations or place)
        durations = {name: known[name].duration if name in known else None for name in names}
        rate = self._settings.steps.features_per_second or (card.features_per_second if card else 1.0)
        if not all(durations.values()) and self._settings.steps.features_per_second is None:
            log.warning(
                "Taking the features to be %.4g a second. Give --annotations, or set steps.features_per_second.", rate
            )
        videos, problems = {}, []
        with progress("Finding steps", len(names), "videos") as advance:
            for name in names:
                if file := folder.find(name):
                    features = read_features(file, card.shape.features if card else None)
                    videos[name] = self.of_features(features, durations[name] or len(features) / rate)
                else:
                    problems.append(Problem(take=name, stage=STAGE, reason=f"{place} has no {name}.npy."))
                advance(1)
        return videos, problems

    def _of_workspace(self, workspace: Workspace, chosen: VideoFilter) -> tuple[Videos, list[Problem]]:
        takes = {name: workspace.take(name) for name in workspace.pick(chosen.glob)}
        names = [name for name, take in takes.items() if chosen.split in (None, split_of(take))]
        if not names:
            raise InputError(f"{workspace.root}: no take is in the {chosen.split} split.")
        return self.of_takes([takes[name] for name in chosen.among(names, workspace.root)], workspace)

    def _of_footage(self, place: Location) -> tuple[Videos, list[Problem]]:
        if place.is_dir():
            take, problems = read_one_take(place, load_settings(self._settings, {"import.transcribe": False}))
        else:
            take, problems = _plain_video(place)
        videos, more = self.of_takes([take])
        return videos, problems + more

    def _encoder(self, workspace: OutputCache, executor: Executor) -> TakeEncoder:
        train = self._settings.train
        # The cluster may have GPUs where this process has none.
        device = train.device if executor.in_process else device_for(train, runtime.current_hardware())
        if self.card is None:
            return TakeEncoder(
                FeatureSpec.of(self._selector_card, workspace, self._settings), self._selector, executor, device
            )
        if self.card.sight is None:
            raise InputError(f"{self._folder}: this step model learnt from feature files, so it cannot read footage.")
        return TakeEncoder(self.card.sight, self._folder / SELECTOR, executor, device)

    @functools.cached_property
    def _model(self) -> "StepModel":
        from langview.models.steps.network import StepModel

        assert self.card is not None
        return StepModel(self._folder, self.card)


@dataclass(frozen=True, eq=False)
class StepsToCaption:
    take: Take
    spans: Floats
    weights: Floats
    """Steps x views."""

    def by_view(self, stage: Stage) -> list[tuple[list[int], ViewSpans]]:
        """Give each step to the best of the views that were recording, and the steps that each view got."""
        views = self.take.views
        sees = np.array([[stage.frames.sees(view, span) for view in views] for span in self.spans.tolist()])
        best = np.where(sees, self.weights, -1).argmax(1)
        steps = {view: np.flatnonzero(best == view).tolist() for view in np.unique(best).tolist()}
        return [(own, ViewSpans(self.take.name, views[view], self.spans[own].tolist())) for view, own in steps.items()]


def weights_by_step(spans: Floats, windows: Floats, weights: Floats) -> Floats:
    return intersections(spans, windows) @ weights


def first_sentence(caption: str) -> str:
    """A captioner often runs on until its tokens are spent, in the middle of a later sentence."""
    return re.split(r"(?<=[a-z]{2}[.!?]) (?=[A-Z])", tidy(caption), maxsplit=1)[0]


def summary_stage(settings: Settings, workspace: OutputCache, tuned_in: tuple[Workspace, Run] | None) -> Stage:
    hardware = runtime.current_hardware(settings.wants_gpus)
    captioner = resolve(settings.captioners[0], settings.label, workspace, hardware)
    if tuned_in is not None:
        (captioner,) = with_tuning([captioner], settings, *tuned_in)
    return captioner_stage(captioner, hardware, one_query_per_clip, workspace)


def summarise(
    takes: Sequence[StepsToCaption], stage: Stage, executor: Executor
) -> tuple[list[Segments], list[Problem]]:
    by_view = [each.by_view(stage) for each in takes]
    problems, summarised = of_steps(executor.run_spans(stage, [spans for own in by_view for _, spans in own])), []
    for each, own in zip(takes, by_view, strict=True):
        texts = [""] * len(each.spans)
        for steps, spans in own:
            for step, caption in zip(steps, executor.read_spans(stage, spans), strict=True):
                texts[step] = first_sentence(caption) if isinstance(caption, str) else ""
        summarised.append(Segments.of(each.spans, texts, each.take.duration))
    return summarised, problems


def _holds_features(place: Location) -> bool:
    if not place.exists():
        raise InputError(f"{place}: there is no such file or folder.")
    endings = {entry.location.suffix for entry in place.entries()} if place.is_dir() else {place.suffix}
    return ".npy" in endings and not endings & VIDEO_SUFFIXES


def _plain_video(file: Location) -> tuple[Take, list[Problem]]:
    name = parse_name(file.stem)
    plan = TakePlan(name, file, [ViewPlan(name, (file,))])
    if not (views := probe_take(plan, AnalysisCache())):
        raise InputError(plan.problems[0].reason)
    return Take(name=name, views=tuple(views), clips=()), plan.problems
