"""What a step model learns from: a file of features and the true steps, for each video."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.metrics.segments import Segments, lengths
from langview.models.steps import pooling
from langview.models.steps.card import Shape, common_words
from langview.models.steps.features import STAGE, FeatureFolder, FeatureSpec, TakeEncoder, read_features, write_features
from langview.models.steps.formats import split_of, true_steps
from langview.parallel import thread_map
from langview.records import Problem, Take
from langview.runtime.progress import progress
from langview.workspace import Workspace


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
    found = _collect(files, train, validation, problems)
    return dataclasses.replace(
        found, sight=sight, selector=selector if sight.selector else None, takes=takes_stamp(takes)
    )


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
    """Read every file once, so that a bad one is named before any worker starts."""
    examples: dict[str, Example] = {}
    first, width = None, 0

    def read(file: Location) -> tuple[tuple[int, ...], str]:
        return read_features(file).shape, file.fingerprint()

    for (name, file), (shape, fingerprint) in zip(files.items(), thread_map(read, files.values(), 4), strict=True):
        first, width = first or file, width or shape[1]
        if shape[1] != width:
            raise InputError(f"{file}: the features are {shape[1]:,} wide, and those of {first.name} are {width:,}.")
        truth = train[name] if name in train else validation[name]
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
    training, validating = (
        tuple(examples[name] for name in split if name in examples) for split in (train, validation)
    )
    if not training:
        raise InputError(f"no training video can be used. {problems[-1].reason}")
    return Examples(training, validating, width, tuple(problems))
