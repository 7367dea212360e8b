"""`langview.train`."""

from dataclasses import dataclass

from langview import runtime
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.config.train import TrainSettings
from langview.inference.monitor import recorded
from langview.io import PathLike
from langview.labeling.current import make_lessons_current
from langview.models.encoders.pinned import pin_encoder
from langview.models.selector import preparing
from langview.models.selector.card import Card, read_card
from langview.models.selector.examples import count_clips, labels_run
from langview.models.selector.job import Job, device_for, inputs_key, resources_for
from langview.models.selector.portable import is_whole, keep_if_swept, publish, unreadable_views
from langview.records import Problem
from langview.training.resources import Resources
from langview.training.trainer import train_to_the_end
from langview.video.footage import is_absence
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.settings import Change, differences, resolve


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
    name: str
    """The run that has it: the one named, or the one beside it for trials."""


def train(
    work: PathLike,
    *,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> TrainResult:
    """Fit a selector to the labels of the train split, and keep the epoch that does best on the validation split.

    An interrupted call goes on from its checkpoint. With nothing changed, a second call does nothing.
    Other settings replace the run's selector only with `overwrite`, and a trial goes into the run `NAME+trial`.
    """
    workspace = Workspace.open(work)
    call = RunRequest.of(workspace, name, takes, limit, overwrite)
    run, picked, chosen = call.run, call.picked, resolve(call.run, "train", config, overrides)
    whole = chosen.settings
    settings, decoder, hardware = whole.train, whole.media.decoder, runtime.current_hardware(whole.wants_gpus)
    make_lessons_current(workspace, run, settings.labels, picked)
    examples = preparing.examples_for(workspace, run, settings, picked)
    encoder = pin_encoder(workspace, settings.encoder)
    resources = resources_for(settings, hardware)

    made_from = inputs_key(settings, examples), encoder.identity
    card = whole_card(run)
    absent = preparing.absent_footage(workspace, [encoder], examples)
    if card is not None and ((card.inputs, card.encoder.identity) != made_from or _is_back(run, absent)):
        run = call.destination("selector", card.key, changes_to(card, settings))
        call.keep_from_less(run, "selector", absent, "train")
        whole, card = settings_in(workspace, run, call, whole), whole_card(run)
    swept = card.swept if card else None
    card = card if card and (card.inputs, card.encoder.identity) == made_from and not _is_back(run, absent) else None
    encoded = 0
    problems = [problem for take in run.problems.takes("train") for problem in run.problems.read("train", take)]
    with chosen.remembered_by(run, whole), recorded(run, "train", "fitting", only_with_passes=card is not None):
        if card is None or (problems and not encoder.learn):
            encoded, lacking = preparing.fill_cache(
                workspace, [encoder], examples, decoder, device_for(settings, hardware)
            )
            card = card if not encoded and len(lacking) == len(problems) else None
            problems = lacking + absent
        run.save_settings("train", whole.dump("train", "media"))

        trained = card is None
        if card is None:
            keep_if_swept(run.selector, swept, "selector")
            checkpoint = run.folder / "checkpoints" / preparing.checkpoint_name(settings, encoder, examples, problems)
            job = Job(workspace, whole.train, encoder, examples, checkpoint, run.folder / "logs" / "train", decoder)
            card, problems = _fit(job, resources, run, problems)
            call.made(run, "selector", card.key)
            checkpoint.parent.delete_tree() if overwrite else checkpoint.delete()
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
        name=run.name,
    )


def whole_card(run: Run) -> Card | None:
    card = read_card(run.selector)
    return card if card and is_whole(run.selector, card) else None


def changes_to(card: Card, settings: TrainSettings) -> list[Change]:
    """List the settings by which a selector would differ from this one."""
    old, new = (
        {"train": each.recipe() | {"labels": each.labels}}
        for each in (TrainSettings.model_validate(card.settings), settings)
    )
    return differences(old, new)


def settings_in(workspace: Workspace, run: Run, call: RunRequest, settings: Settings) -> Settings:
    """A selector that stands beside a run learns from that run's labels, whatever an earlier trial has left."""
    if run.name == call.run.name:
        return settings
    return load_settings(settings, {"train.labels": labels_run(workspace, call.run, settings.train.labels).name})


def _is_back(run: Run, absent: list[Problem]) -> bool:
    """Say whether footage is there again that was away while the selector's encoder learnt."""
    stored = (problem for take in run.problems.takes("train") for problem in run.problems.read("train", take))
    return bool({(each.take, each.view) for each in stored if is_absence(each)} - {(e.take, e.view) for e in absent})


def _fit(job: Job, resources: Resources, run: Run, problems: list[Problem]) -> tuple[Card, list[Problem]]:
    preparing.announce(job.settings, job.examples)
    train_to_the_end(job, resources, job.settings.retries, job.settings.epochs * job.steps_per_epoch)
    problems = problems + unreadable_views(job)
    run.problems.replace_all("train", problems)
    card = publish(job, run.selector)
    return card, problems
