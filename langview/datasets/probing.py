"""From planned files to views and sound tracks. A bad file costs only what depends on it."""

from collections.abc import Sequence

from langview.datasets.memo import Memo
from langview.datasets.plan import TakePlan, ViewPlan
from langview.datasets.view_files import follows_a_gap
from langview.io import Location
from langview.keys import digest
from langview.records import Footage, Track, View
from langview.runtime.progress import log
from langview.video.container import Unreadable, blaming_the_file
from langview.video.frame_folders import read_picture
from langview.video.identity import (
    fingerprint_at,
    folder_fingerprint,
    has_unread_middle,
    numbered_frames,
    sample_frames,
)
from langview.video.probe import FACTS_FORMAT, Facts, probe_sound, probe_video


def probe_view(plan: TakePlan, view: ViewPlan, memo: Memo) -> View | None:
    """Give a view of the files that can be read, and note the others in the plan.

    The files after one that is lost are unplaced, and so is the view if that is its first: only sound can place them.
    """
    found: list[tuple[Footage, Facts]] = []
    in_a_row = len(view.files)
    for index, file in enumerate(view.files):
        if index and follows_a_gap(view.files[index - 1], file):
            plan.note(f"{file}: the chapter before this one is missing.", view.name)
            in_a_row = min(in_a_row, index)
        try:
            footage, facts = _probe_frames(plan, view) if view.frame_rate else _probe_file(file, memo, is_video=True)
        except Unreadable as error:
            plan.note(f"{file}: {error}.", view.name)
            in_a_row = min(in_a_row, index)
            continue
        if facts.promised is not None:
            whole = f" of {facts.promised:.2f} s" if facts.promised > facts.duration else ""
            plan.note(f"{file}: the file is cut short at {facts.duration:.2f} s{whole}.", view.name)
            if index < len(view.files) - 1:
                footage = footage.model_copy(update={"duration": facts.promised})
        found.append((footage, facts))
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
        has_audio=any(facts.has_audio for _, facts in found[:count]),
        ego=view.ego,
    )


def probe_recording(plan: TakePlan, parts: Sequence[ViewPlan], memo: Memo, is_asked_for: bool) -> Track | None:
    """Give a recorder's parts in a row. As in a view, those after one that is lost are unplaced."""
    files: list[Footage] = []
    in_a_row = len(parts)
    for index, part in enumerate(parts):
        try:
            files.append(_probe_file(part.files[0], memo, is_video=False)[0])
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


def _probe_file(file: Location, memo: Memo, is_video: bool) -> tuple[Footage, Facts]:
    with blaming_the_file(file):
        version = file.version()
        fingerprint, checksum = _identify(file, version, memo)
    probe = probe_video if is_video else probe_sound
    facts = Facts(**memo.recall(["facts", FACTS_FORMAT, is_video, fingerprint], lambda: probe(file).model_dump()))
    footage = Footage(
        uri=file.uri, fingerprint=fingerprint, duration=facts.duration, version=version, checksum=checksum
    )
    return footage.model_copy(update=facts.of_the_file if is_video else {"segments": facts.segments}), facts


def _identify(file: Location, version: str, memo: Memo) -> tuple[str, str | None]:
    """Give a file's fingerprint and checksum.

    The first file that a workspace sees with these ends is known by them alone, so that its key is the same on a disk
    and in a bucket. One with another middle gets a longer fingerprint. A bucket's ETag stands in for the checksum, but
    only at one address, since it depends on how the object was uploaded.
    """
    ends = fingerprint_at(file, version)
    if not has_unread_middle(ends):
        return ends, None
    checksum = None
    if file.is_local and memo.frozen:
        checksum = memo.recall(["checksum", ends, version], lambda: fingerprint_at(file, version, whole=True))
    middle, scope = (checksum, None) if checksum else (version, file.uri)
    first = memo.frozen and memo.frozen.value(f"footage/{digest(ends, scope)}", lambda: middle)
    return ends if middle == first else f"{ends}-{digest(middle)}", checksum


def _probe_frames(plan: TakePlan, view: ViewPlan) -> tuple[Footage, Facts]:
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
    return footage, Facts(duration=footage.duration, width=width, height=height, fps=view.frame_rate)


def _picture_size(samples: list[Location]) -> tuple[int, int]:
    for sample in samples:
        try:
            return read_picture(sample).size
        except Unreadable:
            continue
    raise Unreadable("the frames are damaged")
