"""`langview.sweep`."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from langview import runtime
from langview.api.train import changes_to, settings_in, whole_card
from langview.config import ConfigLike, Overrides, Settings
from langview.config.train import SweepSettings
from langview.errors import InputError
from langview.io import PathLike
from langview.keys import digest
from langview.labeling.current import make_lessons_current
from langview.models.encoders.pinned import pin_encoder
from langview.models.selector import preparing
from langview.models.selector.job import Job, device_for, resources_for, trials_that_fit
from langview.models.selector.portable import keep_aside, publish, unreadable_views
from langview.models.selector.trials import SEARCHED, TrialJobs, encoders_of, search_space, settings_at, trials_table
from langview.training.campaign import Campaign, best_trial, clear_away
from langview.training.checkpoints import read_state
from langview.training.plot import sweep_png
from langview.training.search import Trial, TrialPlan
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.files import parquet_bytes
from langview.workspace.settings import Change, differences, resolve

_TABLE = "trials.parquet"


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
    """The portable folder of the best trial, which is now the run's own."""
    name: str
    """That run: the one named, or the one beside it for trials."""


def sweep(
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SweepResult:
    """Train a selector for each of many settings, and make the best on the validation split the run's selector.

    An interrupted call goes on where it stopped, and a larger `sweep.trials` adds to the trials there are.
    Other settings replace the run's selector or sweep only with `overwrite`, which also deletes earlier checkpoints.
    With `takes` or `limit`, the sweep goes into the run `NAME+trial` instead.
    """
    workspace = Workspace.open(work)
    call = RunRequest.of(workspace, name, takes, limit, overwrite)
    run, picked, chosen = call.run, call.picked, resolve(call.run, "train", config, overrides)
    last = run.settings("sweep")
    base = SEARCHED.as_in(chosen.settings, chosen.settings.sweep.space, last)
    make_lessons_current(workspace, run, base.train.labels, picked)
    examples = preparing.examples_for(workspace, run, base.train, picked)
    if not any(take.loss_mask.any() for take in examples.validation):
        raise InputError(
            f"{run.folder}: a sweep ranks its trials on validation clips, and none has a label to judge by."
        )
    space = search_space(base, has_poses=examples.has_poses)
    if card := whole_card(run):
        changes = unsearched(changes_to(card, base.train), SEARCHED.overrides(space.values))
        if last and (run.folder / _TABLE).exists():
            changes += changes_of_search(last, base.dump(), "selector")
        run = call.destination("selector", card.key, changes)
        base = settings_in(workspace, run, call, base)
    encoders = {settings: pin_encoder(workspace, settings) for settings in encoders_of(base, space)}
    absent = preparing.absent_footage(workspace, encoders.values(), examples)
    if card:
        call.keep_from_less(run, "selector", absent, "train")
    campaign = Campaign(space, base.sweep)

    hardware = runtime.current_hardware(base.wants_gpus)
    heaviest = settings_at(base, {"encoder.learn": any(encoder.learn for encoder in encoders)}).train
    concurrent = min(campaign.count, base.sweep.concurrent or trials_that_fit(heaviest, hardware))
    resources = resources_for(heaviest, hardware, concurrent)
    device = device_for(base.train, hardware)
    _, problems = preparing.fill_cache(workspace, encoders.values(), examples, base.media.decoder, device)
    problems += absent

    folder, first = run.folder / "sweep", next(iter(encoders.values()))
    template = Job(workspace, base.train, first, examples, folder, run.folder / "logs" / "sweep", base.media.decoder)
    jobs = TrialJobs(template, base, encoders, problems)
    names = [preparing.checkpoint_name(base.train, encoder, examples, problems) for encoder in encoders.values()]
    record = folder / f"{digest(names, base.sweep.recipe('selector'))}.json"
    plan = TrialPlan(jobs, f"validation_{base.sweep.metric}", resources, base.train.retries)
    with chosen.remembered_by(run):
        run.save_settings("sweep", base.dump("train", "sweep", "media"))
        trials, ran = campaign.run(plan, record, concurrent, lambda: preparing.announce(base.train, examples))
        result = _conclude(call, run, base, jobs, trials, ran)
    chosen.save(run, settings_at(base, trials[result.best_trial].point))
    if call.may_replace:
        clear_away(record, [jobs(trial.point) for trial in trials])
    return result


def unsearched(changes: list[Change], searched: Collection[str]) -> list[Change]:
    """Leave out the changes to the searched keys, and to what lies below them."""
    return [change for change in changes if not any(f"{change.key}.".startswith(f"{key}.") for key in searched)]


def changes_of_search(old: Mapping[str, Any], new: Mapping[str, Any], result: str | None = None) -> list[Change]:
    """Compare the `sweep` sections of dumped settings, in what shapes the search for `result`."""
    shaping = SweepSettings().recipe(result)
    return differences(*({"sweep": {key: each["sweep"].get(key) for key in shaping}} for each in (old, new)))


def _conclude(
    call: RunRequest, run: Run, base: Settings, jobs: TrialJobs, trials: list[Trial], ran: int
) -> SweepResult:
    def probability(trial: Trial) -> float:
        state = read_state(jobs(trial.point).checkpoint)
        return (state.kept.get("validation_probability") if state else None) or 0.0

    best = best_trial(trials, probability)
    job = jobs(trials[best].point)
    problems = [*jobs.problems, *unreadable_views(job)]
    run.problems.replace_all("train", problems)
    run.save_settings("train", settings_at(base, trials[best].point).dump("train", "media"))
    chosen = SEARCHED.overrides(trials[best].point)
    if not call.may_replace and (card := whole_card(run)) and card.swept is None:
        keep_aside(run.selector, "unswept", "selector that `train` made")
    call.made(run, "selector", publish(job, run.selector, chosen).key)

    table, plot = trials_table(base.train, trials, best), run.folder / "sweep.png"
    (run.folder / _TABLE).write_bytes(parquet_bytes(table))
    plot.write_bytes(sweep_png(trials, best, base.sweep.metric))
    return SweepResult(
        trials=table.to_pylist(),
        ran=ran,
        failed=sum(not trial.is_settled for trial in trials),
        metric=base.sweep.metric,
        best_trial=best,
        best=chosen,
        problems=len(problems),
        plot=plot.uri,
        path=run.selector.uri,
        name=run.name,
    )
