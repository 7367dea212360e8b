"""Ego-Exo4D as its downloader leaves it, whole or in part. See docs/datasets.md."""

import functools
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from langview.config.footage import ImportSettings
from langview.datasets import limits
from langview.datasets.layouts.listing import Layout, Listing, expecting
from langview.datasets.plan import Narration, Poses, TakePlan, ViewPlan
from langview.datasets.readers.calibration import as_pose, parse_matrix, read_gopro_calibration
from langview.datasets.readers.tables import read_json
from langview.datasets.readers.values import natural_order, parse_flag, tidy
from langview.datasets.splits import parse_split
from langview.errors import InputError
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Pose, Step

_NAME = "Ego-Exo4D"
_NOT_CAMERAS = ("collage", "best_exo")

_NOUNS = "man|woman|lady|person|boy|girl|child|guy|gentleman|male|female|player|partner|patient|instructor|coach"
_MENTION = re.compile(
    rf"(?P<noun>\b(?i:(?:(?:the|an?) )?(?:{_NOUNS}) ))?(?<![\w#'/-])(?P<letter>[A-Z])(?![\w/-])(?= (?P<after>\w+)|)"
)
_TAG = re.compile(r"#(?:[CO]|unsure)\b ?", re.IGNORECASE)
# A letter is a thing in "the C chord", "vitamin C" and "an O ring".
_BEFORE_A_THING = re.compile(r"\b(?:the|an?|vitamin|note|chord|key of|type|letter|middle) $", re.IGNORECASE)
_AFTER_A_THING = {"major", "minor", "chord", "chords", "sharp", "flat", "clamp", "ring", "shape", "string"}

_FRAMES_PER_SECOND = 30
# Aria's calibration is for a picture that lies on its side. The video is that picture turned a quarter clockwise.
_ARIA_UPRIGHT = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])


class EgoExo4D(Layout):
    @classmethod
    def recognises(cls, source: Listing) -> bool:
        folders = {folder.name for folder in source.folders}
        return source.folder / "takes.json" in source.files and bool(folders & {"takes", "annotations"})

    def read(self, source: Listing) -> list[TakePlan]:
        root, index = source.folder, source.folder / "takes.json"
        annotations = Listing(root / "annotations")
        downloaded = set(Listing(root / "takes").folders)
        pose_files = {
            file.stem: file
            for split in Listing(root / "annotations/ego_pose").folders
            for file in Listing(split / "camera_pose").files
        }

        def plan_take(entry: Mapping[str, Any]) -> tuple[str, TakePlan]:
            given = (entry.get("root_dir") or entry["take_name"]).strip("/")
            plan = TakePlan(str(entry["take_name"]), index, best_exo=_camera_in(entry.get("best_exo")))
            try:
                folder = plan.origin = root.inside(given if given.startswith("takes/") else f"takes/{given}")
                if folder in downloaded or (folder.parent != root / "takes" and folder.is_dir()):
                    _add_views(plan, entry, folder, self.settings)
                else:
                    plan.note("the take is not downloaded.")
                plan.poses = functools.partial(read_poses, plan, folder, pose_files.get(entry["take_uid"]))
            except InputError as error:
                plan.skip(str(error))
            return entry["take_uid"], plan

        with expecting(index, _NAME):
            plans = dict(thread_map(plan_take, read_json(index), source.threads))
        for file in annotations.named("splits", [".json"]):
            with expecting(file, _NAME):
                for uid, name in read_json(file)["take_uid_to_split"].items():
                    if uid in plans and name:
                        plans[uid].split = parse_split(name)
        for file, plan, passes in _annotated(annotations, "atomic_descriptions", plans):
            with expecting(file, _NAME):
                _add_descriptions(plan, passes, self.settings)
        for file, plan, keysteps in _annotated(annotations, "keystep", plans):
            with expecting(file, _NAME):
                plan.steps = sorted(map(_step, keysteps["segments"]), key=lambda step: (step.start, step.end))
        return list(plans.values())


def _add_views(plan: TakePlan, entry: Mapping[str, Any], folder: Location, settings: ImportSettings) -> None:
    worn = {camera["cam_id"]: _flag(camera.get("is_ego")) for camera in (entry.get("capture") or {}).get("cameras", [])}
    files_in = functools.cache(lambda inner: Listing(inner).files)
    for camera, streams in (entry.get("frame_aligned_videos") or {}).items():
        if camera in _NOT_CAMERAS:
            continue
        full = ((streams or {}).get("rgb") or (streams or {}).get("0") or {}).get("relative_path")
        if not full:
            plan.note("takes.json lists no video for this camera.", camera)
            continue
        paths = [posixpath.join(posixpath.dirname(full), "downscaled/448", posixpath.basename(full)), full]
        present = [file for file in map(folder.inside, paths) if file in files_in(file.parent)]
        if not present:
            plan.note("the video is not downloaded.", camera)
            continue
        ego = "rgb" in streams if worn.get(camera) is None else bool(worn[camera])
        plan.views.append(ViewPlan(camera, (present[0 if settings.prefer_videos == "downscaled" else -1],), ego))
    plan.views.sort(key=lambda view: (not view.ego, natural_order(view.name)))
    if not plan.views:
        plan.problems.clear()
        plan.note("the take is not downloaded.")


