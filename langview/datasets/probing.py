"""From planned files to views and sound tracks. A bad file costs only what depends on it."""

import contextlib
import functools
from collections.abc import Sequence

from langview.datasets.device_files import follows_a_gap
from langview.datasets.manifest import AnalysisCache
from langview.datasets.plan import TakePlan, ViewPlan
from langview.io import Location
from langview.keys import digest
from langview.records import Excerpt, Footage, Numbering, Span, Track, View
from langview.runtime.progress import log
from langview.video.decoder import read_picture
from langview.video.footage import Unreadable, as_unreadable, fingerprint_at, has_unread_middle, numbered_frames
from langview.video.frame_folder import by_index, folder_fingerprint, name_pattern, sample_frames
from langview.video.picture_column import probe_column
from langview.video.probe import INFO_FORMAT, MediaInfo, probe_sound, probe_video

_SPARE_FRAMES = 1.5
"""A span may end this far past its file, since datasets count the last frame differently."""


def probe_view(plan: TakePlan, view: ViewPlan, cache: AnalysisCache) -> View | None:
    """Give a view of the files that can be read, and note the others in the plan.

    The files after one that is lost are unplaced, and so is the view if that is its first: only sound can place them.
    """
    found: list[tuple[Footage, MediaInfo]] = []
    in_a_row = len(view.files)
    for index, (file, span) in enumerate(view.parts):
        if index and follows_a_gap(view.files[index - 1], file):
            plan.note(f"{file}: the chapter before this one is missing.", view.name)
            in_a_row = min(in_a_row, index)
        try:
            footage, info = _probe_part(plan, view, file, span, cache)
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


def _probe_part(
    plan: TakePlan, view: ViewPlan, file: Location, span: Span | None, cache: AnalysisCache
) -> tuple[Footage, MediaInfo]:
    if view.is_folder:
        whole, info = _probe_frames(plan, view)
    elif span is None:
        whole, info = _probe_file(file, cache, is_video=True)
    else:
        name = (file.uri, view.column, view.frame_rate)
        whole, info = cache.packed.analysed(name, functools.partial(_probe_packed, file, view))
    if span is None:
        return whole, info
    start, end = round(span[0], 6), min(span[1], info.duration)
    if (duration := round(end - start, 6)) <= 0:
        raise Unreadable(f"the file ends at {info.duration:.2f} s, and the view starts at {start:.2f} s of it")
    excerpt = Excerpt(start=start, file_duration=info.duration, column=view.column)
    is_short = span[1] > info.duration + _SPARE_FRAMES / info.fps
    footage = whole.model_copy(update={"duration": duration, "excerpt": excerpt})
    if is_short:
        plan.note(f"{file}: the file ends at {end:.2f} s, and the view should last until {span[1]:.2f} s.", view.name)
    return footage, info if info.promised is None else info.model_copy(update={"promised": None})


def _probe_packed(file: Location, view: ViewPlan, cache: AnalysisCache) -> tuple[Footage, MediaInfo]:
    if not (view.column and view.frame_rate):
        return _probe_file(file, cache, is_video=True)
    with as_unreadable(file):
        version = file.version()
        fingerprint, checksum = _identify(file, version, cache)
    info = probe_column(file, view.column, view.frame_rate)
    footage = Footage(uri=file.uri, fingerprint=fingerprint, duration=info.duration, version=version, checksum=checksum)
    return footage, info


@functools.lru_cache(maxsize=64)
def _measured(file: Location, version: str, is_video: bool) -> MediaInfo:
    """An import tries its first files before it writes anything, and must not open them again."""
    return probe_video(file) if is_video else probe_sound(file)


def _probe_file(file: Location, cache: AnalysisCache, is_video: bool) -> tuple[Footage, MediaInfo]:
    with as_unreadable(file):
        version = file.version()
        fingerprint, checksum = _identify(file, version, cache)
    inputs = ["facts", INFO_FORMAT, is_video, fingerprint]
    info = MediaInfo(**cache.get_or_compute(inputs, lambda: _measured(file, version, is_video).model_dump()))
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
    if not (present := by_index(frames, view.numbering or Numbering())):
        raise Unreadable("the folder holds no frames")
    last = max(present) + 1
    if len(present) < last:
        plan.note(f"{folder}: {last - len(present):,} of its {last:,} frames are missing.", view.name)
    width, height = _picture_size(sample_frames(folder, frames))
    footage = Footage(
        uri=folder.uri,
        fingerprint=folder_fingerprint(folder, frames),
        duration=round(last / view.frame_rate, 6),
        frame_names=name_pattern(frames),
        numbering=view.numbering,
    )
    return footage, MediaInfo(duration=footage.duration, width=width, height=height, fps=view.frame_rate)


def _picture_size(samples: list[Location]) -> tuple[int, int]:
    for sample in samples:
        with contextlib.suppress(Unreadable):
            return read_picture(sample).size
    raise Unreadable("the frames are damaged")


def longest_view(plan: TakePlan) -> float:
    """Give the seconds of footage in the longest view. A file that cannot be read is named later, by probing."""
    return max(map(view_seconds, plan.views), default=0.0)


def view_seconds(view: ViewPlan) -> float:
    """Give 0 where no file can be read."""
    return sum(span[1] - span[0] if span else _seconds(file) for file, span in view.parts)


def _seconds(file: Location) -> float:
    with contextlib.suppress(Unreadable), as_unreadable(file):
        info = _measured(file, file.version(), True)
        return info.promised or info.duration
    return 0.0
