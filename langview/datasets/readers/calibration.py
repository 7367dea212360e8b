"""Camera poses from `cameras.json` and calibration tools. All come out world-to-camera, with OpenCV's axes."""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.datasets.readers.tables import parse_json, read_rows, read_text
from langview.datasets.readers.values import (
    Columns,
    Row,
    parse_flag,
    parse_name,
    parse_number,
    parse_rate,
    parse_seconds,
    resolve_name,
)
from langview.errors import InputError
from langview.io import Location
from langview.records import Pose

Matrix: TypeAlias = NDArray[np.float64]
"""3 x 4: a rotation, and a translation beside it."""

_POSITION = tuple(f"t{axis}_world_cam" for axis in "xyz")
_QUATERNION = tuple(f"q{axis}_world_cam" for axis in "xyzw")
_GOPRO_COLUMNS = Columns((("cam_uid", *_POSITION, *_QUATERNION),), optional=("quality",))

_KEYS = {"worldtocamera": "world_to_camera", "cameratoworld": "camera_to_world", "ego": "ego", "offset": "offset"}


def parse_matrix(value: object) -> Matrix:
    """Read a 3 x 4 or 4 x 4 matrix, by rows or flat, and check that it is a rotation and a translation."""
    try:
        numbers = np.array(value, np.float64)
    except (TypeError, ValueError, OverflowError):
        numbers = np.empty(0)
    if numbers.shape not in ((3, 4), (4, 4), (12,), (16,)) or not np.isfinite(numbers).all():
        raise ValueError("is not a 3 x 4 or 4 x 4 matrix of numbers")
    matrix = numbers.reshape(-1, 4)
    if len(matrix) == 4 and not np.allclose(matrix[3], [0, 0, 0, 1], atol=1e-4):
        raise ValueError("does not end in the row 0, 0, 0, 1. It may be written by columns")
    rotation = matrix[:3, :3]
    if (
        np.abs(rotation).max() > 2
        or np.abs(rotation @ rotation.T - np.eye(3)).max() > 0.03
        or np.linalg.det(rotation) < 0
    ):
        raise ValueError("does not begin with a rotation. It may be scaled or mirrored, or include the lens")
    return matrix[:3]


def inverted(matrix: Matrix) -> Matrix:
    return np.column_stack([matrix[:, :3].T, -matrix[:, :3].T @ matrix[:, 3]])


def as_pose(matrix: Matrix, time: float = 0.0, reach: float | None = None) -> Pose:
    return Pose(time=time, reach=reach, world_to_camera=tuple(matrix.ravel().tolist()))


def read_gopro_calibration(file: Location, encoding: str | None = "utf-8") -> dict[str, Matrix]:
    """Read Project Aria's `gopro_calibs.csv`, which is camera-to-world. Only quality 1 can be trusted."""
    from scipy.spatial.transform import Rotation

    matrices = {}
    for row in read_rows(file, _GOPRO_COLUMNS, encoding=encoding):
        if row.get("quality", parse_number) not in (None, 1):
            continue
        quaternion = [row.need(column, parse_number) for column in _QUATERNION]
        if abs(np.linalg.norm(quaternion) - 1) > 0.03:
            raise row.error("the quaternion's length is not 1.")
        position = [row.need(column, parse_number) for column in _POSITION]
        camera_to_world = np.column_stack([Rotation.from_quat(quaternion).as_matrix(), position])
        matrices[row.need("cam_uid", parse_name)] = inverted(camera_to_world)
    return matrices


def read_toml_calibration(
    file: Location, views: Sequence[str], encoding: str | None = "utf-8"
) -> dict[str, Matrix] | None:
    """Read what Anipose, Pose2Sim or Caliscope wrote, by view. Gives None for a TOML file about something else."""
    if not file.size() and "calib" not in file.name.casefold():
        return None
    text = read_text(file, encoding=encoding)
    if not all(re.search(rf"(?i)\b{key}\W?\s*=", text) for key in ("rotation", "translation")):
        return None
    try:
        document = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{file}: this is not valid TOML: {error}.") from None
    tables = {
        key: {name.casefold(): value for name, value in table.items()}
        for group in (document, document.get("cameras"))
        if isinstance(group, dict)
        for key, table in group.items()
        if isinstance(table, dict)
    }
    # Caliscope writes the text "null" for a camera that it has not placed.
    cameras = {key: table for key, table in tables.items() if isinstance(table.get("rotation"), list)}
    matched = _match_views(cameras, views)
    return {
        view: _toml_matrix(file, key, cameras[key]) for view, key in matched.items() if not cameras[key].get("ignore")
    }


