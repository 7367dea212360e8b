"""What a step model learns from: a file of features and the true steps, for each video."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from langview import runtime
from langview.config import Settings
from langview.config.steps import StepsSettings
from langview.errors import InputError
from langview.inference.executor import Executor
from langview.io import Location, PathLike
from langview.keys import digest
from langview.metrics.segments import Segments, lengths
from langview.models.selector import card as selectors
from langview.models.steps import pooling
from langview.models.steps.card import Shape, common_words
from langview.models.steps.features import (
    STAGE,
    FeatureFolder,
    FeatureSpec,
    TakeEncoder,
    read_features,
    selector_folder,
    write_features,
)
from langview.models.steps.formats import VideoFilter, read_truth, split_of, true_steps
from langview.parallel import thread_map
from langview.records import Problem, Take
from langview.runtime.progress import log, progress
from langview.training.resources import device_for
from langview.workspace import Run, Workspace

FEWEST_TO_CHOOSE_BY = 10
"""With fewer validation videos the best epoch would be a matter of luck, so the last is kept."""


@dataclass(frozen=True, eq=False)
class Example:
    name: str
    file: Location
    fingerprint: str
    frames: int
    duration: float
    steps: Segments
    """In fractions of the duration."""


@dataclass(frozen=True)
class Examples:
    train: tuple[Example, ...]
    validation: tuple[Example, ...]
    width: int
    problems: tuple[Problem, ...] = ()
    sight: FeatureSpec | None = None
    selector: Location | None = None
    takes: str | None = None
    """The stamp of the workspace's takes that these come from."""

    @functools.cached_property
    def key(self) -> str:
        splits = [
            [(each.fingerprint, each.steps.spans.tolist(), each.steps.sentences) for each in split]
            for split in (self.train, self.validation)
        ]
        return digest(splits, self.sight and self.sight.model_dump(mode="json"), self.takes)

    @functools.cached_property
    def shape(self) -> Shape:
        words = common_words(text for example in self.train for text in example.steps.sentences)
        spans = np.concatenate([example.steps.spans for example in self.train])
        return Shape(features=self.width, words=words, mean_length=float(lengths(spans).mean()))

    def check_queries(self, settings: StepsSettings) -> None:
        fullest = max(self.train + self.validation, key=lambda example: len(example.steps))
        if len(fullest.steps) > settings.queries:
            raise InputError(
                f"{fullest.name} has {len(fullest.steps):,} steps, and each needs a query of its own. "
                f"Raise `steps.queries` from {settings.queries} to well above that."
            )


def inputs_key(settings: StepsSettings, examples: Examples) -> str:
    return digest(settings.recipe(), examples.key)


@dataclass(frozen=True)
class Source:
    """The arguments that say what to learn from."""

    work: PathLike
    features: "PathLike | None"
    annotations: "PathLike | None"
    validation: "PathLike | None"
    choice: VideoFilter

    def prepare(self, name: str, settings: Settings) -> tuple[Run, Examples]:
        if self.features is None and self.annotations is None and self.validation is None:
            if not Workspace.is_at(self.work):
                raise InputError(
                    f"{Location.of(self.work)}: no workspace is here. Import takes into it, "
                    "or learn from files with `WORK --features FOLDER --annotations FILE`."
                )
            workspace = Workspace.open(self.work, to_write=True)
            return workspace.run(name), self._of_workspace(workspace, workspace.run(name), settings)
        if self.features is None or self.annotations is None:
            raise InputError("to learn from files, give both --features and --annotations.")
        file, other = Location.of(self.annotations), self.validation
        videos = read_truth(file)
        train = {video: steps for video, steps in videos.items() if steps.split in ("train", None)}
        held_out = {video: steps for video, steps in videos.items() if steps.split == "val"}
        held_out = held_out if other is None else read_truth(Location.of(other), "val")
        if not train:
            raise InputError(f"{file}: no video is in the train split.")
        train = {video: train[video] for video in self.choice.among([*train], file)}
        held_out = {video: held_out[video] for video in self.choice.matching(held_out)}
        examples = from_files(FeatureFolder(Location.of(self.features)), train, held_out)
        return Workspace.create(self.work).run(name), examples

    def held_out(self, name: str, settings: Settings, seen: Examples) -> tuple[Example, ...]:
        """Give the test videos that a model of `seen` can be scored on. Published ones often have no steps or files."""
        if self.features is None or self.annotations is None:
            workspace = Workspace.open(self.work)
            takes = [take for take in self._takes(workspace) if split_of(take) == "test"]
            truth = {take.name: true_steps(take) for take in takes}
            files = _pool(workspace, takes, _watcher(workspace, workspace.run(name), settings))[0] if takes else {}
        else:
            truth, folder = dict(read_truth(Location.of(self.annotations))), FeatureFolder(Location.of(self.features))
            videos = self.choice.matching({video: steps for video, steps in truth.items() if steps.split == "test"})
            files = {video: file for video in videos if (file := folder.find(video))}
        known = {example.name for example in seen.train + seen.validation}
        files = {video: file for video, file in files.items() if video not in known}
        if fuller := [video for video in files if len(truth[video]) > settings.steps.queries]:
            log.warning("%d test video(s) have more steps than `steps.queries`, and are left out.", len(fuller))
        return tuple(_read({video: files[video] for video in files if video not in fuller}, truth, [])[0].values())

    def _takes(self, workspace: Workspace) -> list[Take]:
        names = workspace.first_names().in_order(workspace.pick(self.choice.glob))
        return [take for take in map(workspace.take, names) if take.steps][: self.choice.limit]

    def _of_workspace(self, workspace: Workspace, run: Run, settings: Settings) -> Examples:
        if not (takes := self._takes(workspace)):
            raise InputError(f"{workspace.root}: no take has steps. Import some with a steps.csv, or give --features.")
        watcher = _watcher(workspace, run, settings)
        if not watcher.spec.selector and any(len(take.views) > 1 for take in takes):
            log.info("There is no selector, so all views count alike. `langview train` makes one.")
        return from_takes(workspace, takes, watcher, selector_folder(workspace, run))


