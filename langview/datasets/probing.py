"""From planned files to views and sound tracks. A bad file costs only what depends on it."""

import contextlib
from collections.abc import Sequence

from langview.datasets.device_files import follows_a_gap
from langview.datasets.manifest import AnalysisCache
from langview.datasets.plan import TakePlan, ViewPlan
from langview.io import Location
from langview.keys import digest
from langview.records import Footage, Track, View
from langview.runtime.progress import log
from langview.video.decoder import read_picture
from langview.video.footage import (
    Unreadable,
    as_unreadable,
    fingerprint_at,
    folder_fingerprint,
    has_unread_middle,
    numbered_frames,
    sample_frames,
)
from langview.video.probe import INFO_FORMAT, MediaInfo, probe_sound, probe_video


def probe_view(plan: TakePlan, view: ViewPlan, cache: AnalysisCache) -> View | None:
    """Give a view of the files that can be read, and note the others in the plan.

    The files after one that is lost are unplaced, and so is the view if that is its first: only sound can place them.
    """
    found: list[tuple[Footage, MediaInfo]] = []
    in_a_row = len(view.files)
    for index, file in enumerate(view.files):
        if index and follows_a_gap(view.files[index - 1], file):
            plan.note(f"{file}: the chapter before this one is missing.", view.name)
            in_a_row = min(in_a_row, index)
        try:
            footage, info = _probe_frames(plan, view) if view.frame_rate else _probe_file(file, cache, is_video=True)
        except Unreadable as error:
            plan.note(f"{file}: {error}.", view.name)
            in_a_row = min(in_a_row, index)
            continue
        if info.promised is not None:
            whole = f" of {info.promised:.2f} s" if info.promised > info.duration else ""
            plan.note(f"{file}: the file is cut short at {info.duration:.2f} s{whole}.", view.name)
            if index < len(view.files) - 1:
                footage = footage.model_copy(update={"duration": info.promised})
        found.append((footage, info))
    if not found:
        return None
    first, files, count = found[0][1], tuple(footage for footage, _ in found), in_a_row or 1
    return View(
        name=view.name,
        files=files[:count],
        unplaced=files[count:],
        placed=in_a_row > 0,
        offset=view.offset or 0.0,
        width=first.width,
        height=first.height,
        fps=first.fps,
        has_audio=any(info.has_audio for _, info in found[:count]),
        ego=view.ego,
    )


def probe_recording(
    plan: TakePlan, parts: Sequence[ViewPlan], cache: AnalysisCache, is_asked_for: bool
) -> Track | None:
    """Give a recorder's parts in a row. As in a view, those after one that is lost are unplaced."""
    files: list[Footage] = []
    in_a_row = len(parts)
    for index, part in enumerate(parts):
        try:
            files.append(_probe_file(part.files[0], cache, is_video=False)[0])
        except Unreadable as error:
            if is_asked_for or len(parts) > 1 or part.offset is not None:
                plan.note(f"{part.files[0]}: {error}.")
            else:  # it may have nothing to do with the take
                log.warning("%s: %s, so its sound is not used.", part.files[0], error)
            in_a_row = min(in_a_row, index)
    if not files:
        return None
    count = in_a_row or 1
    return Track(
        files=tuple(files[:count]), unplaced=tuple(files[count:]), placed=in_a_row > 0, offset=parts[0].offset or 0.0
    )


def _probe_file(file: Location, cache: AnalysisCache, is_video: bool) -> tuple[Footage, MediaInfo]:
    with as_unreadable(file):
        version = file.version()
        fingerprint, checksum = _identify(file, version, cache)
    probe = probe_video if is_video else probe_sound
    info = MediaInfo(
        **cache.get_or_compute(["facts", INFO_FORMAT, is_video, fingerprint], lambda: probe(file).model_dump())
    )
    footage = Footage(uri=file.uri, fingerprint=fingerprint, duration=info.duration, version=version, checksum=checksum)
    return footage.model_copy(update=info.of_the_file if is_video else {"segments": info.segments}), info


def _identify(file: Location, version: str, cache: AnalysisCache) -> tuple[str, str | None]:
    """Give a file's fingerprint and checksum.

    The first file that a workspace sees with these ends is known by them alone, so that its key is the same on a disk
    and in a bucket. One with another middle gets a longer fingerprint. A bucket's ETag stands in for the checksum, but
    only at one address, since it depends on how the object was uploaded.
    """
    ends = fingerprint_at(file, version)
    if not has_unread_middle(ends):
        return ends, None
    checksum = None
    if file.is_local and cache.frozen:
        checksum = cache.get_or_compute(["checksum", ends, version], lambda: fingerprint_at(file, version, whole=True))
    middle, scope = (checksum, None) if checksum else (version, file.uri)
    first = cache.frozen and cache.frozen.value(f"footage/{digest(ends, scope)}", lambda: middle)
    return ends if middle == first else f"{ends}-{digest(middle)}", checksum


def _probe_frames(plan: TakePlan, view: ViewPlan) -> tuple[Footage, MediaInfo]:
    assert view.frame_rate
    folder = view.files[0]
    frames = numbered_frames(folder)
    last = max(frames)
    if len(frames) < last:
        plan.note(f"{folder}: {last - len(frames):,} of its {last:,} frames are missing.", view.name)
    width, height = _picture_size(sample_frames(folder, frames))
    prefix, digits, suffix = frames[min(frames)].groups()
    footage = Footage(
        uri=folder.uri,
        fingerprint=folder_fingerprint(folder, frames),
        duration=round(last / view.frame_rate, 6),
        frame_names=f"{prefix}%0{len(digits)}d{suffix}",
    )
    return footage, MediaInfo(duration=footage.duration, width=width, height=height, fps=view.frame_rate)


def _picture_size(samples: list[Location]) -> tuple[int, int]:
    for sample in samples:
        try:
            return read_picture(sample).size
        except Unreadable:
            continue
    raise Unreadable("the frames are damaged")


def longest_view(plan: TakePlan) -> float:
    """Give the seconds of footage in the longest view. A file that cannot be read is named later, by probing."""
    return max((sum(map(_seconds, view.files)) for view in plan.views), default=0.0)


def _seconds(file: Location) -> float:
    with contextlib.suppress(Unreadable), as_unreadable(file):
        info = probe_video(file)
        return info.promised or info.duration
    return 0.0
