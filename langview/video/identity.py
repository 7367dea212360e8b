"""Knowing footage by its content, and noticing that a file is no longer the one that was imported."""

import contextlib
import functools
import re

from langview.errors import InputError
from langview.io import Location
from langview.io.location import FINGERPRINT_BYTES
from langview.keys import digest
from langview.records import Footage, Take
from langview.video.container import Unreadable, blaming_the_file

_FRAME_NAME = re.compile(r"(img_)([0-9]+)(\.(?:jpe?g|png))", re.IGNORECASE)


class Replaced(InputError):
    """Whatever is read from the file now would be stored under another file's key."""


@functools.lru_cache(maxsize=1 << 17)
def fingerprint_at(file: Location, version: str, whole: bool = False) -> str:
    """Give `file.fingerprint(whole)`, reading each version of a file only once in a process."""
    return file.fingerprint(whole)


def has_unread_middle(fingerprint: str) -> bool:
    return int(fingerprint.partition("-")[0]) > FINGERPRINT_BYTES


def numbered_frames(folder: Location) -> dict[int, re.Match[str]]:
    """Give the prefix, digits and ending of each frame's name, in order of number. Raises Unreadable."""
    matches = (_FRAME_NAME.fullmatch(entry.location.name) for entry in folder.entries())
    if not (frames := {int(match[2]): match for match in matches if match and int(match[2])}):
        raise Unreadable("the folder holds no frames")
    return dict(sorted(frames.items()))


def sample_frames(folder: Location, frames: dict[int, re.Match[str]]) -> list[Location]:
    names = [match[0] for match in frames.values()]
    return [folder / name for name in (names[0], names[len(names) // 2], names[-1])]


def folder_fingerprint(folder: Location, frames: dict[int, re.Match[str]]) -> str:
    """Know a folder of frames by how many there are, and by the first, the middle and the last."""
    return f"{len(frames)}-{digest([sample.fingerprint() for sample in sample_frames(folder, frames)])}"


def check_footage(file: Footage) -> None:
    """Raise Replaced if other content lies at the file's address. A file that cannot be read is left to its reader."""
    location = Location.of(file.uri)
    with contextlib.suppress(Unreadable), blaming_the_file(location):
        version = location.version()
        if file.fingerprint and version != file.version and not _is_unchanged(file, version):
            raise Replaced(f"{location}: the file has changed since it was imported. Run `langview import` again.")


def check_take(take: Take) -> None:
    for track in take.tracks:
        for file in track.files:
            check_footage(file)


@functools.lru_cache(maxsize=1 << 17)
def _is_unchanged(file: Footage, version: str) -> bool:
    """Compare the content of a file that was touched, copied or written to since its import."""
    location = Location.of(file.uri)
    if file.frame_names:
        return folder_fingerprint(location, numbered_frames(location)) == file.fingerprint
    if fingerprint_at(location, version) != file.ends:
        return False
    if file.checksum:
        return fingerprint_at(location, version, whole=True) == file.checksum
    return file.version is None or not has_unread_middle(file.fingerprint)
