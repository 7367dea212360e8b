"""What steps can be predicted for: feature files, a workspace's takes, one take, or a plain video."""

from langview.config import Settings, load_settings
from langview.datasets import read_one_take
from langview.datasets.building import probe_take
from langview.datasets.memo import Memo
from langview.datasets.plan import TakePlan, ViewPlan
from langview.datasets.values import parse_name
from langview.datasets.view_files import VIDEO_SUFFIXES
from langview.errors import InputError
from langview.io import Location
from langview.models.steps.asking import STAGE, Asker
from langview.models.steps.feature_files import FeatureFolder, read_features
from langview.models.steps.formats import Videos, read_truth, split_of
from langview.models.steps.predicting import Predictor, asker_for_one_take
from langview.models.steps.references import Choice
from langview.records import Problem, Take
from langview.runtime.progress import log, progress
from langview.workspace import Workspace


def holds_features(place: Location) -> bool:
    if not place.exists():
        raise InputError(f"{place}: there is no such file or folder.")
    endings = {entry.location.suffix for entry in place.entries()} if place.is_dir() else {place.suffix}
    return ".npy" in endings and not endings & VIDEO_SUFFIXES


def of_features(
    predictor: Predictor, place: Location, annotations: Location | None, choice: Choice, settings: Settings
) -> tuple[Videos, list[Problem]]:
    folder, card = FeatureFolder(place), predictor.card
    known = read_truth(annotations, choice.split) if annotations else {}
    names = [name for name in known if place.is_dir() or folder.find(name)] if annotations else [*folder.files]
    names = choice.among(names or [*folder.files], annotations or place)
    durations = {name: known[name].duration if name in known else None for name in names}
    rate = settings.steps.features_per_second or (card.features_per_second if card else 1.0)
    if not all(durations.values()) and settings.steps.features_per_second is None:
        log.warning(
            "Taking the features to be %.4g a second. Give --annotations, or set steps.features_per_second.", rate
        )
    videos, problems = {}, []
    with progress("Finding steps", len(names), "videos") as advance:
        for name in names:
            if file := folder.find(name):
                features = read_features(file, card.shape.features if card else None)
                videos[name] = predictor.of_features(features, durations[name] or len(features) / rate)
            else:
                problems.append(Problem(take=name, stage=STAGE, reason=f"{place} has no {name}.npy."))
            advance(1)
    return videos, problems


def of_workspace(
    predictor: Predictor, workspace: Workspace, choice: Choice, settings: Settings
) -> tuple[Videos, list[Problem]]:
    takes = {name: workspace.take(name) for name in workspace.pick(choice.glob)}
    names = [name for name, take in takes.items() if choice.split in (None, split_of(take))]
    if not names:
        raise InputError(f"{workspace.root}: no take is in the {choice.split} split.")
    asker = Asker(workspace, settings.media.decoder, on_ray=True)
    return predictor.of_takes([takes[name] for name in choice.among(names, workspace.root)], asker)


def of_footage(predictor: Predictor, place: Location, settings: Settings) -> tuple[Videos, list[Problem]]:
    if place.is_dir():
        take, problems = read_one_take(place, load_settings(settings, {"import.transcribe": False}))
    else:
        take, problems = _plain_video(place)
    videos, more = predictor.of_takes([take], asker_for_one_take(settings))
    return videos, problems + more


def _plain_video(file: Location) -> tuple[Take, list[Problem]]:
    name = parse_name(file.stem)
    plan = TakePlan(name, file, [ViewPlan(name, (file,))])
    if not (views := probe_take(plan, Memo())):
        raise InputError(plan.problems[0].reason)
    return Take(name=name, views=tuple(views), clips=()), plan.problems
