"""`langview.train` and `langview.sweep`."""

import dataclasses
import functools
import math
from dataclasses import dataclass

from langview import runtime
from langview.config import ConfigLike, Overrides, Settings, load_settings
from langview.errors import InputError
from langview.evaluation.label_sweep import Reference, check_labeling_space, labeling_space, sweep_labeling
from langview.inference.monitor import record_timing
from langview.io import PathLike
from langview.keys import digest
from langview.labeling.current import make_lessons_current
from langview.models.selector.artifacts import SelectorArtifact
from langview.models.selector.card import Card
from langview.models.selector.examples import (
    Examples,
    collect_examples,
    count_clips,
    examples_for,
    inputs_key,
    labels_run,
)
from langview.models.selector.sources import lasting_name
from langview.models.selector.spec import (
    SEARCHED,
    SelectorSpec,
    absent_footage,
    fill_cache,
    resources_for,
    search_space,
    start_choices,
)
from langview.models.selector.start import pin_start, start_name
from langview.records import Problem
from langview.training.artifacts import HeldOut
from langview.training.checkpoints import TrainState, read_state
from langview.training.ranking import SweepResult
from langview.training.sweep import Search, Sweep, last_sweep
from langview.training.tracking import Trackers
from langview.video.footage import is_absence
from langview.workspace import Run, Workspace
from langview.workspace.artifacts import RunRequest
from langview.workspace.settings import resolve, settings_for_run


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
    start: str
    """`ready`, `scratch`, or the trained selector from which it started."""
    is_unchanged: bool
    """Whether it chooses as its start does, since training did no better on the validation clips."""
    corrected_clips: int
    """Training clips whose label is a person's correction."""


def train(
    work: PathLike,
    *,
    model: "PathLike | None" = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> TrainResult:
    """Fit a selector to the labels of the train split, and keep the epoch that does best on the validation split.

    By default it learns a correction to the ready selector, and drops it if that does no better on the validation
    split. People's corrections override the labels.

    An interrupted call goes on from its checkpoint. With nothing changed, a second call does nothing.

    Args:
        work: The workspace.
        model: The selector to start from: a workspace, a selector's folder, or a name on the Hugging Face Hub.
        name: The run.
        takes: A glob of the takes to learn from. With it or `limit`, the result may go into the run `NAME+trial`.
        limit: At most so many clips of each take.
        overwrite: Lets other settings replace the run's selector.
        config: A preset's name, a YAML file, or settings.
        overrides: Values for dotted keys, over `config`.

    Returns:
        How the training went, and where the selector is.

    Raises:
        InputError: There is nothing to learn from, or the call would replace a selector without `overwrite`.
        RunError: The training failed.
    """
    workspace = Workspace.open(work, to_write=True)
    request = RunRequest.of(workspace, name, takes, limit, overwrite)
    if model is not None:
        overrides = {**(overrides or {}), "train.start": lasting_name(model)}
    run, chosen = request.run, resolve(request.run, "train", config, overrides)
    whole, trackers = chosen.settings, Trackers(chosen.settings.track, name)
    make_lessons_current(workspace, run, whole.train.labels, request.picked)
    examples = examples_for(workspace, run, whole.train, request.picked)
    start = pin_start(workspace, run, whole)
    whole = start.settings(whole)
    settings, decoder, hardware = whole.train, whole.media.decoder, runtime.current_hardware(whole.wants_gpus)
    resources, absent = resources_for(settings, hardware), absent_footage(workspace, [start], examples)

    def is_current(card: Card) -> bool:
        return card.inputs == inputs_key(settings, examples) and start.made(card) and not _is_back(run, absent)

    old = SelectorArtifact(run)
    if (card := old.whole_card()) and not is_current(card):
        run = old.destination(request, old.changes(settings))
        SelectorArtifact(run).check_footage(request, absent, "train")
        whole, card = _settings_in(workspace, run, request, whole), SelectorArtifact(run).whole_card()
        card = card if card and is_current(card) else None
    encoded, problems = 0, _stored_problems(run)
    with chosen.remembered_by(run, whole), record_timing(run, "train", "fitting", only_with_passes=card is not None):
        if card is None or (problems and not start.encoder.learn):
            encoded, lacking = fill_cache(workspace, [start], examples, whole, hardware)
            card = card if not encoded and len(lacking) == len(problems) else None
            problems = lacking + absent
        run.save_settings("train", whole.dump("train", "media"))
        trained = card is None
        if card is None:
            folder, logs = run.folder / "checkpoints", run.folder / "logs" / "train"
            spec = SelectorSpec(workspace, whole.train, start, examples, decoder, problems, folder=folder, logs=logs)
            track = functools.partial(trackers.start, f"{run.name}/train", whole.dump("train"))
            save_problems = functools.partial(_save_problems, run, problems)
            card = SelectorArtifact(run).train(request, spec, resources, save_problems, track)
            problems = _stored_problems(run)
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
        start=start_name(settings),
        is_unchanged=card.is_unchanged,
        corrected_clips=card.corrected_clips,
    )


