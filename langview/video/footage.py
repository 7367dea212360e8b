"""Whether footage is there, can be read, and is still what was imported.

It may be away for now, as on a disk that is not plugged in. What was made without it must not outlast that.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from langview.errors import InputError, StorageError
from langview.io import Location
from langview.io.location import FINGERPRINT_BYTES
from langview.parallel import thread_map
from langview.records import Footage, Problem, Take, View
from langview.video.frame_folder import NoSeries, folder_fingerprint, numbered

_AWAY = "The footage is away. "


class Unreadable(Exception):
    """The file itself is at fault. The message gives the cause without the file's name."""


@contextlib.contextmanager
def as_unreadable(location: Location) -> Iterator[None]:
    """Turn the failures that concern one file alone into Unreadable. A bucket's refusal concerns them all."""
    try:
        yield
    except FileNotFoundError:
        raise Unreadable("the file is not there") from None
    except StorageError as error:
        if location.is_local and isinstance(error.__cause__, PermissionError | IsADirectoryError):
            raise Unreadable(f"the file cannot be opened ({error.__cause__.strerror})") from None
        raise


class Replaced(InputError):
    """Whatever is read from the file now would be stored under another file's key."""


@functools.lru_cache(maxsize=1 << 17)
def fingerprint_at(file: Location, version: str, whole: bool = False) -> str:
    """Give `file.fingerprint(whole)`, reading each version of a file only once in a process."""
    return file.fingerprint(whole)


def has_unread_middle(fingerprint: str) -> bool:
    return int(fingerprint.partition("-")[0]) > FINGERPRINT_BYTES


def numbered_frames(folder: Location) -> dict[int, str]:
    """Give each frame's name, in order of number. Raises Unreadable."""
    try:
        return numbered(entry.location for entry in folder.entries() if not entry.is_dir)
    except NoSeries as error:
        raise Unreadable(error) from None


def check_footage(file: Footage) -> None:
    """Raise Replaced if other content lies at the file's address. A file that cannot be read is left to its reader."""
    location = Location.of(file.uri)
    with contextlib.suppress(Unreadable), as_unreadable(location):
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


def absent_views(stage: str, views: Sequence[tuple[str, View]], threads: int) -> list[Problem]:
    """`views` has each with the name of its take."""
    distinct = {(take, view.name): view for take, view in views}
    return [
        Problem(take=take, view=view, stage=stage, reason=_AWAY + reason)
        for (take, view), reason in zip(distinct, thread_map(_absence, distinct.values(), threads), strict=True)
        if reason
    ]


def with_absences(take: Take, problems: Sequence[Problem]) -> list[Problem]:
    """Mark the problems of the views that are away."""
    away = {view.name for view in take.views if problems and _absence(view)}
    return [each.model_copy(update={"reason": _AWAY + each.reason}) if each.view in away else each for each in problems]


def is_absence(problem: Problem) -> bool:
    return problem.reason.startswith(_AWAY)


def has_returned(take: Take, problems: Sequence[Problem]) -> bool:
    """Say whether a view is there again that these problems found away."""
    away = {problem.view for problem in problems if is_absence(problem)}
    return any(view.name in away and not _absence(view) for view in take.views)


def _absence(view: View) -> str | None:
    for file in view.files:
        if not (location := Location.of(file.uri)).exists():
            return f"{location}: the file is not there."
        try:
            check_footage(file)
        except Replaced as error:
            return str(error)
    return None
