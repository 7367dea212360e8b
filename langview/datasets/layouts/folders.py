"""A folder of takes, or one take."""

import dataclasses
import functools
import re
from collections import Counter

from langview.config.footage import ImportSettings
from langview.datasets.device_files import SOUND_SUFFIXES, recordings
from langview.datasets.layouts import cards
from langview.datasets.layouts.frames import NoRate, frames_of, holds_frames, number_frames
from langview.datasets.layouts.listing import Layout, Listing, one_too_many
from langview.datasets.plan import TakePlan, ViewPlan
from langview.datasets.probing import longest_view
from langview.datasets.readers.calibration import (
    Camera,
    Matrix,
    as_pose,
    read_cameras,
    read_gopro_calibration,
    read_toml_calibration,
    resolve_view,
)
from langview.datasets.readers.narrations import NARRATION_SUFFIXES, read_narrations, read_steps
from langview.datasets.readers.tables import no_rows, read_rows
from langview.datasets.readers.values import Columns, natural_order, parse_name, resolve_name
from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location
from langview.parallel import thread_map
from langview.runtime.progress import log

_SPLIT_COLUMNS = Columns((("take", "split"),))
_STEP_SUFFIXES = (".csv", ".tsv", ".srt", ".vtt", ".jsonl")  # steps.txt and steps.json are often about something else
_UNREAD_NARRATIONS = re.compile(
    r"narrations?(\..+)?\.(ass|ssa|sbv|lrc|ttml|dfxp|scc|srv\d|json3|xml|docx?|rtf|odt|ya?ml)", re.IGNORECASE
)
_NUMBERED_CARD = re.compile(
    r"(?:sd|cf|card|reel|roll|untitled|no name|eos_digital|[a-z](?=\d{3}$))[ _-]*\d*", re.IGNORECASE
)


class Folders(Layout):
    """What a source is taken for where no other layout recognises it."""

    def read(self, source: Listing) -> list[TakePlan]:
        inner = _folders_in(source)
        cameras = [listing for listing in inner if not _describes_a_take(listing) and cards.is_card(listing)]
        # Among takes, one that was shot with one camera may well be a bare card. Only its neighbours show that.
        if _holds_a_take(source) or cards.is_card(source) or (cameras and not any(map(_narrations_in, inner))):
            _refuse_takes_within(source, inner, cameras)
            return [read_take(source, self.settings)]

        found = list(thread_map(self._read_folder, inner, source.threads))
        plans = [plan for plan in found if plan]
        if _is_one_take_of_frames(source, inner, plans):
            return [read_take(source, self.settings)]
        has_footage = any(plan.views for plan in plans)
        for listing, plan in zip(inner, found, strict=True):
            # Beside takes, pictures with no rate are somebody's stills.
            if plan and has_footage and isinstance(plan.fault, NoRate) and not _describes_a_take(listing):
                plans.remove(plan)
            elif plan:
                continue
            log.info("%s holds no video and no narrations, so it is not a take.", listing.folder)
        for name, count in Counter(plan.name for plan in plans).items():
            if count > 1:
                raise InputError(f"{source.folder}: two folders are both the take {name!r}. Rename one.")
        if file := source.table("splits", [".csv", ".tsv"]):
            _read_splits(file, plans, self.settings.encoding)
        return plans

    def _read_folder(self, listing: Listing) -> TakePlan | None:
        if _is_only_frames(listing):
            return None
        plan = read_take(listing, self.settings)
        if plan.views or isinstance(plan.fault, NoRate) or _holds_a_take(listing):
            return plan
        return plan if listing.named("cameras", [".json"]) or cards.is_card(listing) else None


def read_take(listing: Listing, settings: ImportSettings) -> TakePlan:
    plan = TakePlan(_name(listing.folder.name), listing.folder)
    try:
        others, pictures = _add_views(plan, listing)
        plan.sounds = [ViewPlan(_name(file.stem), (file,)) for file in others if file.suffix in SOUND_SUFFIXES]
        _add_frames(plan, listing, pictures, settings)
        add_descriptions(plan, listing, settings.encoding)
        number_frames(plan)
    except InputError as error:
        plan.fault = error
    return plan


def add_descriptions(plan: TakePlan, listing: Listing, encoding: str | None) -> None:
    """Read the narrations, steps and cameras that lie among these files."""
    _add_narrations(plan, listing, encoding)
    if file := listing.table("steps", _STEP_SUFFIXES):
        plan.steps = read_steps(file, encoding)
    _add_cameras(plan, listing, encoding)