def _watcher(workspace: Workspace, run: Run, settings: Settings) -> TakeEncoder:
    folder, executor = selector_folder(workspace, run), Executor(workspace.output_cache, settings.media.decoder)
    device = device_for(settings.train, runtime.current_hardware(settings.wants_gpus))
    return TakeEncoder(FeatureSpec.of(selectors.read_card(folder), workspace, settings), folder, executor, device)


def from_files(folder: FeatureFolder, train: Mapping[str, Segments], validation: Mapping[str, Segments]) -> Examples:
    """Videos with no file are set aside: some of every published dataset's have left YouTube."""
    if shared := train.keys() & validation.keys():
        raise InputError(f"{min(shared)!r} is among both the training and the validation videos.")
    files = {name: folder.find(name) for name in [*train, *validation]}
    problems = [
        Problem(take=name, stage=STAGE, reason=f"{folder.folder} has no {name}.npy.")
        for name in files
        if not files[name]
    ]
    if not any(files[name] for name in train):
        raise InputError(f"{folder.folder}: no training video has a file here, such as {min(train)}.npy.")
    return _collect({name: file for name, file in files.items() if file}, train, validation, problems)


def from_takes(workspace: Workspace, takes: list[Take], watcher: TakeEncoder, selector: Location) -> Examples:
    """Pool the features of the takes that have steps and do not test, and keep them in the workspace."""
    takes = [take for take in takes if _is_learnt_from(take)]
    train, validation = (
        {take.name: true_steps(take) for take in takes if split_of(take) == split} for split in ("train", "val")
    )
    if not train:
        raise InputError(f"{workspace.root}: none of the takes that have steps is in the train split.")
    (files, problems), sight = _pool(workspace, takes, watcher), watcher.spec
    found = _collect(files, train, validation, problems)
    return dataclasses.replace(
        found, sight=sight, selector=selector if sight.selector else None, takes=takes_stamp(takes)
    )


def _pool(workspace: Workspace, takes: list[Take], watcher: TakeEncoder) -> tuple[dict[str, Location], list[Problem]]:
    problems, sight, files = watcher.encode(takes), watcher.spec, {}
    folder = workspace.outputs(digest("step features", 1, sight.model_dump(mode="json"))).folder
    with progress("Pooling", len(takes), "takes") as advance:
        for take in takes:
            lacking = [problem.reason for problem in problems if problem.take == take.name]
            file = folder / f"{digest([view.key for view in take.views], lacking)}.npy"
            if not file.exists() and (seen := watcher.features(take)):
                write_features(file, pooling.summarise_cells(seen.pooled))
            if file.exists():
                files[take.name] = file
            advance(1)
    return files, problems


def takes_stamp(takes: Iterable[Take]) -> str:
    """Name the footage, the steps and the splits that a step model would learn from, with no features read."""
    return digest(
        [
            digest([view.key for view in take.views], [step.model_dump() for step in take.steps], split_of(take))
            for take in takes
            if _is_learnt_from(take)
        ]
    )


def _is_learnt_from(take: Take) -> bool:
    return bool(take.steps) and split_of(take) != "test"


def _collect(
    files: Mapping[str, Location],
    train: Mapping[str, Segments],
    validation: Mapping[str, Segments],
    problems: list[Problem],
) -> Examples:
    examples, width = _read(files, {**validation, **train}, problems)
    training, validating = (
        tuple(examples[name] for name in split if name in examples) for split in (train, validation)
    )
    if not training:
        raise InputError(f"no training video can be used. {problems[-1].reason}")
    return Examples(training, validating, width, tuple(problems))


def _read(
    files: Mapping[str, Location], truths: Mapping[str, Segments], problems: list[Problem]
) -> tuple[dict[str, Example], int]:
    """Read every file once, so that a bad one is named before any worker starts. Also give the features' width."""
    examples: dict[str, Example] = {}
    first, width = None, 0

    def read(file: Location) -> tuple[tuple[int, ...], str]:
        return read_features(file).shape, file.fingerprint()

    for (name, file), (shape, fingerprint) in zip(files.items(), thread_map(read, files.values(), 4), strict=True):
        first, width = first or file, width or shape[1]
        if shape[1] != width:
            raise InputError(f"{file}: the features are {shape[1]:,} wide, and those of {first.name} are {width:,}.")
        truth = truths[name]
        if not truth.duration:
            problems.append(Problem(take=name, stage=STAGE, reason=f"{name}: the annotations give no duration."))
            continue
        spans = (truth.spans / truth.duration).clip(0, 1)
        kept = np.flatnonzero(lengths(spans))
        if len(kept) < max(1, len(spans)):
            reason = f"{name}: {len(kept):,} of {len(spans):,} steps take up any of the video's {truth.duration:g} s."
            problems.append(Problem(take=name, stage=STAGE, reason=reason))
        if len(kept):
            steps = Segments(spans[kept], tuple(truth.sentences[at] for at in kept.tolist()))
            examples[name] = Example(name, file, fingerprint, shape[0], truth.duration, steps)
    return examples, width
