"""Footage that lies anywhere, described by a `views` table and a `narrations` table."""

import dataclasses
import functools
import json
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from urllib.parse import unquote

from langview.datasets import limits
from langview.datasets.device_files import VIDEO_SUFFIXES
from langview.datasets.layouts.cards import camera_files
from langview.datasets.layouts.frames import NoRate, frames_of, number_frames
from langview.datasets.layouts.listing import Layout, Listing
from langview.datasets.plan import TakePlan, ViewPlan
from langview.datasets.probing import longest_view
from langview.datasets.readers.calibration import Matrix, as_pose, parse_matrix
from langview.datasets.readers.narrations import NARRATION_COLUMNS, STEP_COLUMNS, narrations_of_a_table, steps_in
from langview.datasets.readers.tables import no_rows, read_rows
from langview.datasets.readers.values import (
    Columns,
    Row,
    normalise_name,
    parse_flag,
    parse_name,
    parse_rate,
    parse_seconds,
    parse_texts,
    resolve_name,
)
from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location, provenance
from langview.records import Span

_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl")
_VIEW_COLUMNS = Columns(
    (("take", "view", "uri"),), optional=("ego", "offset", "start", "end", "fps", "split", "world_to_camera", "uris")
)


class Tables(Layout):
    @classmethod
    def recognises(cls, source: Listing) -> bool:
        if (file := source.table("views", _SUFFIXES)) is None:
            return False
        # A table that `export` left among the footage tells only how that once was.
        return not (provenance.is_ours(file) and any(found.suffix in VIDEO_SUFFIXES for found in source.folder.walk()))

    def read(self, source: Listing) -> list[TakePlan]:
        views = _by_take(source, "views", _VIEW_COLUMNS, self.settings.encoding)
        _refuse_two_spellings([rows[0] for rows in views.values()], "take")
        narrations = _by_take(source, "narrations", _with_take(NARRATION_COLUMNS), self.settings.encoding, views)
        steps = _by_take(source, "steps", _with_take(STEP_COLUMNS), self.settings.encoding, views)
        plans = []
        for name, rows in (steps | narrations | views).items():
            plan = TakePlan(name, narrations.get(name, rows)[0].file)
            plans.append(plan)
            if name not in views:
                plan.note(str(rows[0].error(f"the views table has no take {name!r}.")))
                continue
            try:
                _add_views(plan, rows, source.folder, self.settings.fps)
                plan.narrations = narrations_of_a_table(narrations.get(name, []), functools.partial(longest_view, plan))
                plan.steps = steps_in(steps.get(name, []))
            except InputError as error:
                plan.fault = error
        return plans


def _with_take(columns: Columns) -> Columns:
    return Columns(tuple(("take", *choice) for choice in columns.choices), columns.optional)


def _refuse_two_spellings(rows: Sequence[Row], column: str) -> None:
    """A spreadsheet capitalises a word by itself, which would split a take or a view in two."""
    first: dict[str, str] = {}
    for row in rows:
        name = row.need(column, parse_name)
        if (other := first.setdefault(normalise_name(name), name)) != name:
            raise row.error(f"the {column} {name!r} is spelt {other!r} above. Spell them alike, or rename one.")


def _by_take(
    source: Listing, table: str, columns: Columns, encoding: str | None, takes: Collection[str] = ()
) -> dict[str, list[Row]]:
    rows = defaultdict(list)
    meant = functools.cache(lambda name: resolve_name(name, takes) or name)
    if file := source.table(table, _SUFFIXES):
        for row in read_rows(file, columns, limits.DATASET_FILE_BYTES, encoding):
            rows[meant(row.need("take", parse_name))].append(row)
        if not rows and table != "steps":  # `export` writes that one for takes with no steps too
            raise no_rows(file)
    return dict(rows)


