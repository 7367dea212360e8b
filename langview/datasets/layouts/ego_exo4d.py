"""Ego-Exo4D as its downloader leaves it, whole or in part. See docs/datasets.md."""

import functools
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from langview.config.footage import ImportSettings
from langview.datasets import limits
from langview.datasets.layouts.annotations import expecting
from langview.datasets.layouts.ego_exo4d_people import rename_people
from langview.datasets.layouts.ego_exo4d_poses import read_poses
from langview.datasets.layouts.listing import Listing
from langview.datasets.plan import Narration, TakePlan, ViewPlan
from langview.datasets.splits import parse_split
from langview.datasets.text_files import read_json
from langview.datasets.values import natural_order, parse_flag, tidy
from langview.io import Location
from langview.parallel import thread_map
from langview.records import Step

_NAME = "Ego-Exo4D"
_NOT_CAMERAS = ("collage", "best_exo")


def recognises(source: Listing) -> bool:
    folders = {folder.name for folder in source.folders}
    return source.folder / "takes.json" in source.files and bool(folders & {"takes", "annotations"})


def read(source: Listing, settings: ImportSettings) -> list[TakePlan]:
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
        folder = root / (given if given.startswith("takes/") else f"takes/{given}")
        plan = TakePlan(str(entry["take_name"]), folder)
        if folder in downloaded or (folder.parent != root / "takes" and folder.is_dir()):
            _add_views(plan, entry, folder, settings)
        else:
            plan.note("the take is not downloaded.")
        plan.poses = functools.partial(read_poses, plan, folder, pose_files.get(entry["take_uid"]))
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
            _add_descriptions(plan, passes, settings)
    for file, plan, keysteps in _annotated(annotations, "keystep", plans):
        with expecting(file, _NAME):
            plan.steps = sorted(map(_step, keysteps["segments"]), key=lambda step: (step.start, step.end))
    return list(plans.values())


def _add_views(plan: TakePlan, entry: Mapping[str, Any], folder: Location, settings: ImportSettings) -> None:
    worn = {camera["cam_id"]: _flag(camera.get("is_ego")) for camera in (entry.get("capture") or {}).get("cameras", [])}
    files_in = functools.cache(lambda path: Listing(folder / path).files)
    for camera, streams in (entry.get("frame_aligned_videos") or {}).items():
        if camera in _NOT_CAMERAS:
            continue
        full = ((streams or {}).get("rgb") or (streams or {}).get("0") or {}).get("relative_path")
        if not full:
            plan.note("takes.json lists no video for this camera.", camera)
            continue
        paths = [posixpath.join(posixpath.dirname(full), "downscaled/448", posixpath.basename(full)), full]
        present = [folder / path for path in paths if folder / path in files_in(posixpath.dirname(path))]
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
            best_exo=(item.get("best_exo") or {}).get("cam_id"),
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


def _flag(value: object) -> bool | None:
    return None if value in (None, "") else parse_flag(value)
