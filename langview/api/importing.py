"""`import`: from footage to a workspace's takes."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from langview.config import ConfigLike, Overrides
from langview.datasets.importer import Importer
from langview.datasets.layouts import remember_layout, with_last_layout
from langview.datasets.refusals import read_checked
from langview.errors import InputError
from langview.io import Location, PathLike
from langview.labeling.labels import forget_trial_statistics, note_trial_import
from langview.records import Clip, Problem, Take, View
from langview.workspace import Workspace
from langview.workspace.settings import settings_for_import
from langview.workspace.tables import check_outside_lerobot
from langview.workspace.workspace import check_limit


@dataclass(frozen=True)
class FoundOffset:
    """Where sync placed a view, or a separate recording under its file's name."""

    take: str
    view: str
    offset: float
    drift: float
    confidence: float


@dataclass(frozen=True)
class FilePreview:
    """The seconds of a file that a take uses."""

    uri: str
    start: float
    end: float


@dataclass(frozen=True)
class ViewPreview:
    """A view that a dry run would make."""

    name: str
    ego: bool
    files: tuple[FilePreview, ...]


@dataclass(frozen=True)
class TakePreview:
    """A take that a dry run would make."""

    name: str
    duration: float
    views: tuple[ViewPreview, ...]
    clips: tuple[Clip, ...]


@dataclass(frozen=True)
class ImportResult:
    """The counts are of the takes that this import read."""

    path: str
    layout: str
    takes: int
    views: int
    clips: int
    hours: float
    takes_with_poses: int
    takes_without_narrations: int
    added: int
    changed: int
    removed: int
    missing: tuple[str, ...]
    """Takes that stay as they were, although the source lacks them, or one of their files."""
    renamed: dict[str, str]
    """The new name of each take whose footage was found under another."""
    other_takes: int
    """Takes of the workspace that this import did not look at."""
    splits: dict[str, int]
    """Clips by split."""
    takes_split_within: int
    """Takes whose last fifth validates, because there were fewer than five."""
    takes_held_out: int
    """Takes that test, because the dataset has no narrated test take of its own."""
    offsets: tuple[FoundOffset, ...]
    problems: int
    set_aside: tuple[Problem, ...]
    dry_run: bool = False
    preview: tuple[TakePreview, ...] = ()
    """Only of a dry run."""


def import_(
    source: PathLike,
    work: PathLike,
    *,
    takes: str | None = None,
    limit: int | None = None,
    refresh: bool = False,
    prune: bool = False,
    overwrite: bool = False,
    dry_run: bool = False,
    config: ConfigLike = None,
    overrides: Overrides = None,
) -> ImportResult:
    """Read footage into a workspace. Importing again picks up new, changed, moved and renamed files.

    Args:
        source: A folder of takes, one take, a `views` table, or the root of a dataset such as LeRobot's.
        work: The workspace. It is made if need be.
        takes: A glob for the names of the takes to read.
        limit: Stop after the take that reaches this many clips.
        refresh: Work out alpha, the scale of the clips' lengths, anew.
        prune: Remove the takes that the source no longer has. Otherwise they stay.
        overwrite: Let other footage replace a take that has results, and validation takes be held out for testing.
        dry_run: Write nothing, and give the takes, views and clips that would be made.
        config: A preset's name, a YAML file, or what such a file would hold.
        overrides: Settings by dotted key, such as `{"label.frames": 4}`.

    Returns:
        What was read, added, changed and skipped.

    Raises:
        InputError: A file or a setting is wrong, or results would be replaced without `overwrite`.
        RunError: The storage failed.
    """
    origin, root = Location.of(source), Location.of(work)
    settings = settings_for_import(Workspace(root), config, overrides)
    check_limit(limit)
    whole = takes is None and limit is None
    if origin == root:
        raise InputError(f"{root}: the workspace needs a folder of its own, apart from the footage.")
    check_outside_lerobot(root)
    reading = with_last_layout(Workspace(root), origin, settings.import_)
    layout, plans = read_checked(origin, reading, root)
    importer = Importer(origin, root, plans, settings.import_, prune=prune, overwrite=overwrite, dry_run=dry_run)
    chosen = importer.check(takes)
    is_first = not importer.workspace.take_names()

    counts: Counter[str] = Counter()
    splits = {"train": 0, "val": 0, "test": 0}
    seconds = 0.0
    offsets: list[FoundOffset] = []
    problems: list[Problem] = []
    missing: list[str] = []
    preview: list[TakePreview] = []
    with contextlib.closing(importer.run(chosen, limit, whole, refresh)) as outcomes:
        for outcome in outcomes:
            counts[outcome.change] += 1
            problems += outcome.problems
            missing += [outcome.name] * (outcome.change == "missing")
            if take := outcome.take:
                counts.update(
                    takes=1,
                    views=len(take.views),
                    posed=any(view.poses for view in take.views),
                    silent=not any(clip.narrations for clip in take.clips),
                    within=outcome.split == "within",
                    held_out=outcome.held_out,
                )
                for clip in take.clips:
                    splits[clip.split] += 1
                seconds += take.duration
                offsets += _found_offsets(take)
                if dry_run:
                    preview.append(_preview(take))
    if not dry_run:
        importer.workspace.save_import_settings(settings.dump("import"))
        remember_layout(importer.workspace, origin, reading)
        if is_first and limit is not None and counts["takes"] + counts["skipped"] < len(chosen):
            note_trial_import(importer.workspace)
        elif limit is None and counts["added"]:
            forget_trial_statistics(importer.workspace)
    return ImportResult(
        path=root.uri,
        layout=layout,
        takes=counts["takes"],
        views=counts["views"],
        clips=sum(splits.values()),
        hours=seconds / 3600,
        takes_with_poses=int(counts["posed"]),
        takes_without_narrations=int(counts["silent"]),
        added=counts["added"],
        changed=counts["changed"],
        removed=counts["removed"],
        missing=tuple(sorted(missing)),
        renamed=importer.renames,
        other_takes=len(importer.workspace.take_names()) - counts["takes"] - len(missing),
        splits=splits,
        takes_split_within=int(counts["within"]),
        takes_held_out=int(counts["held_out"]),
        offsets=tuple(offsets),
        problems=len(problems),
        set_aside=tuple(problems),
        dry_run=dry_run,
        preview=tuple(preview),
    )


def _preview(take: Take) -> TakePreview:
    views = (
        ViewPreview(view.name, view.ego, tuple(FilePreview(*span) for span in view.file_spans(0, take.duration)))
        for view in take.views
    )
    return TakePreview(take.name, take.duration, tuple(views), take.clips)


def _found_offsets(take: Take) -> Iterator[FoundOffset]:
    for track in take.tracks:
        if track.sync_confidence is not None:
            name = track.name if isinstance(track, View) else Location.of(track.uri).name
            yield FoundOffset(take.name, name, track.offset, track.drift, track.sync_confidence)