def _name(text: str) -> str:
    """A Mac splits accents off in file names, and an old card may have names that are not UTF-8."""
    return parse_name(text.encode(errors="surrogateescape").decode(errors="backslashreplace")) or repr(text)


def _folders_in(listing: Listing) -> list[Listing]:
    folders = [folder for folder in listing.folders if not cards.holds_proxies(folder)]
    inner = thread_map(lambda folder: Listing(folder, listing.ignored), folders, listing.threads)
    return [folder for folder in inner if not folder.is_workspace]


def _narrations_in(listing: Listing) -> list[Location]:
    return listing.named("narrations", NARRATION_SUFFIXES) or listing.named("narration", NARRATION_SUFFIXES)


def _describes_a_take(listing: Listing) -> bool:
    return bool(_narrations_in(listing) or listing.named("cameras", [".json"]))


def _holds_a_take(listing: Listing) -> bool:
    return bool(recordings(listing.files) or listing.named("narrations", NARRATION_SUFFIXES))


def _is_only_frames(listing: Listing) -> bool:
    if not holds_frames(listing) or _describes_a_take(listing) or _holds_a_take(listing):
        return False
    return not any(cards.camera_files(inner) or holds_frames(inner) for inner in _folders_in(listing))


def _is_one_take_of_frames(source: Listing, inner: list[Listing], plans: list[TakePlan]) -> bool:
    """`plans` are what the sub-folders give as takes. A camera's `left/rgb` looks like a take of one view."""
    if any(plan.narrations or len(plan.views) > 1 or not all(view.is_folder for view in plan.views) for plan in plans):
        return False
    return any(map(_is_only_frames, inner)) or (_describes_a_take(source) if plans else holds_frames(source))


def _refuse_takes_within(source: Listing, inner: list[Listing], cameras: list[Listing]) -> None:
    """One stray video or card beside the takes would otherwise turn each of them into a view."""
    strays = [files[0] for files in recordings(source.files)] or [card.folder for card in cameras]
    if _narrations_in(source) or cards.is_card(source):
        return
    for listing in inner:
        holds_cameras = listing not in cameras and any(
            not _NUMBERED_CARD.fullmatch(card.folder.name) for card in cards.cards_in(listing)
        )
        if _narrations_in(listing) or holds_cameras:
            stray = strays[0]
            raise InputError(
                f"{stray}: this {'video' if stray in source.files else 'card'} lies beside takes, such as "
                f"{listing.folder.name}. Move it into one, or away."
                + ("" if _narrations_in(listing) else " If that is one camera, name its cards card1, card2 and so on.")
            )


def _add_views(plan: TakePlan, listing: Listing) -> tuple[list[Location], list[ViewPlan]]:
    """Give the take's videos to the plan. Return the files among which a recorder's may be, and folders of frames."""
    others, pictures = list(listing.files), []
    views = [ViewPlan(_name(files[0].stem), tuple(files)) for files in recordings(cards.without_proxies(listing.files))]
    if not views and cards.is_inside_a_tree(listing) and (files := cards.camera_files(listing)):
        views.append(ViewPlan(_name(files[0].parent.name), tuple(files)))
    else:
        for inner in _folders_in(listing):
            if files := cards.camera_files(inner):
                views.append(ViewPlan(_name(inner.folder.name), tuple(files)))
                others += cards.files_beside(inner, files)
            elif not cards.is_card(inner):
                others += sorted(inner.folder.walk(), key=lambda file: natural_order(file.uri))
                if frames := frames_of(inner):
                    pictures.append(ViewPlan(_name(inner.folder.name), (frames.folder,)))
            elif not cards.is_card(listing):  # of one card's own trees, some hold only photos
                plan.note(f"{inner.folder}: the card holds no video. Raw formats such as BRAW and CRM are not read.")
    if not views and not pictures and holds_frames(listing):
        pictures.append(ViewPlan(plan.name, (listing.folder,)))
    if not views and not pictures:
        raise InputError(f"{listing.folder}: the take has no video.")
    first: dict[str, ViewPlan] = {}
    for view in views:
        if (other := first.setdefault(view.name, view)) is not view:
            raise InputError(
                f"{view.files[0]}: this and {other.files[0].name} are both the view `{view.name}`. Rename one."
            )
    plan.views = sorted(views, key=lambda view: natural_order(view.name))
    return others, pictures


