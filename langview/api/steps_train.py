"""`langview.steps_train`."""

from dataclasses import dataclass

from langview import runtime
from langview.api.settings import settings_for_hardware
from langview.config import ConfigLike, Overrides
from langview.records import Problem
from langview.selector.portable import keep_if_swept
from langview.steps.card import folder_in, is_whole, read_card
from langview.steps.job import StepJob, publish, resources_for
from langview.steps.preparing import Source, announce
from langview.steps.references import Choice
from langview.storage import PathLike
from langview.training.resuming import train_to_the_end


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


def steps_train(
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
) -> StepsTrainResult:
    """Fit a step model to the steps of the workspace's takes, or to a folder of `features` and their `annotations`.

    For files, `work` is made if need be, and `validation` holds the steps of the videos that choose the epoch.
    An interrupted call goes on from its checkpoint. With nothing changed, a second call does nothing.
    """
    settings = settings_for_hardware(config, overrides)
    resources = resources_for(settings, runtime.hardware(settings.wants_gpus))
    run, examples = Source(work, features, annotations, validation, Choice(takes, limit)).prepare(name, settings)
    job = StepJob(
        settings.steps, settings.train, examples, run.folder / "step-checkpoints", run.folder / "logs" / "steps"
    )
    job.check()
    run.save_settings("steps", settings.dump("steps"))

    folder = folder_in(run)
    card = read_card(folder)
    if trained := card is None or card.inputs != job.inputs or not is_whole(folder, card):
        keep_if_swept(folder, card.swept if card else None, "step model")
        announce(examples)
        train_to_the_end(job, resources, settings.train.retries, settings.steps.epochs * job.steps_per_epoch, "updates")
        card = publish(job, folder)
        job.folder.delete_tree()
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
    )