def _add_views(plan: TakePlan, rows: Sequence[Row], folder: Location, fps: float | None) -> None:
    """Rows that name the same view are its files in a row. The first gives its other columns, but for `end`."""
    _refuse_two_spellings(rows, "view")
    views: dict[str, ViewPlan] = {}
    poses, rows_of = {}, Counter(row.need("view", parse_name) for row in rows)
    for row in rows:
        name, files = row.need("view", parse_name), _files(row, folder)
        if len(listed := row.get("uris", parse_texts) or ()) > rows_of[name]:  # as `export` writes a view of several
            raise row.error(
                f"the view {name!r} has {len(listed)} files in `uris`, and one row cannot say what is used of each. "
                "Give each file a row with its `uri`."
            )
        offset, span = _offset(row), _span(row, files)
        if name not in views:
            offset = min(offset, 0.0) if span and offset else offset
            views[name] = ViewPlan(name, (), row.get("ego", parse_flag) or False, offset)
            if (matrix := row.get("world_to_camera", _parse_matrix)) is not None:
                poses[name] = (as_pose(matrix),)
        is_frames = _is_folder(files[0])  # `_files` gives a folder only where it holds frames
        if views[name].frame_rate or (views[name].files and is_frames):
            raise row.error(f"a folder of frames is a whole view, and the view {name!r} has a row already.")
        if is_frames:
            if not (rate := row.get("fps", parse_rate) or fps):
                raise NoRate.of(files[0], "give the views table a column `fps`")
            views[name] = dataclasses.replace(views[name], frame_rate=rate)
        if files[0] in views[name].files:
            raise row.error(f"the view {name!r} already has this file.")
        spans = views[name].spans + (span,) * len(files)
        views[name] = dataclasses.replace(views[name], files=views[name].files + files, spans=spans)
        split = row.get("split", parse_split)
        if split and plan.split not in (None, split):
            raise row.error(f"the take {plan.name!r} is already in another split.")
        plan.split = plan.split or split
    plan.views = [view if any(view.spans) else dataclasses.replace(view, spans=()) for view in views.values()]
    plan.poses = lambda: poses
    number_frames(plan)


def _is_folder(location: Location) -> bool:
    return location.suffix not in VIDEO_SUFFIXES and location.is_dir()


def _offset(row: Row) -> float | None:
    """Beside a column `end`, it may be called `start`."""
    return row.get("start" if "end" in row.cells and not row.has("offset") else "offset", parse_seconds)


def _span(row: Row, files: Sequence[Location]) -> Span | None:
    if (end := row.get("end", parse_seconds)) is None:
        return None
    start = max(_offset(row) or 0.0, 0.0)
    if end <= start:
        raise row.error(
            f"the view ends ({end:g} s) no later than it starts ({start:g} s). Both are seconds of the file."
        )
    if len(files) > 1:
        raise row.error("`end` is a second of one file, and this folder holds several. Give each a row.")
    return start, end


def _files(row: Row, folder: Location) -> tuple[Location, ...]:
    uri = row.need("uri", str).strip()
    if len(uri) > 1 and uri[0] == uri[-1] == '"':  # Windows's "Copy as path"
        uri = uri[1:-1]
    if not folder.is_writable:  # a published table must not make LangView read the user's disk, or ask another host
        try:
            uri = folder.inside(uri.removeprefix(f"{folder}/")).uri
        except InputError as error:
            raise row.error(str(error)) from None
    if uri.startswith("file://"):
        uri = unquote(uri.removeprefix("file://"))
    if "://" not in uri and not uri.startswith(("/", "~")):
        parts = [part for part in uri.replace("\\", "/").split("/") if part not in ("", ".")]
        while parts[:1] == [".."]:  # a bucket does not know what `..` means
            folder, parts = folder.parent, parts[1:]
        uri = "/".join([folder.uri, *parts])
    try:
        location = Location.of(uri)
    except InputError as error:
        raise row.error(str(error)) from None
    if not uri.isascii():  # a Mac splits accents off, in the table or in the file's name
        forms = (Location(unicodedata.normalize(form, location.uri)) for form in ("NFC", "NFD"))
        location = next((file for file in (location, *forms) if file.exists()), location)
    if not _is_folder(location):
        return (location,)
    listing = Listing(location)
    if files := camera_files(listing):
        return tuple(files)
    if frames := frames_of(listing):
        return (frames.folder,)
    raise row.error(f"the folder {location} holds no video.")


def _parse_matrix(value: object) -> Matrix:
    try:
        numbers = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError):
        numbers = None
    return parse_matrix(numbers)