def _annotated(annotations: Listing, kind: str, plans: dict[str, TakePlan]) -> Iterator[tuple[Location, TakePlan, Any]]:
    for split in ("train", "val", "test"):
        for file in annotations.named(f"{kind}_{split}", [".json"]):
            with expecting(file, _NAME):
                items = read_json(file)["annotations"].items()
            for uid, item in items:
                if uid not in plans:
                    plans[uid] = TakePlan(uid, file)
                    plans[uid].note("the take is annotated, but takes.json does not list it.")
                # The file's name gives the split where splits.json was not downloaded.
                plans[uid].split = plans[uid].split or parse_split(split)
                yield file, plans[uid], item


def _add_descriptions(plan: TakePlan, passes: list[Mapping[str, Any]], settings: ImportSettings) -> None:
    """Pool the annotators' passes over a take, as the paper's own clips do."""
    pooled: list[Narration] = []
    unusable = 0
    for one in passes:
        if not _flag(one.get("rejected")):
            items = [item for item in one.get("descriptions") or [] if (item.get("text") or "").strip()]
            usable = [item for item in items if _is_usable(item)]
            unusable += len(items) - len(usable)
            # Takes that are not downloaded keep their timestamps, so that alpha is the whole dataset's.
            pooled += _narrations_of_a_pass(usable, settings.rename_people and bool(plan.views))
    if unusable and plan.views:
        plan.note(f"{unusable:,} of the descriptions have no time within the take, or are too long.")
    plan.narrations += sorted(pooled, key=lambda narration: narration.start)


def _narrations_of_a_pass(items: list[Mapping[str, Any]], renames: bool) -> list[Narration]:
    """Each annotator chooses letters for people anew, so one's `man X` need not be another's."""
    items = sorted(items, key=lambda item: float(item["timestamp"]))
    texts = [tidy(item["text"]) for item in items]
    if renames:
        texts = rename_people(texts, {str(item.get("subject") or item.get("narration_subject")) for item in items})
    return [
        Narration(
            round(float(item["timestamp"]), 6),
            None,
            text,
            best_exo=_camera_in(item.get("best_exo")),
            ego_visible=_flag(item.get("ego_visible")),
        )
        for item, text in zip(items, texts, strict=True)
    ]


def _is_usable(item: Mapping[str, Any]) -> bool:
    is_timed = item.get("timestamp") is not None and 0 <= float(item["timestamp"]) <= limits.TAKE_SECONDS
    return is_timed and len(item["text"]) <= limits.NARRATION_CHARACTERS


def _step(segment: Mapping[str, Any]) -> Step:
    text = segment.get("step_name") or segment.get("step_description") or ""
    return Step(start=segment["start_time"], end=segment["end_time"], text=tidy(text))


def _camera_in(best_exo: Any) -> str | None:
    """A take gives the camera's name, and a description an object that holds it."""
    name = best_exo.get("cam_id") if isinstance(best_exo, dict) else best_exo
    return str(name) if name else None


def _flag(value: object) -> bool | None:
    return None if value in (None, "") else parse_flag(value)


def rename_people(texts: Sequence[str], subjects: Collection[str] = ()) -> list[str]:
    """Rename the people in one annotator's narrations of a take, which are in order of time.

    As in the paper, they become X0, X1 and so on, in order of first mention.
    The wearer is `C`. Others are a letter after a noun, as in `man X`, and then also that letter alone.
    """
    texts = [_TAG.sub("", text).strip() for text in texts]
    letters = {"C", *subjects}
    for text in texts:
        for match in _MENTION.finditer(text):
            if match["noun"] or (match.start() == 0 and match["letter"] in "OXYZ"):
                letters.add(match["letter"])
    letters -= {"I"}
    numbers: dict[str, int] = {}

    def rename(match: re.Match[str]) -> str:
        letter = match["letter"]
        is_thing = _BEFORE_A_THING.search(match.string, 0, match.start()) or match["after"] in _AFTER_A_THING
        if not match["noun"] and (letter not in letters or letter == "A" or is_thing):
            return match[0]
        return f"X{numbers.setdefault(letter, len(numbers))}"

    return [_MENTION.sub(rename, text) for text in texts]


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
            with expecting(camera_pose, _NAME):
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
