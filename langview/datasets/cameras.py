"""A take's `cameras.json`."""

import difflib
import re
from collections.abc import Iterable
from typing import NamedTuple

from langview.datasets.calibration import Matrix, inverted, parse_matrix
from langview.datasets.rows import Row
from langview.datasets.text_files import parse_json, read_text
from langview.datasets.values import name_meant, parse_flag, parse_name, parse_seconds
from langview.errors import InputError
from langview.io import Location

_KEYS = {"worldtocamera": "world_to_camera", "cameratoworld": "camera_to_world", "ego": "ego", "offset": "offset"}


class Camera(NamedTuple):
    world_to_camera: Matrix | None
    ego: bool
    offset: float | None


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
        # Other keys are ignored, but ignoring `ofset` would silently put the view out of step.
        if nearest := difflib.get_close_matches(letters, _KEYS, 1, 0.85):
            if letters not in _KEYS:
                raise InputError(f"{file}, {place}: unknown key `{key}`. The nearest is `{_KEYS[nearest[0]]}`.")
            cells[_KEYS[letters]] = value if value == value else "NaN"  # in a table, NaN would mean an empty cell
    row = Row(file, place, cells)
    matrix = row.get("world_to_camera", parse_matrix)
    if matrix is None and row.has("camera_to_world"):
        matrix = inverted(row.need("camera_to_world", parse_matrix))
    return Camera(matrix, row.get("ego", parse_flag) or False, row.get("offset", parse_seconds))


def view_meant(name: str, views: Iterable[str]) -> str | None:
    """Find the view that a user's name stands for, in any letter case and with or without the file's ending."""
    known = list(views)
    return name_meant(name, known) or name_meant(name.rpartition(".")[0], known)