def _toml_matrix(file: Location, key: str, table: Mapping[str, Any]) -> Matrix:
    from scipy.spatial.transform import Rotation

    try:
        rotation = np.array(table["rotation"], np.float64)
        rotation = Rotation.from_rotvec(rotation.ravel()).as_matrix() if rotation.size == 3 else rotation.reshape(3, 3)
        return parse_matrix(np.column_stack([rotation, np.array(table["translation"], np.float64).reshape(3)]))
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{file}: [{key}] needs a `rotation` (3 numbers or a rotation matrix) and a `translation` (3 numbers)."
        ) from None


def _last_number(name: str) -> int | None:
    numbers = re.findall(r"[0-9]{1,18}", name)
    return int(numbers[-1]) if numbers else None


_LIKENESSES: tuple[Callable[[str, str], bool], ...] = (
    lambda name, view: view in (name, name.rpartition(".")[0]),
    lambda name, view: re.search(rf"(^|[\W_]|cam){re.escape(name)}$", view) is not None,  # Anipose's `trial-camA`
    lambda name, view: _last_number(name) is not None and _last_number(name) == _last_number(view),
)


def _match_views(cameras: Mapping[str, Mapping[str, Any]], views: Sequence[str]) -> dict[str, str]:
    """Pair views with tables one to one, by the rule that pairs most. Never by position: one may be missing."""
    own = {key: str(table.get("name", table.get("cam_id", table.get("port", key)))) for key, table in cameras.items()}
    best: dict[str, str] = {}
    # A table's key counts only where its names fit nothing: Anipose numbers its tables from 0 whatever the names.
    for names in (own, {key: key for key in cameras}):
        for alike in _LIKENESSES:
            pairs = [(view, key) for view in views for key in names if alike(names[key].casefold(), view.casefold())]
            if len(best) < len(pairs) == len(dict(pairs)) == len({key for _, key in pairs}):
                best = dict(pairs)
        if best:
            break
    return best


class Camera(NamedTuple):
    world_to_camera: Matrix | None
    ego: bool
    offset: float | None
    fps: Callable[[], float | None]
    """Read only for a folder of frames. Of a video, other tools write anything here."""


def read_cameras(file: Location, encoding: str | None = "utf-8") -> dict[str, Camera]:
    document = parse_json(file, read_text(file, encoding=encoding).rstrip(), refuses_repeats=True)
    if not isinstance(document, dict):
        raise InputError(f'{file}: it should map each view to its camera, such as {{"left": {{"offset": 1.5}}}}.')
    entries = {
        name: entry for name, entry in document.items() if not name.startswith(("_", "$", "//")) or type(entry) is dict
    }
    return {parse_name(name): _camera(file, name, entry) for name, entry in entries.items()}


def _camera(file: Location, name: str, entry: object) -> Camera:
    place = f"view `{name}`"
    if not isinstance(entry, dict | None):
        raise InputError(f"{file}, {place}: an object with any of `world_to_camera`, `ego` and `offset` is needed.")
    cells = {}
    for key, value in (entry or {}).items():
        letters = re.sub(r"[\W_]", "", key.casefold())
        if letters in ("fps", "framerate"):
            cells["fps"] = value
        # Other keys are ignored, but ignoring `ofset` would silently put the view out of step.
        if nearest := difflib.get_close_matches(letters, _KEYS, 1, 0.85):
            if letters not in _KEYS:
                raise InputError(f"{file}, {place}: unknown key `{key}`. The nearest is `{_KEYS[nearest[0]]}`.")
            cells[_KEYS[letters]] = value if value == value else "NaN"  # in a table, NaN would mean an empty cell
    row = Row(file, place, cells)
    matrix = row.get("world_to_camera", parse_matrix)
    if matrix is None and row.has("camera_to_world"):
        matrix = inverted(row.need("camera_to_world", parse_matrix))
    return Camera(
        matrix,
        row.get("ego", parse_flag) or False,
        row.get("offset", parse_seconds),
        lambda: row.get("fps", parse_rate),
    )


def resolve_view(name: str, views: Iterable[str]) -> str | None:
    """Find the view that a user's name stands for, in any letter case and with or without the file's ending."""
    known = list(views)
    return resolve_name(name, known) or resolve_name(name.rpartition(".")[0], known)
