"""Sources that would import without an error, as nonsense. `--layout` overrules all of these."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from langview.config.footage import ImportSettings
from langview.datasets.device_files import VIDEO_SUFFIXES
from langview.datasets.layouts import read_source
from langview.datasets.layouts.cards import is_on_a_card
from langview.datasets.layouts.listing import Listing
from langview.datasets.plan import TakePlan, ViewPlan
from langview.datasets.probing import view_seconds
from langview.datasets.readers.narrations import NARRATION_SUFFIXES
from langview.errors import InputError
from langview.io import Location
from langview.workspace import Workspace


class _Dataset(NamedTuple):
    name: str
    folders: tuple[str, ...]
    marks: tuple[str, ...]
    """Any one of these in the root shows that it is such a dataset."""


_ASSEMBLY = _Dataset(
    "Assembly101",
    ("recordings", "annotations"),
    ("annotations/fine-grained-annotations", "annotations/coarse-annotations"),
)
_DATASETS = (
    _Dataset("a LeRobot dataset", ("videos", "data", "meta", "images"), ("meta/info.json",)),
    _Dataset("Ego-Exo4D", ("takes", "annotations", "captures"), ("takes.json",)),
    _ASSEMBLY,
    _Dataset("LEMMA", ("videos", "annotations"), ("annotations/full/rec_fpv_frames.p", "full/rec_fpv_frames.p")),
)
_DEEPEST = 5
"""As in takes/NAME/frame_aligned_videos/downscaled/448."""
_FOLDERS_LOOKED_INTO = 32

_ASSEMBLY_VIEW = re.compile(r"C\d{5}_rgb|HMC_\d+_mono10bit")
_LEROBOT_CHUNK = re.compile(r"chunk-\d{3}")
_EPISODE = re.compile(
    r"(?:episode|ep|take|seq|sequence|trial|traj|trajectory|rollout|chunk|shard)[ _-]?\d+|file-\d{3}", re.IGNORECASE
)
_CAMERA = re.compile(
    r"(?<![a-z])(?:(?:cam|camera|view|angle|exo|aria)[ _-]?\d{1,2}(?!\d)|c\d{5}_rgb|hmc_\d+"
    r"|(?:front|top|side|wrist|left|right|overhead|ego)(?![a-z]))"
)
_FEWEST_VIEWS_TO_TIME = 5
_ALIKE_IN_LENGTH = 1.25


def read_checked(
    source: Location, settings: ImportSettings, work: Location | None = None
) -> tuple[str, list[TakePlan]]:
    """Give what `read_source` does, unless the source seems to be a mistake. With no `work`, it is one take to cut."""
    ignored = [work] if work else []
    if settings.layout not in (None, "auto"):
        return read_source(source, settings, ignored)
    _refuse_part_of_a_dataset(source, may_be_one_take=work is None)
    try:
        layout, plans = read_source(source, settings, ignored)
    except InputError:
        _refuse_a_folder_of_datasets(source)
        raise
    if layout == "folder":
        if not any(plan.narrations for plan in plans):
            _refuse_a_folder_of_datasets(source)
        # A take that is imported already may have been synchronised by a flag that need not be given again.
        may_time = len(plans) == 1 and settings.sync != "audio"
        may_time = may_time and not (work and plans[0].name in Workspace(work).take_names())
        for plan in plans:
            if cause := _unlike_views(plan, may_time):
                option = "--layout folder" if work else "--set import.layout=folder"
                raise InputError(f"{plan.origin}: {cause} To read it as it is, add {option}.")
    return layout, plans


def _refuse_part_of_a_dataset(source: Location, may_be_one_take: bool) -> None:
    """Refuse a folder inside a known layout, unless the user has described it.

    With `may_be_one_take`, the folder of one recording's videos in Ego-Exo4D or Assembly101 will do.
    """
    if not (found := next(_datasets_around(source), None)) or not source.is_dir():
        return
    dataset, root = found
    listing = Listing(source)
    inner = map(Listing, listing.folders[:_FOLDERS_LOOKED_INTO])
    if _is_described(listing) or any(map(_is_described, inner)):
        return
    has_videos = any(file.suffix in VIDEO_SUFFIXES for file in listing.files)
    if not (may_be_one_take and has_videos and dataset.name in ("Ego-Exo4D", "Assembly101")):
        raise InputError(
            f"{source}: this is a part of {dataset.name}, and alone it has neither the right takes nor their "
            f"narrations. Import its root, {root}; --takes picks some of it."
        )


def _datasets_around(place: Location) -> Iterator[tuple[_Dataset, Location]]:
    if place.name == "recordings" and (sequences := Listing(place).folders):  # annotations are a download of their own
        yield from (
            (_ASSEMBLY, place.parent) for file in Listing(sequences[0]).files if _ASSEMBLY_VIEW.match(file.stem)
        )
    for _ in range(_DEEPEST):
        for dataset in _DATASETS:
            if place.name in dataset.folders and any((place.parent / mark).exists() for mark in dataset.marks):
                yield dataset, place.parent
        place = place.parent


def _is_described(listing: Listing) -> bool:
    return bool(listing.named("narrations", NARRATION_SUFFIXES) or listing.named("views", NARRATION_SUFFIXES))


def _refuse_a_folder_of_datasets(source: Location) -> None:
    def kinds(folder: Location) -> list[str]:
        return [dataset.name for dataset in _DATASETS if any((folder / mark).exists() for mark in dataset.marks)]

    if source.is_dir() and not kinds(source):
        for folder in Listing(source).folders[:_FOLDERS_LOOKED_INTO]:
            if found := kinds(folder):
                raise InputError(f"{source}: this holds {found[0]}. Import its root, {folder}.")


def _unlike_views(plan: TakePlan, may_time: bool) -> str | None:
    """Say why the views cannot be cameras of one event, unless the user has described them as such."""
    if not plan.views or plan.narrations or any(view.offset is not None for view in plan.views):
        return None
    return _episodes(plan) or _nested_takes(plan) or (_lengths(plan) if may_time else None)


def _episodes(plan: TakePlan) -> str | None:
    names, first = [view.name for view in plan.views], plan.views[0].files[0]
    if any(_LEROBOT_CHUNK.fullmatch(folder) for folder in first.uri.split("/")[-3:-1]) and _EPISODE.fullmatch(
        first.stem
    ):
        return "these are a LeRobot dataset's videos. Import the folder that holds its meta/info.json."
    if len(names) < 2 or not all(map(_EPISODE.fullmatch, names)):
        return None
    if all(view.files[0].parent != plan.origin for view in plan.views):
        return f"its views, such as {names[0]} and {names[1]}, seem to be takes. Import {plan.origin} itself."
    return (
        f"its views, such as {names[0]} and {names[1]}, seem to be episodes, and not cameras of one event. Give each "
        "episode a folder with a video for each camera, or describe them in a views table."
    )


def _nested_takes(plan: TakePlan) -> str | None:
    """A folder inside a take is one camera, whose files play in a row."""
    if not (view := next(filter(_holds_cameras, plan.views), None)):
        return None
    if stray := next((each.files[0] for each in plan.views if each.files[0].parent == plan.origin), None):
        return (
            f"{stray.name} lies beside takes, such as {view.name}, whose {view.files[0].name} and "
            f"{view.files[1].name} seem to be different cameras. Move it into one, or away."
        )
    is_assembly = plan.origin.name == "recordings" and _ASSEMBLY_VIEW.fullmatch(view.files[0].stem)
    return (
        f"{view.name} would be one view, but {view.files[0].name} and {view.files[1].name} in it seem to be "
        f"different cameras, so it is a take. Import {plan.origin.parent if is_assembly else plan.origin}."
    )


def _holds_cameras(view: ViewPlan) -> bool:
    if len(view.files) < 2 or is_on_a_card(view.files[0]):
        return False
    cameras = [tuple(_CAMERA.findall(file.stem.casefold())) for file in view.files]
    return all(cameras) and len(set(cameras)) == len(cameras)


def _lengths(plan: TakePlan) -> str | None:
    """Cameras that are started by hand differ in length, but most of them not by much."""
    if len(plan.views) < _FEWEST_VIEWS_TO_TIME or plan.sounds:
        return None
    if any(len(view.files) > 1 or view.frame_rate or is_on_a_card(view.files[0]) for view in plan.views):
        return None
    lengths = sorted(filter(None, map(view_seconds, plan.views)))
    alike = max((sum(least <= other <= least * _ALIKE_IN_LENGTH for other in lengths) for least in lengths), default=0)
    if len(lengths) < _FEWEST_VIEWS_TO_TIME or 2 * alike > len(lengths):
        return None
    return (
        f"its {len(lengths):,} videos last from {lengths[0]:,.1f} s to {lengths[-1]:,.1f} s, so they seem to be "
        "separate recordings, and not cameras of one event. Give each take a folder, or add --sync audio."
    )
