"""A folder of numbered pictures: which files are its frames, and where each lies in time."""

import itertools
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable

from langview.io import Location
from langview.keys import digest
from langview.records import Numbering

PICTURE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM", "JPEG2000")
"""By Pillow's names. Some of its others start programs."""
LISTED = "*"
"""In place of a pattern, where the frames' names follow none."""

_PICTURE = re.compile(r"(.*\d.*)\.(?:jpe?g|png|bmp|tiff?|webp|p[pgn]m|jp2)", re.IGNORECASE | re.DOTALL)
_NOT_A_CAMERA = re.compile(r"(?<![a-z])(?:depths?|masks?|thumb(?:nail)?s?)(?![a-z])", re.IGNORECASE)
_DIGITS = re.compile(r"([0-9]+)")
_FRACTION_DIGITS = 9


class NoSeries(ValueError):
    """The message gives the cause without the folder's name."""


def is_frame(file: Location) -> bool:
    return bool(_PICTURE.fullmatch(file.name)) and shows_a_camera(file)


def shows_a_camera(location: Location) -> bool:
    """Tell by its name a file or a folder that holds depth, masks or thumbnails."""
    return not _NOT_A_CAMERA.search(location.name)


def numbered(files: Iterable[Location]) -> dict[int, str]:
    """Give each frame's name, in order of number. Stray pictures are left out. Raises NoSeries."""
    series: defaultdict[str, list[Location]] = defaultdict(list)
    for file in filter(is_frame, files):
        series[_DIGITS.sub("0", file.stem.casefold())].append(file)
    if not series:
        raise NoSeries("the folder holds no frames")
    # `img_` is the name that action recognition's tools give frames, beside which they write optical flow.
    frames, *others = [series["img_0"]] if "img_0" in series else sorted(series.values(), key=len, reverse=True)
    if others and 2 * len(others[0]) > len(frames):
        raise _several(frames[0], others[0][0])
    pieces = [_DIGITS.split(file.stem) for file in frames]
    counters = [at for at in range(1, len(pieces[0]), 2) if len({int(each[at]) for each in pieces}) > 1]
    at = counters[0] if counters else len(pieces[0]) - 2
    has_fraction = counters[1:] == [at + 2] and pieces[0][at + 1] == "."  # seconds, as in 1305031102.175304.png
    found: dict[int, Location] = {}
    for file, each in zip(frames, pieces, strict=True):
        fraction = each[at + 2].ljust(_FRACTION_DIGITS, "0")[:_FRACTION_DIGITS] if has_fraction else ""
        if (other := found.setdefault(int(each[at] + fraction), file)) is not file:
            raise _several(other, file)
    return {number: found[number].name for number in sorted(found)}


def _several(one: Location, other: Location) -> NoSeries:
    return NoSeries(f"{one.name} and {other.name} are not of one series of frames. Give each camera a folder")


def numbering_of(frames: dict[int, str]) -> Numbering:
    """Numbers mostly rise by one step, and a larger one is then a loss. Uneven ones are timestamps."""
    gaps = [later - earlier for earlier, later in itertools.pairwise(frames)] or [1]
    step = math.gcd(*gaps)
    return Numbering(first=min(frames), step=step if statistics.median_low(gaps) == step else None)


def by_index(frames: dict[int, str], numbering: Numbering) -> dict[int, str]:
    """Give each frame's name by its place in time, counted from 0."""
    if numbering.step is None:
        return dict(enumerate(frames.values()))
    return {
        (number - numbering.first) // numbering.step: frames[number] for number in frames if number >= numbering.first
    }


def name_pattern(frames: dict[int, str]) -> str:
    """Give a pattern such as `img_%05d.jpg`, with which a frame is read without listing the folder, or LISTED."""
    first, name = next(iter(frames.items()))
    for match in _DIGITS.finditer(name):
        before, after = (text.replace("%", "%%") for text in (name[: match.start()], name[match.end() :]))
        pattern = f"{before}%0{len(match[0])}d{after}"
        if int(match[0]) == first and all(pattern % number == each for number, each in frames.items()):
            return pattern
    return LISTED


def sample_frames(folder: Location, frames: dict[int, str]) -> list[Location]:
    names = list(frames.values())
    return [folder / name for name in (names[0], names[len(names) // 2], names[-1])]


def folder_fingerprint(folder: Location, frames: dict[int, str]) -> str:
    """Know a folder by how many frames it has from number 1 on, and by the first, the middle and the last of them."""
    frames = {number: name for number, name in frames.items() if number} or frames
    return f"{len(frames)}-{digest([sample.fingerprint() for sample in sample_frames(folder, frames)])}"
