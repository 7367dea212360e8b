"""Assembly101 as its makers publish it, whole or in part. See docs/datasets.md."""

import functools
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from langview.datasets import limits
from langview.datasets.layouts.listing import Layout, Listing, expecting
from langview.datasets.plan import Narration, Poses, TakePlan, ViewPlan
from langview.datasets.readers.calibration import as_pose, inverted, parse_matrix
from langview.datasets.readers.narrations import parse_text
from langview.datasets.readers.tables import parse_json, read_json, read_rows, read_text
from langview.datasets.readers.values import Columns, Row, natural_order, parse_name, parse_number, quoted, tidy
from langview.errors import InputError, describe
from langview.io import Location
from langview.io.text import decode_text, line_error
from langview.parallel import thread_map
from langview.records import Pose, Split, Step

_NAME = "Assembly101"
_ANNOTATED_FPS, _VIDEO_FPS = 30, 60
_CAMERA = re.compile(r"(C\d+)_rgb|HMC_(\d+)_mono10bit")
_FINE, _COARSE = "fine-grained-annotations", "coarse-annotations"
_POSES = "assembly101_camera_and_hand_poses"
_SPLITS: dict[str, Split] = {"train": "train", "validation": "val", "test": "test"}
_ACTION_COLUMNS = Columns((("video", "start_frame", "end_frame"),), optional=("action_cls",))
_STEP = re.compile(r"\s*(\d+)\s+(\d+)\s+(\S[^\t]*).*")
_SEQUENCES_LOOKED_AT = 8


class Assembly101(Layout):
    @classmethod
    def recognises(cls, source: Listing) -> bool:
        if _annotations(source, _FINE) or _annotations(source, _COARSE):
            return True
        recordings = source.folder / "recordings"
        sequences = Listing(recordings).folders if recordings in source.folders else []
        return any(map(_views, sequences[:_SEQUENCES_LOOKED_AT]))

    def read(self, source: Listing) -> list[TakePlan]:
        """Make a take of each sequence. The makers' downloader puts them beside one another, with no `recordings`."""
        recordings = source.folder / "recordings"
        folders = Listing(recordings).folders if recordings in source.folders else source.folders
        plans = {
            folder.name: TakePlan(folder.name, folder, views)
            for folder, views in zip(folders, thread_map(_views, folders, source.threads), strict=True)
            if views or folder.parent == recordings
        }
        if fine := _annotations(source, _FINE):
            for name, split in _SPLITS.items():
                for file in Listing(fine).named(name, [".csv"]):
                    _add_actions(plans, file, split, self.settings.encoding)
        if coarse := _annotations(source, _COARSE):
            _add_steps(plans, coarse)
        files = _PoseFiles(source)
        for plan in plans.values():
            plan.poses = functools.partial(_read_poses, plan, files)
            if not plan.views and not plan.problems:
                plan.note("the take is not downloaded.")
        return list(plans.values())


def _annotations(source: Listing, kind: str) -> Location | None:
    outer = source.folder / "annotations"
    folders = source.folders + (Listing(outer).folders if outer in source.folders else [])
    return next((folder for folder in folders if folder.name == kind), None)


def _views(sequence: Location) -> list[ViewPlan]:
    files = (file for file in Listing(sequence).files if file.suffix == ".mp4" and _CAMERA.match(file.stem))
    views = (ViewPlan(file.stem, (file,), ego=file.stem.startswith("HMC")) for file in files)
    return sorted(views, key=lambda view: (not view.ego, natural_order(view.name)))


def _add_actions(plans: dict[str, TakePlan], file: Location, split: Split, encoding: str | None) -> None:
    """Each action has a row for each view. `video` only names the sequence, and is never opened."""
    actions: defaultdict[str, dict[tuple[object, ...], Row]] = defaultdict(dict)
    for row in read_rows(file, _ACTION_COLUMNS, limits.DATASET_FILE_BYTES, encoding):
        action = tuple(map(row.cells.get, ("start_frame", "end_frame", "action_cls")))
        actions[row.need("video", _sequence_of)].setdefault(action, row)
    for name, rows in actions.items():
        plan = plans.setdefault(name, TakePlan(name, file))
        if plan.views:
            try:
                if plan.split not in (None, split):
                    raise next(iter(rows.values())).error(f"the sequence is in the split {plan.split} too.")
                plan.narrations += [_action(row) for row in rows.values() if row.has("action_cls")]
            except InputError as error:
                plan.skip(str(error))
        plan.split = split


@functools.lru_cache(maxsize=1 << 13)
def _sequence_of(video: object) -> str:
    """Read `SEQUENCE/VIEW.mp4`, or the sequence alone, as the makers' tables for hand poses have it."""
    if not (names := [name for name in re.split(r"[/\\]", parse_name(video)) if name and not name.endswith(".mp4")]):
        raise ValueError("names no sequence")
    return names[-1]


def _action(row: Row) -> Narration:
    start, end = (row.need(column, parse_number) for column in ("start_frame", "end_frame"))
    if not 0 <= start <= end:
        raise row.error(f"the action runs from frame {start:g} to frame {end:g}.")
    return Narration(start / _ANNOTATED_FPS, end / _ANNOTATED_FPS, row.need("action_cls", parse_text))


