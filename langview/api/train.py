"""`langview.train`."""

from dataclasses import dataclass

from langview import runtime
from langview.api.current import make_lessons_current
from langview.api.settings import settings_for_hardware
from langview.config import ConfigLike, Overrides
from langview.records import Problem
from langview.selector import preparing
from langview.selector.card import Card, pin_encoder, read_card
from langview.selector.examples import count_clips
from langview.selector.job import Job, device_for, inputs_key, resources_for
from langview.selector.portable import is_whole, keep_if_swept, publish, unreadable_views
from langview.storage import PathLike
from langview.streaming.timing import recorded
from langview.training.resources import Resources
from langview.training.resuming import train_to_the_end
from langview.workspace import Run, Workspace


@dataclass(frozen=True)
class TrainResult:
    trained: bool
    """False where the selector was up to date."""
    train_clips: int
    validation_clips: int
    encoded: int
    """Clip-views that this call added to the token cache."""
    epochs: int
    kept_epoch: int
    measures: dict[str, float | None]
    """Those of the kept epoch, such as `validation_accuracy`."""
    problems: int
    path: str
    """The portable folder."""


def train(
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> TrainResult:
    """Fit a selector to the labels of the train split, and keep the epoch that does best on the validation split.

    An interrupted call goes on from its checkpoint. With nothing changed, a second call does nothing.
    """
    workspace = Workspace.open(work)
    run = workspace.run(name)
    picked = workspace.pick(takes, limit)
    whole = settings_for_hardware(config, overrides)
    settings, decoder, hardware = whole.train, whole.media.decoder, runtime.hardware(whole.wants_gpus)
    make_lessons_current(workspace, run, settings.labels, picked)
    examples = preparing.examples_for(workspace, run, settings, picked)
    encoder = pin_encoder(workspace, settings.encoder)
    resources = resources_for(settings, hardware)

    card = read_card(run.selector)
    swept = card.swept if card else None
    made_from = inputs_key(settings, examples), encoder.identity
    if card is not None and ((card.inputs, card.encoder.identity) != made_from or not is_whole(run.selector, card)):
        card = None
    encoded = 0
    problems = [problem for take in run.problems.takes("train") for problem in run.problems.read("train", take)]
    with recorded(run, "train", "fitting", only_with_passes=card is not None):
        if card is None or (problems and not encoder.learn):
            encoded, lacking = preparing.fill_cache(
                workspace, [encoder], examples, decoder, device_for(settings, hardware)
            )
            card = card if not encoded and len(lacking) == len(problems) else None
            problems = lacking
        run.save_settings("train", whole.dump("train", "media"))

        trained = card is None
        if card is None:
            keep_if_swept(run.selector, swept, "selector")
            checkpoint = run.folder / "checkpoints" / preparing.checkpoint_name(settings, encoder, examples, problems)
            job = Job(workspace, settings, encoder, examples, checkpoint, run.folder / "logs" / "train", decoder)
            card, problems = _fit(job, resources, run, problems)
    return TrainResult(
        trained=trained,
        train_clips=count_clips(examples.train),
        validation_clips=count_clips(examples.validation),
        encoded=encoded,
        epochs=card.epochs,
        kept_epoch=card.kept_epoch,
        measures=card.measures,
        problems=len(problems),
        path=run.selector.uri,
    )


def _fit(job: Job, resources: Resources, run: Run, problems: list[Problem]) -> tuple[Card, list[Problem]]:
    preparing.announce(job.settings, job.examples)
    train_to_the_end(job, resources, job.settings.retries, job.settings.epochs * job.steps_per_epoch)
    problems = problems + unreadable_views(job)
    run.problems.replace_all("train", problems)
    card = publish(job, run.selector)
    job.checkpoint.parent.delete_tree()
    return card, problems
