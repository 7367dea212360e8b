"""Ego-Exo4D's two sources of camera poses, which share one world."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from langview.datasets.calibration import as_pose, parse_matrix, read_gopro_calibration
from langview.datasets.layouts.annotations import expecting
from langview.datasets.plan import Poses, TakePlan
from langview.datasets.text_files import read_json
from langview.errors import InputError
from langview.io import Location
from langview.records import Pose

_FRAMES_PER_SECOND = 30
# Aria's calibration is for a picture that lies on its side. The video is that picture turned a quarter clockwise.
_ARIA_UPRIGHT = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


def read_poses(plan: TakePlan, folder: Location, camera_pose: Location | None) -> Poses:
    """Prefer `camera_pose`, and fill in the fixed cameras that it lacks. A broken file costs only its poses."""
    worn = {view.name for view in plan.views if view.ego}
    poses: dict[str, tuple[Pose, ...]] = {}
    calibration = folder / "trajectory/gopro_calibs.csv"
    try:
        if calibration.is_file():
            fixed = read_gopro_calibration(calibration)
            poses = {name: (as_pose(matrix),) for name, matrix in fixed.items() if name not in worn}
    except InputError as error:
        plan.note(str(error))
    try:
        if camera_pose:
            with expecting(camera_pose, "Ego-Exo4D"):
                poses |= _annotated_poses(read_json(camera_pose), worn)
    except InputError as error:
        plan.note(str(error))
    return poses


def _annotated_poses(document: Mapping[str, Any], worn: set[str]) -> dict[str, tuple[Pose, ...]]:
    frames: defaultdict[str, dict[int, Any]] = defaultdict(dict)
    for camera, frame, numbers in _extrinsics(document):
        if numbers:
            frames[camera][frame] = numbers
    poses: dict[str, tuple[Pose, ...]] = {}
    for camera, known in frames.items():
        is_aria = camera.startswith("aria")
        turn = _ARIA_UPRIGHT if is_aria else np.eye(3)
        if not is_aria and camera not in worn:
            poses[camera] = (as_pose(parse_matrix(known[min(known)])),)
            continue
        order = sorted(known)
        parse_matrix(known[order[0]])  # checking every frame would take longer than all the rest of import
        matrices = turn @ np.array([known[frame] for frame in order], np.float64)[:, :3]
        poses[camera] = tuple(
            as_pose(matrix, frame / _FRAMES_PER_SECOND, reach=0.0)
            for frame, matrix in zip(order, matrices, strict=True)
            if math.isfinite(matrix.sum())
        )
    return poses


def _extrinsics(document: Mapping[str, Any]) -> Iterator[tuple[str, int, Any]]:
    """Yield camera, frame and matrix, whether the file has cameras first or frames first."""
    for key, entry in document.items():
        if key.isdecimal():
            for cameras in entry if isinstance(entry, list) else [entry or {}]:
                for camera, fields in cameras.items():
                    if isinstance(fields, dict):
                        yield camera, int(key), fields.get("camera_extrinsics")
        elif isinstance(entry, dict):
            given = entry.get("camera_extrinsics")
            for frame, numbers in given.items() if isinstance(given, dict) else [("0", given)]:
                yield key, int(frame), numbers