def _add_steps(plans: Mapping[str, TakePlan], coarse: Location) -> None:
    """A recording has a file for taking the toy apart, and one for building it. A broken one costs only its steps."""

    def plan_of(name: str) -> TakePlan | None:
        plan = plans.get(name.partition("assembly_")[2].removesuffix(".txt"))
        return plan if plan and plan.views else None

    for file in Listing(coarse / "coarse_labels").files:
        if plan := plan_of(file.name):
            try:
                plan.steps = sorted(plan.steps + _steps(file), key=lambda step: (step.start, step.end))
            except InputError as error:
                plan.note(str(error))
    if any(plan.views and not plan.split for plan in plans.values()):
        for file in Listing(coarse / "coarse_splits").files:
            split = next((split for split in _SPLITS.values() if file.name.startswith(split)), None)
            for plan in filter(None, map(plan_of, read_text(file).split() if split and file.size() else [])):
                plan.split = plan.split or split


def _steps(file: Location) -> list[Step]:
    steps = []
    for number, line in enumerate(read_text(file).split("\n"), 1):
        if (match := _STEP.fullmatch(line)) and int(match[1]) <= int(match[2]):
            start, end = (round(int(frame) / _ANNOTATED_FPS, 6) for frame in match.groups()[:2])
            steps.append(Step(start=start, end=end, text=tidy(match[3])))
        elif line.strip():
            raise line_error(file, number, f"a first frame, a later one and a text are needed, not {quoted(line)}.")
    return steps


class _PoseFiles:
    """The cameras' poses, unpacked or still in `AssemblyPoses.zip`, of which they are a small part."""

    def __init__(self, source: Listing) -> None:
        present = (folder for folder in source.folders if folder.name in (_POSES, "AssemblyPoses"))
        self._folders = [each for folder in present for each in (folder, folder / _POSES)]
        self._zip = next(iter(source.named("assemblyposes", [".zip"])), None)
        self._members: dict[str, zipfile.ZipInfo] | None = None

    def read(self, path: str) -> tuple[Location, Any] | None:
        """Give a file, to name in a message, and what it holds."""
        for folder in self._folders:
            if (file := folder / path).is_file():
                return file, read_json(file)
        if self._zip is None or (self._members is not None and path not in self._members):
            return None
        file = self._zip / path
        try:
            with self._zip.open() as stream, zipfile.ZipFile(stream) as archive:
                self._members = {"/".join(each.filename.split("/")[-2:]): each for each in archive.infolist()}
                if (member := self._members.get(path)) is None:
                    return None
                if member.file_size > limits.DATASET_FILE_BYTES:
                    raise InputError(f"{file}: the file is larger than {limits.DATASET_FILE_BYTES >> 20:,} MiB.")
                return file, parse_json(file, decode_text(file, archive.read(member)))
        except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
            raise InputError(f"{file}: the archive is damaged ({describe(error)[:120]}).") from None


def _read_poses(plan: TakePlan, files: _PoseFiles) -> Poses:
    """A broken file costs only its poses."""
    poses: dict[str, tuple[Pose, ...]] = {}
    for kind, read in (("fixed", _fixed_poses), ("ego", _moving_poses)):
        matches = (_CAMERA.match(view.name) for view in plan.views if view.ego == (kind == "ego"))
        views = {match[1] or match[2]: match.string for match in matches if match}
        try:
            if views and (found := files.read(f"camera_extrinsics_{kind}/{plan.name}.json")):
                with expecting(found[0], _NAME):
                    poses |= {views[serial]: each for serial, each in read(found[1]).items() if serial in views}
        except InputError as error:
            plan.note(str(error))
    return poses


def _fixed_poses(cameras: Mapping[str, Any]) -> Poses:
    return {name.partition(":")[0]: (_pose(parse_matrix(matrix)),) for name, matrix in cameras.items()}


def _moving_poses(frames: Mapping[str, Mapping[str, Any]]) -> Poses:
    known: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for frame, cameras in frames.items():
        for name, matrix in cameras.items():
            known[name.partition(":")[0]][int(frame)] = matrix
    poses = {}
    for serial, by_frame in known.items():
        order = sorted(by_frame)
        matrices = np.array([by_frame[frame] for frame in order], np.float64).reshape(len(order), 4, 4)[:, :3]
        is_tracked = np.asarray(np.isfinite(matrices).all(axis=(1, 2)))
        is_tracked[is_tracked] = np.abs(np.linalg.det(matrices[is_tracked, :, :3]) - 1) < 0.05
        poses[serial] = tuple(_pose(matrices[at], order[at] / _VIDEO_FPS, 0.0) for at in np.flatnonzero(is_tracked))
    return poses


def _pose(camera_to_world: Any, time: float = 0.0, reach: float | None = None) -> Pose:
    """The files are in millimetres, and other datasets in metres."""
    return as_pose(inverted(camera_to_world * (1, 1, 1, 0.001)), time, reach)
