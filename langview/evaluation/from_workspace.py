"""The table for a workspace: its runs and all baselines, by what a judge says of the views that they choose."""

import functools

import numpy as np

from langview.config import Settings
from langview.config.evaluate import EvaluateSettings
from langview.evaluation import judging
from langview.evaluation.judging import ModelOutputs, measure_captions, run_models
from langview.evaluation.methods import (
    DATASET_BEST,
    DATASET_BEST_NOTE,
    NAIVE,
    MakeCurrent,
    baseline_rankings,
    dataset_rankings,
    run_rankings,
)
from langview.evaluation.record import IN_HINDSIGHT, Evaluation, FrequencyGain, save_evaluation
from langview.evaluation.scope import Scope, choose_judge, eligible_rows, judge_made_labels, labelled_by, scope_of
from langview.evaluation.tabulating import AGREEMENT_COLUMNS, ScoredTake, TakeOutcomes, agreement, outcomes_of, tabulate
from langview.evaluation.training_text import (
    KINDS,
    MOST_NARRATIONS,
    TrainingText,
    concepts_by_kind,
    gain_by_count,
    rarest_counts,
)
from langview.metrics.concepts import concepts_of
from langview.metrics.resources import MissingResource
from langview.models.selector.sources import OWN, SelectorSource, selector_in_use
from langview.parallel import thread_map
from langview.runtime.progress import log
from langview.workspace import Run, Workspace

_METRICS = ("cider", "meteor", "v_iou", "n_iou", "nc_iou")
_RANKS = (":second", ":worst")


def evaluate_workspace(
    workspace: Workspace, run: Run, takes: str | None, limit: int | None, whole: Settings, make_current: MakeCurrent
) -> Evaluation:
    settings, text = whole.evaluate, TrainingText(workspace)
    scope = scope_of(workspace, takes, limit, settings)
    rivals = (each for each in map(workspace.run, workspace.run_names()) if not each.is_trial or each.name == run.name)
    used = {each.name: selector_in_use(each) for each in rivals}
    runs = {name: source.own_card if source else None for name, source in used.items()}
    eligible = eligible_rows(workspace, run, runs, scope, settings.split != "auto", make_current)
    for warning in eligible.warnings:  # before the judge's hours are spent
        log.warning("%s", warning)
    selectors = {name: source for name, source in used.items() if source and f"selector:{name}" in eligible.rows}
    chosen = choose_judge(whole, lambda judge: any(labelled_by(workspace.run(name), judge) for name in runs))
    judged = run_models(workspace, run, scope, whole, chosen, text)
    for name, source in selectors.items():
        judging.update_selections(workspace, workspace.run(name), source, scope, whole)
    measures, values = measure_captions(workspace, scope, judged.sources, settings.metrics or _METRICS)
    fewer = judging.with_fewer_views(workspace, selectors) if selectors and settings.protocol == "single_exo" else None

    def judge(index: int) -> TakeOutcomes:
        take = scope.takes[index]
        rankings = baseline_rankings(workspace, take, judged.sources) | dataset_rankings(take)
        for name in runs:
            found = run_rankings(workspace, take, name)
            rankings |= {row: found[row] for row in found if ":".join(row.split(":")[:2]) in eligible.rows}
        ego, among = np.array([view.ego for view in take.views]), functools.partial(fewer, take) if fewer else None
        return outcomes_of(
            ScoredTake(take.name, ego, values[index], rankings, agreement(take), among), settings.protocol
        )

    outcomes = list(thread_map(judge, range(len(scope.takes)), workspace.threads))
    there = {name for take in outcomes for name, found in take.methods.items() if not np.isnan(found[0]).all()}
    baselines = [name for name in (*NAIVE, DATASET_BEST, *judged.sources.baselines) if name in there]
    ranks = {name: ("", *_RANKS) if name == run.name else ("",) for name in runs}
    rows = [*baselines, "best_fixed", *(f"selector:{name}{end}" for name in runs for end in ranks[name])]
    rows += [*(f"labels:{name}" for name in runs), "oracle", "worst"]
    under_test = next((name for name in (f"selector:{run.name}", f"labels:{run.name}") if name in there), "best_fixed")
    columns = {key: found.title for key, found in measures.found.items()} | AGREEMENT_COLUMNS
    table = tabulate(outcomes, columns, rows, under_test, settings)

    shown = {name: card for name, card in runs.items() if {f"selector:{name}", f"labels:{name}"} & there}
    frequency = _frequency(table, baselines, scope, outcomes, text, settings)
    additions = {
        "descriptions": _descriptions(table, judged, scope, selectors),
        "selectors": {name: source.key for name, source in selectors.items() if name in shown},
        "frequency": frequency,
        "notes": _notes(table, judged, scope) + _sampled(text) * bool(frequency),
        "warnings": [
            *judge_made_labels(workspace, shown, judged.judge),
            *judged.warnings,
            *measures.warnings,
            *table.warnings,
        ],
        "problems": judged.problems,
    }
    table = table.model_copy(update=additions)
    for warning in table.warnings:
        log.warning("%s", warning)
    table = table.model_copy(update={"warnings": eligible.warnings + table.warnings})
    run.save_settings("evaluate", whole.dump("captioners", "label", "evaluate", "media"))
    save_evaluation(workspace, table, scope.picked, is_trial=takes is not None or limit is not None)
    return table


