"""`langview.sweep`."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langview import runtime
from langview.api.settings import settings_for_hardware
from langview.config import ConfigLike, Overrides, Settings
from langview.errors import InputError, RunError
from langview.keys import digest
from langview.progress import log
from langview.selector import preparing
from langview.selector.card import pin_encoder
from langview.selector.job import Job, device_for, resources_for, trials_that_fit
from langview.selector.plot import sweep_png
from langview.selector.portable import publish, unreadable_views
from langview.selector.trials import TrialJobs, encoders_of, search_space, settings_at, trials_table
from langview.storage import Location, PathLike
from langview.training import search
from langview.training.checkpoints import read_standing
from langview.training.search import Point, Trial
from langview.training.sweep import Sweep, run_sweep
from langview.training.trial import TrialPlan
from langview.workspace import Run, Workspace
from langview.workspace.files import parquet_bytes

_OPTUNA_TRIALS = 16


@dataclass(frozen=True)
class SweepResult:
    trials: list[dict[str, Any]]
    """The rows of the `trials` table."""
    ran: int
    """Trials that this call had to train."""
    failed: int
    metric: str
    best_trial: int
    best: dict[str, Any]
    """The best trial's settings, as overrides."""
    problems: int
    plot: str
    path: str
    """The portable folder of the best trial, which is now the run's selector."""


def sweep(
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SweepResult:
    """Train a selector for each of many settings, and make the best on the validation split the run's selector.

    An interrupted call goes on where it stopped, and a larger `sweep.trials` adds to the trials there are.
    """
    workspace = Workspace.open(work)
    run = workspace.run(name)
    picked = workspace.pick(takes, limit)
    base = settings_for_hardware(config, overrides)
    examples = preparing.examples_for(workspace, run, base.train, picked)
    if not any(take.teaches.any() for take in examples.validation):
        raise InputError(
            f"{run.folder}: a sweep ranks its trials on validation clips, and none has a label to judge by."
        )
    space = search_space(base, has_poses=examples.has_poses)
    encoders = {settings: pin_encoder(workspace, settings) for settings in encoders_of(base, space)}
    points = search.grid(space, base.sweep.trials) if base.sweep.search == "grid" else None
    count = (base.sweep.trials or _OPTUNA_TRIALS) if points is None else len(points)
    if count < (base.sweep.trials or 0):
        log.info("The grid has only %d points that would train differently.", count)

    hardware = runtime.hardware()
    heaviest = settings_at(base, {"encoder.learn": any(encoder.learn for encoder in encoders)}).train
    concurrent = min(count, base.sweep.concurrent or trials_that_fit(heaviest, hardware))
    resources = resources_for(heaviest, hardware, concurrent)
    device = device_for(base.train, hardware)
    _, problems = preparing.fill_cache(workspace, encoders.values(), examples, base.media.decoder, device)
    run.save_settings("sweep", base.dump("train", "sweep", "media"))

    folder, first = run.folder / "sweep", next(iter(encoders.values()))
    template = Job(workspace, base.train, first, examples, folder, run.folder / "logs" / "sweep", base.media.decoder)
    jobs = TrialJobs(template, base, encoders, problems)
    names = [preparing.checkpoint_name(base.train, encoder, examples, problems) for encoder in encoders.values()]
    record = folder / f"{digest(names, base.sweep.model_dump(mode='json', exclude={'trials', 'concurrent'}))}.json"
    trials = search.read_trials(record)
    for trial in trials:
        if trial.is_settled and not jobs(trial.point).checkpoint.exists():
            trial.status = "unfinished"
    count, settled = max(count, len(trials)), sum(trial.is_settled for trial in trials)

    next_point = functools.partial(_next_point, space, points, base.sweep.seed)
    if settled < len(trials) or (len(trials) < count and next_point(trials) is not None):
        preparing.announce(base.train, examples)
        log.info("Running %d trials, %d at a time.", count - settled, concurrent)
        plan = TrialPlan(jobs, f"validation_{base.sweep.metric}", resources, base.train.retries)
        run_sweep(Sweep(plan, next_point, count, record, concurrent, base.sweep.grace_epochs), trials)
    return _conclude(run, base, jobs, trials, record, sum(trial.is_settled for trial in trials) - settled)


def _next_point(space: search.Space, grid: list[Point] | None, seed: int, trials: Sequence[Trial]) -> Point | None:
    if grid is None:
        return search.propose(space, trials, seed)
    return grid[len(trials)] if len(trials) < len(grid) else None


def _conclude(
    run: Run, base: Settings, jobs: TrialJobs, trials: list[Trial], record: Location, ran: int
) -> SweepResult:
    failures = {number: trial.failure for number, trial in enumerate(trials) if not trial.is_settled}
    if len(failures) == len(trials):
        raise RunError(f"every trial failed. The first: {failures[0]}")
    for number, failure in failures.items():
        log.warning("Trial %d failed, and the next sweep tries it again: %s", number, failure)

    def merit(number: int) -> tuple[float, float]:
        standing = read_standing(jobs(trials[number].point).checkpoint)
        return trials[number].metrics[-1], (standing.kept.get("validation_probability") if standing else None) or 0.0

    best = max((number for number in range(len(trials)) if number not in failures), key=merit)
    job = jobs(trials[best].point)
    problems = [*jobs.problems, *unreadable_views(job)]
    preparing.record_problems(run, problems)
    run.save_settings("train", settings_at(base, trials[best].point).dump("train", "media"))
    publish(job, run.selector)

    table, plot = trials_table(base.train, trials, best), run.folder / "sweep.png"
    (run.folder / "trials.parquet").write_bytes(parquet_bytes(table))
    plot.write_bytes(sweep_png(trials, best, base.sweep.metric))
    _clear_away(record, [jobs(trial.point) for trial in trials])
    return SweepResult(
        trials=table.to_pylist(),
        ran=ran,
        failed=len(failures),
        metric=base.sweep.metric,
        best_trial=best,
        best={f"train.{key}": value for key, value in trials[best].point.items()},
        problems=len(problems),
        plot=plot.uri,
        path=run.selector.uri,
    )


def _clear_away(record: Location, jobs: Sequence[Job]) -> None:
    """Delete what earlier sweeps of this run left, now that this one has replaced them."""
    in_use = {record, *(job.checkpoint for job in jobs), *(job.logs for job in jobs)}
    for entry in [*record.parent.entries(), *jobs[0].logs.parent.entries()]:
        if entry.location not in in_use:
            entry.location.delete_tree() if entry.is_dir else entry.location.delete()
