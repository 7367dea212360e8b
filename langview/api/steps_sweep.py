"""`langview.steps_sweep`."""

import pyarrow as pa

from langview import runtime
from langview.api.settings import settings_for_hardware
from langview.api.sweep import SweepResult
from langview.config import ConfigLike, Overrides
from langview.errors import InputError
from langview.keys import digest
from langview.progress import log
from langview.selector.job import device_for
from langview.steps.card import folder_in
from langview.steps.job import StepJob, publish, resources_for
from langview.steps.preparing import Source, announce
from langview.steps.references import Choice
from langview.steps.trials import SEARCHED, TrialJobs, search_space
from langview.storage import PathLike
from langview.training.campaign import Campaign, best_trial, clear_away, trial_rows
from langview.training.plot import sweep_png
from langview.training.resources import runs_that_fit
from langview.training.trial import TrialPlan
from langview.workspace.files import parquet_bytes

_METRIC = "soda_d"


def steps_sweep(
    work: PathLike,
    *,
    features: "PathLike | None" = None,
    annotations: "PathLike | None" = None,
    validation: "PathLike | None" = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SweepResult:
    """Train a step model for each point of `steps.space`, and keep the best by SODA-D on the validation videos.

    The videos are those of `steps_train`, and the search is by the `sweep` section, as for the selector.
    """
    base = settings_for_hardware(config, overrides)
    campaign, train = Campaign(search_space(base), base.sweep), base.train
    hardware = runtime.hardware(base.wants_gpus)
    fitting = runs_that_fit(
        hardware, train.workers or 1, gpu=device_for(train, hardware) == "cuda", fed=False, cpus=train.cpus
    )
    concurrent = min(campaign.count, base.sweep.concurrent or fitting)
    resources = resources_for(base, hardware, concurrent)
    run, examples = Source(work, features, annotations, validation, Choice(takes, limit)).prepare(name, base)
    if not examples.validation:
        raise InputError(
            f"{run.folder}: a sweep ranks its trials on validation videos, and there is none. "
            f"Give {'--validation' if features else 'steps to a take of the val split'}."
        )
    for problem in examples.problems:
        log.warning("%s", problem.reason)
    template = StepJob(base.steps, train, examples, run.folder / "step-sweep", run.folder / "logs" / "step-sweep")
    if base.steps.space.get("queries") is None:
        template.check()

    jobs = TrialJobs(template, base)
    search = base.sweep.model_dump(include={"search", "grace_epochs", "seed"}), base.dump("steps")["steps"]["space"]
    record = template.folder / f"{digest(template.inputs, search)}.json"
    plan = TrialPlan(jobs, f"validation_{_METRIC}", resources, train.retries)
    trials, ran = campaign.run(plan, record, concurrent, lambda: announce(examples))

    best, plot = best_trial(trials), run.folder / "step-sweep.png"
    run.save_settings("steps", SEARCHED.settings_at(base, trials[best].point).dump("steps", "sweep"))
    chosen = SEARCHED.overrides(trials[best].point)
    publish(jobs(trials[best].point), folder_in(run), chosen)
    rows = trial_rows(trials, best)
    (run.folder / "step-trials.parquet").write_bytes(parquet_bytes(pa.Table.from_pylist(rows)))
    plot.write_bytes(sweep_png(trials, best, "SODA-D"))
    clear_away(record, [jobs(trial.point) for trial in trials])
    return SweepResult(
        trials=rows,
        ran=ran,
        failed=sum(not trial.is_settled for trial in trials),
        metric=_METRIC,
        best_trial=best,
        best=chosen,
        problems=len(examples.problems),
        plot=plot.uri,
        path=folder_in(run).uri,
    )