def _frequency(
    table: Evaluation,
    baselines: list[str],
    scope: Scope,
    outcomes: list[TakeOutcomes],
    text: TrainingText,
    settings: EvaluateSettings,
) -> dict[str, FrequencyGain]:
    if table.under_test == "best_fixed" or not text.narrations:
        return {}
    clips = [clip for take in scope.takes for clip in take.clips]
    try:
        parsed = concepts_of(narration for clip in clips for narration in clip.narrations)
    except MissingResource:  # the metrics have said so
        return {}
    concepts = [concepts_by_kind(parsed[narration] for narration in clip.narrations) for clip in clips]
    metric = next(iter(table.metrics))
    over = max(baselines, key=lambda name: table.methods[name][metric])
    gains = np.concatenate(
        [take.methods.get(table.under_test, [np.nan])[0] - take.methods[over][0] for take in outcomes]
    )
    take_of = np.repeat(np.arange(len(outcomes)), [len(take.clips) for take in outcomes])
    found = {}
    for kind in KINDS:
        counts = rarest_counts([own[kind] for own in concepts], text.counts[kind])
        bins, correlation = gain_by_count(gains, counts, take_of, settings.resamples, settings.seed)
        if bins:
            found[kind] = FrequencyGain(over=over, metric=metric, bins=bins, correlation=correlation)
    return found


def _descriptions(
    table: Evaluation, judged: ModelOutputs, scope: Scope, selectors: dict[str, SelectorSource]
) -> dict[str, str]:
    known = judged.descriptions | IN_HINDSIGHT | ({"ego": scope.ego_note} if scope.ego_note else {})
    known |= {DATASET_BEST: DATASET_BEST_NOTE}
    known |= {name: "uses the clip's narration" for name in table.methods if name.startswith("labels:")}
    known |= {f"selector:{name}": source.title for name, source in selectors.items() if source.origin != OWN}
    return {name: known[name] for name in table.methods if name in known}


def _notes(table: Evaluation, judged: ModelOutputs, scope: Scope) -> list[str]:
    tuned = "fine-tuned" if judged.is_tuned or judged.judge.adapter else "not fine-tuned here"
    notes = [f"Split: {scope.split}. Judge: {judged.judge.name} ({judged.judge.model}, {tuned})."]
    by_metric = {
        "meteor": "METEOR 1.5 is the mean over clips.",
        "best_exo": "Best exo: how often the method's first exo view is the one that people named.",
        "ego_hidden": "Avoids ego: how often it takes another view where people could not see the action in ego.",
    }
    return notes + [note for metric, note in by_metric.items() if metric in table.metrics]


def _sampled(text: TrainingText) -> list[str]:
    note = f"Concepts are counted in a sample of {MOST_NARRATIONS:,} training narrations."
    return [note] * (len(text.narrations) == MOST_NARRATIONS)