def _add_frames(plan: TakePlan, listing: Listing, pictures: list[ViewPlan], settings: ImportSettings) -> None:
    """Beside videos, a folder of pictures is a view only where its rate is stated, unless a video has its name."""
    filmed = [view.name for view in plan.views]
    cameras: dict[str | None, Camera] = {}
    for file in listing.named("cameras", [".json"]) if pictures else []:
        names = filmed + [view.name for view in pictures]
        cameras = {resolve_view(name, names): each for name, each in read_cameras(file, settings.encoding).items()}
    for view in pictures:
        if view.name in filmed:
            continue
        if rate := (cameras[view.name].fps() if view.name in cameras else None) or settings.fps:
            plan.views.append(dataclasses.replace(view, frame_rate=rate))
        elif not filmed:
            raise NoRate.of(view.files[0], f'write {{"{view.name}": {{"fps": 30}}}} in the take\'s cameras.json')
    plan.views.sort(key=lambda view: natural_order(view.name))


def _add_narrations(plan: TakePlan, listing: Listing, encoding: str | None) -> None:
    """Whisper writes every format at once, so several files will do if they say the same."""
    files = listing.tables("narrations", NARRATION_SUFFIXES) or listing.tables("narration", NARRATION_SUFFIXES)
    take_seconds = functools.cache(lambda: longest_view(plan))
    found = [read_narrations(file, encoding, take_seconds) for file in files]
    said = [[(round(n.start, 3), n.end and round(n.end, 3), n.text) for n in one if n.text] for one in found]
    for file, other in zip(files, said, strict=True):
        if other != said[0]:
            raise one_too_many(files[0], file)
    if files:
        plan.narrations, plan.origin = found[0], files[0]
        if not plan.narrations:
            plan.note(f"{files[0]}: the file holds no narration. Fill it, or do without it.")
    else:
        for file in listing.files:
            if _UNREAD_NARRATIONS.fullmatch(file.name):
                plan.note(f"{file}: narrations are not read from this format. Save them as SRT, VTT or CSV.")


def _add_cameras(plan: TakePlan, listing: Listing, encoding: str | None) -> None:
    names = [view.name for view in plan.views]
    matrices: dict[str, Matrix] = {}
    if not listing.named("cameras", [".json"]):
        for file in listing.named("cameras", [".csv", ".tsv", ".xlsx", ".yaml", ".yml"]):
            plan.note(f"{file}: cameras are read only from cameras.json, so its offsets and poses are not used.")
    # Poses from two files need not share a world, so only one file gives them.
    for file in listing.named("cameras", [".json"]):
        for name, camera in read_cameras(file, encoding).items():
            meant = resolve_view(name, names) or resolve_view(name, (sound.name for sound in plan.sounds))
            if meant is None:
                plan.note(f"{file}: `{name}` is not a view. The views are {', '.join(names)}.")
            for group in (plan.views, plan.sounds):
                for index, view in enumerate(group):
                    if view.name == meant:
                        group[index] = dataclasses.replace(view, ego=camera.ego, offset=camera.offset)
            if meant in names and camera.world_to_camera is not None:
                matrices[meant] = camera.world_to_camera
    for file in listing.files:
        if not matrices and (found := _calibration_in(file, names, encoding)) is not None:
            matrices = found
            if not found:
                plan.note(f"{file}: no calibrated camera has the name or the number of a view ({', '.join(names)}).")
    poses = {name: (as_pose(matrix),) for name, matrix in matrices.items()}
    plan.poses = lambda: poses


def _calibration_in(file: Location, views: list[str], encoding: str | None) -> dict[str, Matrix] | None:
    if file.name.casefold() == "gopro_calibs.csv":
        cameras = read_gopro_calibration(file, encoding)
        return {view: matrix for name, matrix in cameras.items() if (view := resolve_view(name, views))}
    return read_toml_calibration(file, views, encoding) if file.suffix == ".toml" else None


def _read_splits(file: Location, plans: list[TakePlan], encoding: str | None) -> None:
    by_name = {plan.name: plan for plan in plans}
    if not (rows := list(read_rows(file, _SPLIT_COLUMNS, encoding=encoding))):
        raise no_rows(file)
    for row in rows:
        name, split = row.need("take", parse_name), row.get("split", parse_split)
        name = resolve_name(name, by_name) or name
        if name not in by_name:
            log.warning("%s, %s: there is no take %r.", file, row.place, name)
        elif by_name[name].split not in (None, split):
            raise row.error(f"the take {name!r} is already in another split.")
        else:
            by_name[name].split = split
