"""`langview.steps_train` and `langview.steps_sweep`."""

import dataclasses
import functools
from dataclasses import dataclass

from langview import runtime
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.config.steps import StepsSettings
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.keys import digest
from langview.models.steps.artifacts import StepModelArtifact
from langview.models.steps.card import StepCard, folder_in
from langview.models.steps.examples import Examples, Source, inputs_key
from langview.models.steps.formats import VideoFilter
from langview.models.steps.spec import SEARCHED, StepSpec, resources_for, search_space
from langview.records import Problem
from langview.runtime.progress import log
from langview.training.artifacts import HeldOut
from langview.training.ranking import SweepResult
from langview.training.sweep import Search, Sweep, last_sweep
from langview.training.tracking import Trackers
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.settings import Change, differences, resolve

_METRIC = "soda_d"


@dataclass(frozen=True)
class StepsTrainResult:
    trained: bool
    """False where the step model was up to date."""
    train_videos: int
    validation_videos: int
    epochs: int
    kept_epoch: int
    measures: dict[str, float | None]
    """Those of the kept epoch, such as `validation_soda_d`."""
    set_aside: tuple[Problem, ...]
    path: str
    """The portable folder."""
    name: str
    """The run that has it: the one named, or the one beside it for trials."""


def steps_train(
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
) -> StepsTrainResult:
    """Fit a step model to the steps of the workspace's takes, or to a folder of features and their annotations.

    An interrupted call goes on from its checkpoint. With nothing changed, a second call does nothing.

    Args:
        work: The workspace. For files, it is made if need be.
        features: A folder with a .npy file for each video, to learn from instead of the takes.
        annotations: The steps of those videos.
        validation: The steps of the videos that choose the epoch, if `annotations` marks none.
        name: The run.
        takes: A glob of the videos to learn from. With it or `limit`, the result may go into the run `NAME+trial`.
        limit: At most so many training videos.
        overwrite: Lets other settings or files replace the run's step model.
        config: A preset's name, a YAML file, or settings.
        overrides: Values for dotted keys, over `config`.

    Returns:
        How the training went, and where the step model is.

    Raises:
        InputError: There is nothing to learn from, or the call would replace a step model without `overwrite`.
        RunError: The training failed.
    """
    chosen = resolve(Workspace(Location.of(work)).run(name), "steps", config, overrides)
    settings, source = chosen.settings, Source(work, features, annotations, validation, VideoFilter(takes, limit))
    resources = resources_for(settings, runtime.current_hardware(settings.wants_gpus))
    trackers = Trackers(settings.track, name)
    run, examples = source.prepare(name, settings)
    examples.check_queries(settings.steps)
    request, inputs = _request(run, source, examples, overwrite), inputs_key(settings.steps, examples)
    old = StepModelArtifact(run)
    if (card := old.whole_card()) and card.inputs != inputs:
        run = old.destination(request, _changes_to(card, settings.steps, examples))
        card = StepModelArtifact(run).whole_card()
    trained = card is None or card.inputs != inputs
    with chosen.remembered_by(run):
        run.save_settings("steps", settings.dump("steps"))
        if card is None or trained:
            folder, logs = run.folder / "step-checkpoints", run.folder / "logs" / "steps"
            spec = StepSpec(settings.steps, settings.train, examples, folder=folder, logs=logs)
            track = functools.partial(trackers.start, f"{run.name}/steps", settings.dump("steps"))
            card = StepModelArtifact(run).train(request, spec, resources, track=track)
    return StepsTrainResult(
        trained=trained,
        train_videos=len(examples.train),
        validation_videos=len(examples.validation),
        epochs=card.epochs,
        kept_epoch=card.kept_epoch,
        measures=card.measures,
        set_aside=examples.problems,
        path=folder_in(run).uri,
        name=run.name,
    )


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
    dry_run: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SweepResult:
    """Train a step model for each point of `steps.space`, and keep the best by SODA-D on the validation videos.

    The search and its seeds are by the `sweep` section. It goes on, grows and is scored on test videos as `sweep` is.

    Args:
        work: The workspace. For files, it is made if need be.
        features: A folder with a .npy file for each video, to learn from instead of the takes.
        annotations: The steps of those videos.
        validation: The steps of the videos that choose the epoch, if `annotations` marks none.
        name: The run.
        takes: A glob of the videos to learn from. With it or `limit`, the result may go into the run `NAME+trial`.
        limit: At most so many training videos.
        overwrite: Lets other settings replace the run's step model or sweep, and deletes earlier sweeps' checkpoints.
        dry_run: Only lists the trials, and which are left to run.
        config: A preset's name, a YAML file, or settings.
        overrides: Values for dotted keys, over `config`.

    Returns:
        The trials, the settings by rank, what can be told apart, and the chosen setting and its folder.

    Raises:
        InputError: There is no validation video, the space is faulty, or `overwrite` is needed.
        RunError: Every trial failed.
    """
    run, kind = Workspace(Location.of(work)).run(name), StepModelArtifact.SWEEP
    chosen, last = resolve(run, "steps", config, overrides), _last_sweep(run)
    base, trackers = SEARCHED.as_in(chosen.settings, last), Trackers(chosen.settings.track, name)
    search = Search(base, SEARCHED, search_space(base), last)
    if dry_run and last is None and (features or Workspace.is_at(work)):
        return search.unbegun(_METRIC).result(run)
    resources = resources_for(base, runtime.current_hardware(base.wants_gpus))
    source = Source(work, features, annotations, validation, VideoFilter(takes, limit))
    run, examples = source.prepare(name, base)
    if not examples.validation:
        raise InputError(
            f"{run.folder}: a sweep ranks its trials on validation videos, and there is none. "
            f"Give {'--validation' if features else 'steps to a take of the val split'}."
        )
    for problem in examples.problems:
        log.warning("%s", problem.reason)
    request = dataclasses.replace(_request(run, source, examples, overwrite), dry_run=dry_run)
    if card := (artifact := StepModelArtifact(run)).whole_card():
        run = artifact.sweep_destination(request, search, _changes_to(card, base.steps, examples))
        artifact, search = StepModelArtifact(run), dataclasses.replace(search, last=_last_sweep(run))

    spec = StepSpec(base.steps, base.train, examples, **artifact.sweep_folders())
    if base.steps.space.get("queries") is None:
        examples.check_queries(base.steps)

    def key_of(about: Settings) -> str:
        return digest(spec.inputs, (about.sweep.recipe(), about.dump("steps")["steps"]["space"]))

    sweep = Sweep(search, run, kind, spec, key_of, _METRIC)
    if dry_run:
        return sweep.ranking().result(run)
    with chosen.remembered_by(run):
        outcome = sweep.run_trials(resources, trackers, base.dump("steps", "sweep"))
    run.save_settings("steps", outcome.settings.dump("steps", "sweep"))
    artifact.promote(request, chosen, sweep, outcome)
    test = source.held_out(name, outcome.settings, examples)
    held_out = HeldOut(len(test), {"examples": dataclasses.replace(examples, validation=test)})
    return artifact.conclude(sweep, outcome, held_out, resources, len(examples.problems))


