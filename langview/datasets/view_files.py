"""Which files of a folder are views, and which of them play in a row."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterable

from langview.datasets.values import natural_order
from langview.errors import StorageError
from langview.io import Location, provenance

_VIDEO = """.264 .265 .3g2 .3gp .asf .avi .divx .dv .f4v .flv .h264 .h265 .hevc .insv .ivf .m2t .m2ts .m2v .m4v .mjpeg
.mjpg .mkv .mod .mov .mp4 .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .tod .ts .vob .webm .wmv .wtv .y4m"""
_SOUND = ".aac .aif .aiff .bwf .caf .flac .m4a .mp3 .oga .ogg .opus .w64 .wav .wma"
VIDEO_SUFFIXES, SOUND_SUFFIXES = frozenset(_VIDEO.split()), frozenset(_SOUND.split())

# HERO6 and later: GH01xxxx, GH02xxxx and so on. Before it: GOPRxxxx, then GP01xxxx.
_GOPRO = re.compile(r"G(OPR|[HXP]\d\d)(\d{4})", re.IGNORECASE)


def _chapter(file: Location) -> tuple[str, int] | None:
    """Give a GoPro file's recording, and its place in it from 0."""
    match = _GOPRO.fullmatch(file.stem.upper())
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
