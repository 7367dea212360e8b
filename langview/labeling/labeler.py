"""The chosen scorers with their models: what each model is asked, in which pass, and the labels that follow."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from langview.config.captioners import CaptionerSettings
from langview.config.label import LabelSettings
from langview.errors import InputError
from langview.inference.executor import Clips, Executor
from langview.inference.monitor import ExecutionResult
from langview.inference.placement import schedule_passes
from langview.inference.stage import Stage
from langview.keys import digest
from langview.labeling.combination import Combination, Source, contenders
from langview.labeling.consensus import Marks
from langview.labeling.forecast import Rates, with_costs
from langview.labeling.labels import take_labels
from langview.labeling.scorers import Answers, Queries, Scored, chosen_scorers, own_models, scorer_recipe
from langview.models.captioners.engines import captioner_stage, output_key
from langview.records import Take
from langview.runtime.hardware import Hardware
from langview.scores import Scores
from langview.workspace import OutputCache, TakeLabels


@dataclass(frozen=True)
class _Reader:
    """One scorer, and the keys of the outputs that it scores."""

    queries: Queries
    keys: tuple[str, ...]


def _read_scores(workspace: OutputCache, take: Take, readers: Sequence[_Reader]) -> list[Scored]:
    """Give each scorer's clips x models x views. The encoder's tokens stay on disk, and its numbers are read once."""

    @functools.cache
    def without_bytes(key: str, column: int) -> Answers:
        return workspace.outputs(key).read(take.views[column], with_bytes=False)

    def scored(reader: _Reader) -> Scored:
        scorer = reader.queries.scorer
        answers = (
            workspace.outputs(key).read(view) if scorer._reads_bytes else without_bytes(key, column)
            for key in reader.keys
            for column, view in enumerate(take.views)
        )
        scores, captions = scorer.score(take, answers)
        shape = len(reader.keys), len(take.views), len(take.clips)
        return (
            scores.reshape(shape).transpose(2, 0, 1),
            None if captions is None else captions.reshape(shape).transpose(2, 0, 1),
        )

    return list(map(scored, readers))


@dataclass(frozen=True)
class _AllQueries:
    """The queries of all the scorers that share a model."""

    each: tuple[Queries, ...]

    def __call__(self, take: Take) -> list[tuple[str, ...]]:
        by_clip = zip(*(queries(take) for queries in self.each), strict=True)
        return [tuple(dict.fromkeys(query for queries in asked for query in queries)) for asked in by_clip]


@dataclass(frozen=True, eq=False)
class _Contenders:
    """Marks the views that the captioners are to see. Each worker reads the cheap scores itself."""

    workspace: OutputCache
    readers: Sequence[_Reader]
    cheap: Combination
    margin: float

    def __call__(self, take: Take) -> Marks:
        scores = np.concatenate([scores for scores, _ in _read_scores(self.workspace, take, self.readers)], axis=1)
        return contenders(self.cheap.cheap_mean(scores), self.margin)


class Labeler:
    """Labels takes by the scorers of the `label` section.

    Args:
        workspace: Holds the models' outputs.
        settings: The `label` section.
        models: Those of `label_models`, resolved.

    Attributes:
        recipe: Names all that shapes the labels, besides the takes.
        has_cascade: Whether the scorers' own models decide which views the captioners see.
    """

    def __init__(self, workspace: OutputCache, settings: LabelSettings, models: Sequence[CaptionerSettings]) -> None:
        self._workspace, self.models = workspace, tuple(models)
        own = {model.name for model in own_models(settings)}
        self._captioners = [model.name for model in models if model.name not in own]
        if lacking := own - {model.name for model in models}:  # a plug-in has changed since these were stored
            raise InputError(f"the scorers' model {min(lacking)} is not among those of the run.")
        keys = {model.name: output_key(model, workspace) for model in models}
        self._askers: dict[str, list[Queries]] = {name: [] for name in keys}
        self._readers: list[_Reader] = []
        self._source_models: list[str] = []
        sources, cheap, scorers = list[Source](), list[_Reader](), chosen_scorers(settings)
        for chosen in scorers:
            names = [model.name for model in chosen.models] or self._captioners
            queries = Queries(workspace, chosen.settings)
            for name in names:
                self._askers[name].append(queries)
            self._readers.append(_Reader(queries, tuple(keys[name] for name in names)))
            cheap += self._readers[-1:] if chosen.models else []
            self._source_models += names
            sources += [Source(chosen.name, chosen.weight, queries.scorer.unit, not chosen.models)] * len(names)
        self.has_cascade = bool(settings.cascade and own and self._captioners)
        margin, rule = settings.cascade_margin, scorers[0].settings.aggregate
        self._combination = Combination(sources, rule, margin if self.has_cascade else None)
        cheap_alone = Combination([source for source in sources if not source.is_costly])
        self._contenders = _Contenders(workspace, cheap, cheap_alone, margin) if self.has_cascade else None
        rules = [scorer_recipe(chosen.settings) for chosen in scorers]
        combined = rules[0] if len(rules) == 1 else [rules, dataclasses.asdict(self._combination)]
        self.recipe = digest(list(keys.items()), combined)
        self._frames = {stage.name: stage.frames for stages in self.passes() for stage in stages}

    def passes(self, hardware: Hardware | None = None) -> list[list[Stage]]:
        """Give the stages of the scorers' own models, and then the captioners'. With no hardware, only to plan by."""
        own, captioners = list[Stage](), list[Stage]()
        for model in self.models:
            stage = captioner_stage(model, hardware, _AllQueries(tuple(self._askers[model.name])), self._workspace)
            if model.name in self._captioners:
                captioners.append(dataclasses.replace(stage, views=self._contenders))
            else:
                own.append(stage)
        return [stages for stages in (own, captioners) if stages]

    def run(self, executor: Executor, clips: Clips, hardware: Hardware, rates: Rates) -> ExecutionResult:
        """Ask each model what it has not answered yet. Measured `rates` share the GPUs out better."""
        first, *later = (with_costs(stages, rates) for stages in self.passes(hardware if clips.picked else None))
        try:
            for stages in later if not hardware.can_grow else ():
                schedule_passes(stages, hardware)
        except InputError:  # a captioner that never fits must not be refused only after hours of the first pass
            if executor.backlog(first, clips).units:
                raise
        result = executor.run(first, clips)
        for stages in later:
            result.add(executor.run(stages, clips))
        return result

    def scored(self, take: Take) -> tuple[Scored, Marks]:
        """Score a take by the stored outputs, and mark the narrated clips that lack a score which a try could bring.

        What a captioner once said of a view that is now dropped does not count, so the order of work changes nothing.
        """
        parts = _read_scores(self._workspace, take, self._readers)
        scores: Scores = np.concatenate([scores for scores, _ in parts], axis=1)
        asked, captions = self._combination.asked(scores), None
        scores[~asked] = np.nan
        if any(texts is not None for _, texts in parts):
            texts = [np.full(own.shape, None, object) if texts is None else texts for own, texts in parts]
            captions = np.concatenate(texts, axis=1)
            captions[~asked] = None
        unfinished = np.zeros(len(take.clips), bool)
        for index, source, view in np.argwhere(np.isnan(scores) & asked).tolist():
            clip, frames = take.clips[index], self._frames[self._source_models[source]]
            unfinished[index] |= bool(clip.narrations) and frames.sees(take.views[view], clip.span)
        return (scores, captions), unfinished

    def labels(self, take: Take, scored: Scored) -> TakeLabels:
        return take_labels(take, self._source_names(), scored, self._combination)

    def _source_names(self) -> list[str]:
        """Name a source by its model. Where scorers share that, name it by its scorer, or if need be by both."""
        models, scorers = self._source_models, [source.scorer for source in self._combination.sources]
        names = []
        for model, scorer in zip(models, scorers, strict=True):
            is_clear = scorers.count(scorer) == 1 and scorer not in models
            names.append(model if models.count(model) == 1 else scorer if is_clear else f"{scorer}:{model}")
        return names
