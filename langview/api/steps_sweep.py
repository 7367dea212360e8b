"""`langview.steps_sweep`."""

from typing import Any

import pyarrow as pa

from langview import runtime
from langview.api.steps_train import WHAT, call_on, changes_to, whole_card
from langview.api.sweep import SweepResult, changes_of_search, unsearched
from langview.config import ConfigLike, Overrides, load_settings
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.keys import digest
from langview.models.selector.job import device_for
from langview.models.selector.portable import keep_aside
from langview.models.steps.card import folder_in
from langview.models.steps.formats import VideoFilter
from langview.models.steps.job import StepJob, publish, resources_for
from langview.models.steps.preparing import Source, announce
from langview.models.steps.trials import SEARCHED, TrialJobs, search_space
from langview.runtime.progress import log
from langview.training.campaign import Campaign, best_trial, clear_away, trial_rows
from langview.training.plot import sweep_png
from langview.training.resources import runs_that_fit
from langview.training.search import TrialPlan
from langview.workspace import Run, Workspace
from langview.workspace.files import parquet_bytes
from langview.workspace.settings import differences, resolve

_METRIC = "soda_d"
_TABLE = "step-trials.parquet"


def steps_sweep(
    work: PathLike,
    *,
    features: "PathLike | None" = None,
    annotations: "PathLike | None" = None,
    validation: "PathLike | None" = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SweepResult:
    """Train a step model for each point of `steps.space`, and keep the best by SODA-D on the validation videos.

    The videos are those of `steps_train`, and the search is by the `sweep` section, as for the selector.
    """
    run = Workspace(Location.of(work)).run(name)
    chosen, last = resolve(run, "steps", config, overrides), _last_sweep(run)
    base = SEARCHED.as_in(chosen.settings, chosen.settings.steps.space, last)
    space, source = search_space(base), Source(work, features, annotations, validation, VideoFilter(takes, limit))
    campaign, train = Campaign(space, base.sweep), base.train
    hardware = runtime.current_hardware(base.wants_gpus)
    fitting = runs_that_fit(
        hardware, train.workers or 1, gpu=device_for(train, hardware) == "cuda", fed=False, cpus=train.cpus
    )
    concurrent = min(campaign.count, base.sweep.concurrent or fitting)
    resources = resources_for(base, hardware, concurrent)
    run, examples = source.prepare(name, base)
    if not examples.validation:
        raise InputError(
            f"{run.folder}: a sweep ranks its trials on validation videos, and there is none. "
            f"Give {'--validation' if features else 'steps to a take of the val split'}."
        )
    for problem in examples.problems:
        log.warning("%s", problem.reason)
    call = call_on(run, source, examples, overwrite)
    if card := whole_card(run):
        changes = unsearched(changes_to(card, base.steps, examples), SEARCHED.overrides(space.values))
        if last and (run.folder / _TABLE).exists():
            now = base.dump()
            changes += changes_of_search(last, now)
            changes += differences(*({"steps.space": each["steps"]["space"]} for each in (last, now)))
        run = call.destination(WHAT, card.key, changes)
    template = StepJob(base.steps, train, examples, run.folder / "step-sweep", run.folder / "logs" / "step-sweep")
    if base.steps.space.get("queries") is None:
        template.check()

    jobs = TrialJobs(template, base)
    search = base.sweep.recipe(), base.dump("steps")["steps"]["space"]
    record = template.folder / f"{digest(template.inputs, search)}.json"
    plan = TrialPlan(jobs, f"validation_{_METRIC}", resources, train.retries)
    with chosen.remembered_by(run):
        run.save_settings("step-sweep", base.dump("steps", "sweep"))
        trials, ran = campaign.run(plan, record, concurrent, lambda: announce(examples))
        best, plot = best_trial(trials), run.folder / "step-sweep.png"

    winner, found = SEARCHED.settings_at(base, trials[best].point), SEARCHED.overrides(trials[best].point)
    run.save_settings("steps", winner.dump("steps", "sweep"))
    if not call.may_replace and (card := whole_card(run)) and card.swept is None:
        keep_aside(folder_in(run), "unswept", "step model that `steps train` made")
    call.made(run, WHAT, publish(jobs(trials[best].point), folder_in(run), found).key)
    chosen.save(run, winner)
    rows = trial_rows(trials, best)
    (run.folder / _TABLE).write_bytes(parquet_bytes(pa.Table.from_pylist(rows)))
    plot.write_bytes(sweep_png(trials, best, "SODA-D"))
    if call.may_replace:
        clear_away(record, [jobs(trial.point) for trial in trials])
    return SweepResult(
        trials=rows,
        ran=ran,
        failed=sum(not trial.is_settled for trial in trials),
        metric=_METRIC,
        best_trial=best,
        best=found,
        problems=len(examples.problems),
        plot=plot.uri,
        path=folder_in(run).uri,
        name=run.name,
    )


def _last_sweep(run: Run) -> dict[str, Any] | None:
    """An older run has only its best trial's settings. The searched keys then most likely had the preset's values."""
    last, best = run.settings("step-sweep"), run.settings("steps") or {}
    if last or "sweep" not in best:
        return last
    return best | {"steps": load_settings(best["preset"]).dump()["steps"] | {"space": best["steps"]["space"]}}
