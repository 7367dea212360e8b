"""What cameras and recorders mean by their files' names: which play in a row, and which side by side."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable

from langview.datasets.plan import ViewPlan
from langview.datasets.readers.values import natural_order
from langview.errors import StorageError
from langview.io import Location, provenance
from langview.records import Footage, Track
from langview.video.probe import time_reference

_VIDEO = """.264 .265 .3g2 .3gp .asf .avi .divx .dv .f4v .flv .h264 .h265 .hevc .insv .ivf .m2t .m2ts .m2v .m4v .mjpeg
.mjpg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .tod .ts .vob .webm .wmv .wtv .y4m"""
_SOUND = """.3ga .aac .ac3 .aif .aifc .aiff .amr .au .awb .bwf .caf .eac3 .flac .m4a .m4b .mka .mp2 .mp3 .oga .ogg .opus
.qta .rf64 .w64 .wav .wave .weba .wma .wv"""
VIDEO_SUFFIXES, SOUND_SUFFIXES = frozenset(_VIDEO.split()), frozenset(_SOUND.split())

# HERO6 and later: GH01xxxx, GH02xxxx and so on. Before it: GOPRxxxx, then GP01xxxx.
GOPRO_NAME = re.compile(r"G(OPR|[HXP]\d\d)(\d{4})", re.IGNORECASE)

# As in ZOOM0001_Tr3, ZOOM0001_LR, TASCAM_0001S12 and mic2; or, after a number, 4CH000I, 4CH000M and SR001XY.
_INPUT = re.compile(
    r"(?<![a-z])(?:(?:tr|track|ch|channel|mic|input|iso|lav)[ _-]?\d+|tr(?:lr|l|r|mic)|lr|l|r|s\d\d?)(?![a-z\d])"
    r"|(?:(?<=4ch\d{3})[im]|(?<=sr\d{3})(?:xy|ms))$"
)
_COUNTER = re.compile(r"part|[\W\d_]")
_SAME_LENGTH_SECONDS = 0.001


def _chapter(file: Location) -> tuple[str, int] | None:
    """Give a GoPro file's recording, and its place in it from 0."""
    match = GOPRO_NAME.fullmatch(file.stem.upper())
    if not match:
        return None
    kind, recording = match.groups()
    if kind == "OPR":
        return f"{recording}P", 0
    return f"{recording}{kind[0]}", int(kind[1:]) - (kind[0] != "P")


def _is_our_output(file: Location) -> bool:
    with contextlib.suppress(StorageError, FileNotFoundError):  # probing names a file that cannot be read
        return provenance.is_ours(file)
    return False


def recordings(files: Iterable[Location]) -> list[list[Location]]:
    """Group the videos among `files` in order of name, with each GoPro recording's chapters together and in order.

    A video that LangView wrote, such as a cut, is no recording.
    """
    chapters: defaultdict[str, list[Location]] = defaultdict(list)
    groups = []
    for file in files:
        if file.suffix in VIDEO_SUFFIXES and not _is_our_output(file):
            if chapter := _chapter(file):
                chapters[chapter[0]].append(file)
            else:
                groups.append([file])
    groups += [sorted(group, key=lambda file: _chapter(file) or ()) for group in chapters.values()]
    return sorted(groups, key=lambda group: natural_order(group[0].name))


def is_next_chapter(earlier: Location, later: Location) -> bool:
    """Say whether a GoPro went on from one file to the other without stopping."""
    before, after = _chapter(earlier), _chapter(later)
    return before is not None and after == (before[0], before[1] + 1)


def follows_a_gap(earlier: Location, later: Location) -> bool:
    """Say whether a GoPro chapter is missing between two files."""
    before, after = _chapter(earlier), _chapter(later)
    return before is not None and after is not None and before[0] == after[0] and after[1] > before[1] + 1


def _without_input(file: Location) -> str:
    return f"{file.parent}/{_INPUT.sub('', file.stem.casefold())}{file.suffix}"


def _series(file: Location) -> tuple[str, ...]:
    """A recorder numbers its parts, and may give each a numbered folder."""
    stem = file.stem.casefold()
    folder, name = (_COUNTER.sub("", text) for text in (file.parent.name.casefold(), _INPUT.sub("", stem)))
    return file.parent.parent.uri, folder, name, file.suffix, *_INPUT.findall(stem)


def in_series(sounds: Iterable[ViewPlan]) -> list[list[ViewPlan]]:
    """Group files whose names differ only in a number, in order. One with a given offset begins a new group."""
    groups: list[list[ViewPlan]] = []
    latest: dict[tuple[str, ...], list[ViewPlan]] = {}
    for sound in sorted(sounds, key=lambda sound: natural_order(f"{sound.files[0].parent}/{sound.files[0].stem}")):
        series = _series(sound.files[0])
        if series not in latest or sound.offset is not None:
            groups.append([])
            latest[series] = groups[-1]
        latest[series].append(sound)
    return groups


def are_inputs_of_one_recorder(one: Track, other: Track) -> bool:
    """Such files start on the same sample, whatever each microphone heard."""
    return len(one.files) == len(other.files) and all(
        _start_together(mine, theirs) for mine, theirs in zip(one.files, other.files, strict=True)
    )


def may_be_inputs(one: Footage, other: Footage) -> bool:
    """Say whether two files of a series could as well have run side by side, for all that they themselves show."""
    if abs(one.duration - other.duration) >= _SAME_LENGTH_SECONDS:
        return False
    return not all(time_reference(Location.of(file.uri)) for file in (one, other))


def _start_together(one: Footage, other: Footage) -> bool:
    if abs(one.duration - other.duration) >= _SAME_LENGTH_SECONDS:
        return False
    mine, theirs = Location.of(one.uri), Location.of(other.uri)
    if _without_input(mine) == _without_input(theirs):
        return True
    # Names do not show it where inputs are called Boom and Lav, or are numbered as parts are.
    start = time_reference(mine)
    return start is not None and start == time_reference(theirs)
