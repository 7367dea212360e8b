"""The labelled clips that a selector learns from and is judged on. They hold no pixels and no tokens."""

import hashlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from langview.config.train import TrainSettings
from langview.errors import InputError
from langview.io import Location, pretrained
from langview.keys import digest
from langview.models import cues
from langview.models.selector.card import Teacher
from langview.parallel import thread_map
from langview.records import Span, Split, Take, View
from langview.runtime.progress import log
from langview.workspace import Picked, Run, Workspace
from langview.workspace.corrections import CorrectedLabels, corrected_labels, labelled_takes


@dataclass(frozen=True)
class TakeExamples:
    take: str
    views: tuple[View, ...]
    """Without their poses."""
    spans: list[Span]
    best: NDArray[np.bool_]
    """Clips x views."""
    scores: NDArray[np.float32]
    """Clips x views: the labels' combined score. NaN where there is none."""
    confidence: NDArray[np.float32]
    poses: tuple[NDArray[np.float64], ...]
    """For each view, clips x 3 x 4, or a single pose where it never changes. NaN where it is unknown."""
    corrections: int = 0
    """How many of the clips people have corrected."""

    @property
    def loss_mask(self) -> NDArray[np.bool_]:
        """Mark the clips in which some scored view is not among the best. A tie of all teaches nothing."""
        return np.asarray((~self.best & ~np.isnan(self.scores)).any(axis=1))

    def world_to_camera(self, clip: int) -> NDArray[np.float64]:
        return np.stack([poses[min(clip, len(poses) - 1)] for poses in self.poses])


@dataclass(frozen=True)
class Examples:
    train: list[TakeExamples]
    validation: list[TakeExamples]
    picked: Picked
    """The takes that have labels, those of the test split too: one pass of the encoder then serves `select` as well."""
    key: str
    """Names the footage, the poses, the splits and the labels."""
    teachers: tuple[Teacher, ...] = ()

    @property
    def has_poses(self) -> bool:
        """Say whether any training take has two cameras to relate."""
        return any(sum(not np.isnan(poses).all() for poses in take.poses) > 1 for take in self.train)

    @property
    def judged(self) -> int:
        """Count the validation clips that have a label to judge by."""
        return sum(int(take.loss_mask.sum()) for take in self.validation)


def inputs_key(settings: TrainSettings, examples: Examples) -> str:
    return digest(settings.recipe(), examples.key)


def count_clips(takes: list[TakeExamples]) -> int:
    return sum(len(take.spans) for take in takes)


def labels_run(workspace: Workspace, run: Run, named: str | None) -> Run:
    """Give the run whose labels teach `run`."""
    if named is not None:
        return workspace.run(named)
    return next((each for each in (run, run.tried) if each.label_files.names()), workspace.run("main"))


def examples_for(workspace: Workspace, run: Run, settings: TrainSettings, picked: Picked) -> Examples:
    labelled = labels_run(workspace, run, settings.labels)
    examples = collect_examples(workspace, labelled, picked)
    _require_something_to_learn(examples, labelled)
    if labelled.name != run.name:
        log.info("Learning from the labels of the run %r.", labelled.name)
    return examples


def collect_examples(workspace: Workspace, labelled: Run, picked: Picked, validating: Split = "val") -> Examples:
    """Gather the picked clips of the train split and of one other that have a label, or a person's correction."""
    with_labels = set(labelled_takes(workspace, labelled))
    sources: set[tuple[str, str | None]] = set()

    def read(name: str) -> dict[str, TakeExamples] | None:
        if name not in with_labels or not (
            found := corrected_labels(workspace, labelled, take := workspace.take(name))
        ):
            return None
        if found.own:
            sources.update(itertools.zip_longest(found.own.captioners, found.own.scorers))
        return dict(_by_split(take, found, picked[name], ("train", validating)))

    names = workspace.first_names().in_order(picked)
    found = list(thread_map(read, names, workspace.threads))
    train, validation = (
        [splits[split] for splits in found if splits and split in splits] for split in ("train", validating)
    )
    used = {name: picked[name] for name, splits in zip(names, found, strict=True) if splits is not None}
    key = digest([*map(_key, train)], [*map(_key, validation)])
    return Examples(train, validation, used, key, _teachers(labelled, sources))


def _teachers(labelled: Run, sources: set[tuple[str, str | None]]) -> tuple[Teacher, ...]:
    stored = labelled.settings("label") or {}
    models = {each["name"]: each for each in stored.get("captioners") or ()}

    def teacher(name: str, scorer: str | None) -> Teacher:
        shared = cues.encoder_model().name if scorer in ("match", "close_up") else name
        if (found := models.get(name) or models.get(shared)) is None:
            return Teacher(name=name, scorer=scorer)
        model = Location.of(found["model"]).name if pretrained.is_stored(found["model"]) else found["model"]
        return Teacher(name=name, scorer=scorer or stored["label"]["scorer"], model=model, revision=found["revision"])

    return tuple(teacher(*source) for source in sorted(sources, key=str))


def _require_something_to_learn(examples: Examples, labelled: Run) -> None:
    """Refuse examples from which nothing can be learnt, saying why."""
    if any(take.loss_mask.any() for take in examples.train):
        return
    if not labelled_takes(Workspace.of(labelled), labelled):
        raise InputError(f"{labelled.folder}: the run {labelled.name!r} has no labels. Run `langview label` first.")
    if not examples.train:
        raise InputError(
            f"{labelled.folder}: none of the chosen clips is both labelled and in the train split. "
            "Label more takes, or widen --takes and --limit."
        )
    raise InputError(
        f"{labelled.folder}: in every training clip all views tie or there is only one, so there is nothing to learn."
    )


def _by_split(
    take: Take, found: CorrectedLabels, limit: int | None, splits: tuple[Split, Split]
) -> Iterator[tuple[str, TakeExamples]]:
    labels = found.labels
    # The take may have changed since it was labelled, so clips are matched by span and views by name.
    columns = [labels.views.index(view.name) for view in take.views if view.name in labels.views]
    views = [view for view in take.views if view.name in labels.views]
    row_of = {span: row for row, span in enumerate(labels.spans) if labels.best[row, columns].any()}
    combined = labels.combined[:, columns]
    for split in splits:
        spans = [clip.span for clip in take.clips[:limit] if clip.split == split and clip.span in row_of]
        if spans:
            rows = [row_of[span] for span in spans]
            yield (
                split,
                TakeExamples(
                    take.name,
                    tuple(view.model_copy(update={"poses": ()}) for view in views),
                    spans,
                    labels.best[rows][:, columns],
                    combined[rows].astype(np.float32),
                    np.nan_to_num(labels.confidence[rows]).astype(np.float32),
                    tuple(_poses(view, spans) for view in views),
                    int(found.is_corrected[rows].sum()),
                ),
            )


def _poses(view: View, spans: list[Span]) -> NDArray[np.float64]:
    found = (view.world_to_camera((start + end) / 2) for start, end in spans)
    poses = np.stack([np.full((3, 4), np.nan) if pose is None else pose for pose in found])
    return poses[:1].copy() if np.array_equal(poses[1:], poses[:-1], equal_nan=True) else poses


def _key(take: TakeExamples) -> str:
    arrays = (take.best, np.nan_to_num(take.scores.round(4), nan=np.inf), take.confidence, *take.poses)
    content = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
    return digest([view.key for view in take.views], take.spans, content)
