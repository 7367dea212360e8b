"""Running the judge, the detectors and the selectors on the evaluated clips, and measuring the judge's captions."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from langview import runtime
from langview.config import Settings
from langview.config.captioners import CaptionerSettings
from langview.errors import RunError
from langview.evaluation.detectors.plan import DetectorPlan
from langview.evaluation.methods import Array, BaselineSources, Mask, Ranking, Term, save_sources, selector_rankings
from langview.evaluation.scope import Scope, scoped_queries
from langview.evaluation.training_text import TrainingText
from langview.inference.executor import Clips, Executor
from langview.inference.monitor import ExecutionResult
from langview.keys import digest
from langview.metrics.captions import METRICS, Corpus, MetricResults, MetricValues, measure
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.engines import captioner_stage, resolve
from langview.models.captioners.finetuning.card import with_tuning
from langview.models.selector.artifacts import SelectionsArtifact
from langview.models.selector.sources import SelectorSource
from langview.parallel import thread_map
from langview.records import Take
from langview.runtime.progress import log
from langview.training.resources import device_for
from langview.workspace import Run, Workspace
from langview.workspace.files import notes_of, parquet_bytes, read_parquet


@dataclass(frozen=True)
class ModelOutputs:
    judge: CaptionerSettings
    """As resolved, before any tuned weights take its place."""
    is_tuned: bool
    sources: BaselineSources
    descriptions: dict[str, str]
    warnings: list[str]
    problems: int


def run_models(
    workspace: Workspace, run: Run, scope: Scope, settings: Settings, chosen: CaptionerSettings, text: TrainingText
) -> ModelOutputs:
    """Compute the captions and the detections that are missing."""
    hardware, ask = runtime.current_hardware(settings.wants_gpus), functools.partial(scoped_queries, scope.split)
    untuned = resolve(chosen, settings.label, workspace, hardware)
    (judge,) = with_tuning([untuned], settings, workspace, run) if chosen in settings.captioners else (untuned,)
    judge = judge.model_copy(update={"name": "judge"})
    captions = functools.partial(ask, (CAPTION,))
    stages = [captioner_stage(judge, None, captions, workspace)]
    executor, clips = Executor(workspace.output_cache, settings.media.decoder), Clips(workspace.take, scope.picked)
    if executor.backlog(stages, clips).units:
        stages = [captioner_stage(judge, hardware, captions, workspace)]

    vocabulary, warnings = settings.evaluate.vocabulary, list[str]()
    if vocabulary is None and {"hand_object", "snap_angles"} & set(settings.evaluate.detector_baselines):
        vocabulary, warnings = text.vocabulary()
    plan = DetectorPlan(settings.evaluate, vocabulary or ())
    plan.pin(workspace)
    if plan.baselines and executor.backlog([plan.stage(hardware, ask)], clips).units:
        plan.fetch()
    if plan.baselines:
        stages.append(plan.stage(hardware, ask))

    # Side by side, the far cheaper detectors would hold half of the cluster and mostly wait for the judge.
    streamed = ExecutionResult({})
    for stage in stages:
        for problems in executor.run([stage], clips).problems.values():
            streamed.add_problems(problems)
    run.problems.replace_many("evaluate", {take: streamed.problems.get(take, []) for take in scope.picked})
    terms = {name: plan.terms(name) for name in plan.baselines}
    sources = BaselineSources(baselines=terms | {"longest_caption": [Term(key=stages[0].key, query=CAPTION)]})
    save_sources(workspace, sources)
    return ModelOutputs(
        judge=untuned,
        is_tuned=(judge.model, judge.adapter) != (untuned.model, untuned.adapter),
        sources=sources,
        descriptions={name: plan.description(name) for name in plan.baselines},
        warnings=warnings + plan.warnings(),
        problems=sum(map(len, streamed.problems.values())),
    )


def measure_captions(
    workspace: Workspace, scope: Scope, sources: BaselineSources, metrics: tuple[str, ...]
) -> tuple[MetricResults, list[Array]]:
    """Give the metrics, and for each take their values as metrics x clips x views."""
    outputs = workspace.outputs(sources.baselines["longest_caption"][0].key)

    def read(index: int) -> list[list[object]]:
        take = scope.takes[index]
        answers = map(outputs.read, take.views)
        return [[found.get((*clip.span, CAPTION)) for clip in take.clips] for found in answers]

    corpus, present = Corpus([], [], [], []), []
    for take, texts in zip(scope.takes, thread_map(read, range(len(scope.takes)), workspace.threads), strict=True):
        present.append(np.array([[isinstance(text, str) for text in row] for row in texts], bool))
        corpus.captions.extend(text for row in texts for text in row if isinstance(text, str))
        corpus.clip_of.extend((np.nonzero(present[-1])[1] + len(corpus.references)).tolist())
        corpus.references.extend(clip.narrations for clip in take.clips)
        corpus.take_of.extend([take.name] * len(take.clips))
    if not corpus.captions:
        raise RunError(f"{workspace.root}: the judge could caption no view. `langview export WORK problems` says why.")
    content = digest(corpus.captions, corpus.clip_of, corpus.references, corpus.take_of)
    measures = measure(corpus, metrics, functools.partial(_kept_or_measured, workspace, content))
    if not measures.found:
        raise RunError(" ".join(measures.warnings))

    ends = np.cumsum([marks.sum() for marks in present])[:-1]
    parts = np.split(np.stack([found.each for found in measures.found.values()]), ends, axis=1)
    values = [np.full((len(measures.found), *marks.shape), np.nan) for marks in present]
    for array, marks, part in zip(values, present, parts, strict=True):
        array[:, marks] = part
    return measures, [array.transpose(0, 2, 1) for array in values]


def _kept_or_measured(workspace: Workspace, content: str, corpus: Corpus, metric: str) -> MetricValues:
    """Keep each metric's last values: METEOR and spaCy take minutes on a large test set."""
    file = workspace.root / "evaluation" / "metrics" / f"{metric}.parquet"
    if file.exists() and (notes := notes_of(table := read_parquet(file)))["content"] == content:
        return MetricValues(notes["title"], table["value"].to_numpy())
    log.info("Measuring %s on %s captions.", metric, f"{len(corpus.captions):,}")
    found = METRICS[metric](corpus)
    if found.warning is None:
        file.write_bytes(parquet_bytes(pa.table({"value": found.each}), {"content": content, "title": found.title}))
    return found