def sweep(
    work: PathLike,
    *,
    judgements: "PathLike | None" = None,
    against: str | None = None,
    name: str = "main",
    takes: str | None = None,
    limit: int | None = None,
    overwrite: bool = False,
    dry_run: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> SweepResult:
    """Train selectors for many settings and seeds, and keep one of the setting with the highest mean on validation.

    That setting is then scored on the test takes. An interrupted call goes on where it stopped, and more values, keys,
    seeds or `sweep.trials` add to the trials there are.

    Where `sweep.space` has keys of `label`, those are searched instead, and nothing is trained or relabelled.

    Args:
        work: The workspace.
        judgements: A file of good and poor views, to rank labeling settings against. With none, the workspace's own.
        against: A run whose labels to rank them against instead.
        name: The run.
        takes: A glob of the takes to learn from. With it or `limit`, the result may go into the run `NAME+trial`.
        limit: At most so many clips of each take.
        overwrite: Lets other settings replace the run's selector or sweep, and deletes earlier sweeps' checkpoints.
        dry_run: Only lists the trials, and which are left to run.
        config: A preset's name, a YAML file, or settings.
        overrides: Values for dotted keys, over `config`.

    Returns:
        The trials, the settings by rank, what can be told apart, and the chosen setting and its folder.

    Raises:
        InputError: There is nothing to rank by, the space is faulty, or `overwrite` is needed.
        RunError: Every trial failed.
    """
    workspace, kind = Workspace.open(work, to_write=not dry_run), SelectorArtifact.SWEEP
    request = dataclasses.replace(RunRequest.of(workspace, name, takes, limit, overwrite), dry_run=dry_run)
    run, chosen = request.run, resolve(request.run, "train", config, overrides)
    if labeling_space(chosen.settings) or judgements is not None or against is not None:
        reference = Reference.of(workspace, judgements, against)
        check_labeling_space(chosen)
        return sweep_labeling(workspace, request, settings_for_run(run, config, overrides), reference)
    base, trackers = SEARCHED.as_in(chosen.settings, last_sweep(run, kind)), Trackers(chosen.settings.track, name)
    make_lessons_current(workspace, run, base.train.labels, request.picked)
    examples = examples_for(workspace, run, base.train, request.picked)
    if not examples.judged:
        raise InputError(
            f"{run.folder}: a sweep ranks its trials on validation clips, and none has a label to judge by."
        )
    base = pin_start(workspace, run, base).settings(base) if base.train.start else base
    space = search_space(base, has_poses=examples.has_poses)
    pose = {"pose_bin_degrees": base.train.pose_bin_degrees, "pose_weight": base.train.pose_weight}
    search, old = Search(base, SEARCHED, space, last_sweep(run, kind), pose), SelectorArtifact(run)
    if card := old.whole_card():
        run = old.sweep_destination(request, search, old.changes(base.train), "selector")
        base = _settings_in(workspace, run, request, base)
        search = dataclasses.replace(search, base=base, last=last_sweep(run, kind))
    if dry_run and search.last is None:
        return search.unbegun(base.sweep.metric).result(run)
    artifact = SelectorArtifact(run)
    starts = {choice: pin_start(workspace, run, each) for choice, each in start_choices(base, space).items()}
    absent = absent_footage(workspace, starts.values(), examples)
    if card:
        artifact.check_footage(request, absent, "train")

    hardware, decoder, pinned = runtime.current_hardware(base.wants_gpus), base.media.decoder, [*starts.values()]
    heaviest = SEARCHED.settings_at(base, {"encoder.learn": any(start.encoder.learn for start in pinned)}).train
    resources = resources_for(heaviest, hardware)
    problems = _stored_problems(run) if dry_run else fill_cache(workspace, pinned, examples, base, hardware)[1] + absent
    spec = SelectorSpec(
        workspace, base.train, pinned[0], examples, decoder, problems, starts, **artifact.sweep_folders()
    )

    def key_of(about: Settings) -> str:
        used = start_choices(about, search_space(about, has_poses=examples.has_poses))
        names = [dataclasses.replace(spec, start=starts[each]).checkpoint.name for each in used]
        return digest(names, about.sweep.recipe("selector"))

    sweep = Sweep(search, run, kind, spec, key_of, base.sweep.metric, tie_break="probability")
    if dry_run:
        return sweep.ranking().result(run)
    with chosen.remembered_by(run):
        outcome = sweep.run_trials(resources, trackers, base.dump("train", "sweep", "media"))
    _save_problems(run, problems, read_state(outcome.specs[outcome.best].checkpoint))
    run.save_settings("train", outcome.settings.dump("train", "media"))
    artifact.promote(request, chosen, sweep, outcome)
    held_out = _held_out(workspace, labels_run(workspace, run, base.train.labels), examples, outcome.settings)
    return artifact.conclude(sweep, outcome, held_out, resources, len(_stored_problems(run)))


def _held_out(workspace: Workspace, labelled: Run, examples: Examples, chosen: Settings) -> HeldOut:
    """Gather the labelled takes of which no clip taught or chose. The paper's head takes only so many views."""
    seen, found = examples.train + examples.validation, collect_examples(workspace, labelled, examples.picked, "test")
    most = max(len(take.views) for take in seen) if chosen.train.head == "paper" else math.inf
    names = {take.take for take in seen}
    test = [take for take in found.validation if take.take not in names and len(take.views) <= most]
    # With no clips, the validation takes still say how wide the paper's head is.
    sizing = [dataclasses.replace(take, spans=[]) for take in examples.validation]
    tested = dataclasses.replace(examples, validation=test + sizing, key=found.key)
    return HeldOut(len(test), {"examples": tested})


def _settings_in(workspace: Workspace, run: Run, request: RunRequest, settings: Settings) -> Settings:
    """A selector that stands beside a run learns from that run's labels, whatever an earlier trial has left."""
    if run.name == request.run.name:
        return settings
    return load_settings(settings, {"train.labels": labels_run(workspace, request.run, settings.train.labels).name})


def _stored_problems(run: Run) -> list[Problem]:
    return [problem for take in run.problems.takes("train") for problem in run.problems.read("train", take)]


def _save_problems(run: Run, known: list[Problem], state: TrainState | None) -> None:
    run.problems.replace_all("train", known + (state.problems if state else []))


def _is_back(run: Run, absent: list[Problem]) -> bool:
    """Say whether footage is there again that was away while the selector's encoder learnt."""
    away = {(problem.take, problem.view) for problem in _stored_problems(run) if is_absence(problem)}
    return bool(away - {(problem.take, problem.view) for problem in absent})
