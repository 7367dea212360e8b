"""`langview.steps_train`."""

from dataclasses import dataclass

from langview import runtime
from langview.config import ConfigLike, Overrides
from langview.config.steps import StepsSettings
from langview.io import Location, PathLike
from langview.models.selector.portable import keep_if_swept
from langview.models.steps.card import StepCard, folder_in, is_whole, read_card
from langview.models.steps.examples import Examples
from langview.models.steps.formats import VideoFilter
from langview.models.steps.job import StepJob, publish, resources_for
from langview.models.steps.preparing import Source, announce
from langview.records import Problem
from langview.training.trainer import train_to_the_end
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.settings import Change, differences, resolve

WHAT = "step model"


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
    """Fit a step model to the steps of the workspace's takes, or to a folder of `features` and their `annotations`.

    For files, `work` is made if need be, and `validation` holds the steps of the videos that choose the epoch.
    An interrupted call goes on from its checkpoint. With nothing changed, a second call does nothing.
    Other settings or files replace the run's model only with `overwrite`, and a trial goes into the run `NAME+trial`.
    """
    chosen = resolve(Workspace(Location.of(work)).run(name), "steps", config, overrides)
    settings, source = chosen.settings, Source(work, features, annotations, validation, VideoFilter(takes, limit))
    resources = resources_for(settings, runtime.current_hardware(settings.wants_gpus))
    run, examples = source.prepare(name, settings)
    call = call_on(run, source, examples, overwrite)

    def job_in(run: Run) -> StepJob:
        checkpoints, logs = run.folder / "step-checkpoints", run.folder / "logs" / "steps"
        return StepJob(settings.steps, settings.train, examples, checkpoints, logs)

    job_in(run).check()
    if (card := whole_card(run)) and card.inputs != job_in(run).inputs:
        run = call.destination(WHAT, card.key, changes_to(card, settings.steps, examples))
    job, folder, card = job_in(run), folder_in(run), whole_card(run)
    with chosen.remembered_by(run):
        run.save_settings("steps", settings.dump("steps"))
        if trained := card is None or card.inputs != job.inputs:
            keep_if_swept(folder, card.swept if card else None, WHAT)
            announce(examples)
            updates = settings.steps.epochs * job.steps_per_epoch
            train_to_the_end(job, resources, settings.train.retries, updates, "updates")
            card = publish(job, folder)
            call.made(run, WHAT, card.key)
            job.folder.delete_tree() if overwrite else job.checkpoint.delete()
    assert card is not None
    return StepsTrainResult(
        trained=trained,
        train_videos=len(examples.train),
        validation_videos=len(examples.validation),
        epochs=card.epochs,
        kept_epoch=card.kept_epoch,
        measures=card.measures,
        set_aside=examples.problems,
        path=folder.uri,
        name=run.name,
    )


def call_on(run: Run, source: Source, examples: Examples, overwrite: bool) -> RunRequest:
    is_trial = (source.choice.glob, source.choice.limit) != (None, None)
    picked = dict.fromkeys(example.name for example in examples.train)
    given = {"--features": source.features, "--annotations": source.annotations, "--validation": source.validation}
    files = {option: None if path is None else Location.of(path).uri for option, path in given.items()}
    return RunRequest(run, overwrite, picked, is_trial, files)


def whole_card(run: Run) -> StepCard | None:
    card = read_card(folder_in(run))
    return card if card and is_whole(folder_in(run), card) else None


def changes_to(card: StepCard, settings: StepsSettings, examples: Examples) -> list[Change]:
    """List the settings by which a model of these examples would differ from this one."""
    old, new = (
        {"steps": recipe | (sight.model_dump(include=set(settings.marked("features"))) if sight else {})}
        for recipe, sight in ((card.settings.recipe(), card.sight), (settings.recipe(), examples.sight))
    )
    return differences(old, new)