def _request(run: Run, source: Source, examples: Examples, overwrite: bool) -> RunRequest:
    is_trial = (source.choice.glob, source.choice.limit) != (None, None)
    picked = dict.fromkeys(example.name for example in examples.train)
    given = {"--features": source.features, "--annotations": source.annotations, "--validation": source.validation}
    files = {option: None if path is None else Location.of(path).uri for option, path in given.items()}
    return RunRequest(run, overwrite, picked, is_trial, files)


def _changes_to(card: StepCard, settings: StepsSettings, examples: Examples) -> list[Change]:
    """List the settings by which a model of these examples would differ from this one."""
    old, new = (
        {"steps": recipe | (sight.model_dump(include=set(settings.marked("features"))) if sight else {})}
        for recipe, sight in ((card.settings.recipe(), card.sight), (settings.recipe(), examples.sight))
    )
    return differences(old, new)


def _last_sweep(run: Run) -> Settings | None:
    """An older run has only its best trial's settings. The searched keys then most likely had the preset's values."""
    last, best = last_sweep(run, StepModelArtifact.SWEEP), run.settings("steps") or {}
    if last or "sweep" not in best:
        return last
    searched = {key for key, values in best["steps"]["space"].items() if values is not None}
    return load_settings(best | {"steps": {key: value for key, value in best["steps"].items() if key not in searched}})