def update_selections(workspace: Workspace, run: Run, source: SelectorSource, scope: Scope, settings: Settings) -> None:
    """Select anew in each take whose selections are missing, or come from an earlier selector."""
    stale = [name for name in scope.picked if SelectionsArtifact(run, workspace.take(name), source).state() != "done"]
    if stale:
        from langview.models.selector.inference import select_takes

        hardware = runtime.current_hardware(settings.wants_gpus)
        device = device_for(settings.train, hardware)
        select_takes(workspace, run, source, dict.fromkeys(stale), settings.media.decoder, device, hardware)


def with_fewer_views(
    workspace: Workspace, sources: dict[str, SelectorSource]
) -> Callable[[Take, Mask], dict[str, Ranking]]:
    """Give a function that asks the selectors again, about some views only.

    A selector weighs views against each other, so its stored choices draw on cameras that a smaller rig lacks.
    """
    from langview.models.selector.features import Features
    from langview.models.selector.inference import Selector, selection_stages, too_many_views

    selectors = {name: Selector.of(source) for name, source in sources.items()}
    stages = {name: selection_stages(source.folder, source.card) for name, source in sources.items()}

    @functools.lru_cache(maxsize=len(sources))
    def features(name: str, take: Take) -> Features:
        return stages[name].read(workspace.output_cache, take.views, [clip.span for clip in take.clips])

    def rankings(take: Take, present: Mask) -> dict[str, Ranking]:
        found: dict[str, Ranking] = {}
        for name, selector in selectors.items():
            if not too_many_views(sources[name].card, take):
                found |= selector_rankings(name, selector.from_features(features(name, take).only(present)))
        return found

    return rankings
