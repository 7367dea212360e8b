"""Whether LangView wrote a file. Whatever goes to a path that the user names is checked and written here.

The evidence lies with the file, so it holds on every machine and in a bucket. An MP4 ends in a box that players skip,
which also follows it when it is moved. Any other file has a hidden one beside it with its hash, so that it becomes the
user's once they edit it.
"""

import contextlib
import hashlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import cast

from langview.errors import InputError
from langview.io.location import Location, PathLike
from langview.keys import digest
from langview.runtime.environment import is_a_job

_MP4 = ".mp4"
_MP4_BOX = b"\0\0\0\x1bfreeWritten by LangView"  # its length, its type and its content

_RAYS_COPIES = "/working_dir_files/"  # where Ray unpacks a job's folder, and runs the job


def is_ours(file: Location) -> bool:
    """Whether the file is as LangView wrote it. A missing file is not."""
    if not file.is_file():
        return False
    if file.suffix == _MP4:
        size = file.size()
        return file.read_range(max(0, size - len(_MP4_BOX)), size) == _MP4_BOX
    recorded = _recorded(file)
    return bool(recorded) and _hash(file) in recorded


def check_replaceable(file: Location, overwrite: bool) -> None:
    """Call this before the work is done. An empty file, as `mktemp` makes, holds nothing to lose."""
    check_persistent(file)
    if file.is_dir():
        raise InputError(f"{file}: this is a folder. Name a file.")
    if file.is_local and file.exists() and not os.path.isfile(file.uri):
        raise InputError(f"{file}: this is a device or a pipe. Name a file.")
    is_link = file.is_local and os.path.islink(file.uri)
    if not overwrite and (is_link or (file.exists() and file.size() and not is_ours(file))):
        raise InputError(
            f"{file}: LangView did not write this file, or it has been changed since. "
            "Name another, or add --overwrite to replace it."
        )


@contextlib.contextmanager
def staged(file: Location, owner: Location | None = None) -> Iterator[Path]:
    """As `Location.staged`, and the file is known as ours afterwards."""
    with file.staged() as scratch:
        yield scratch
        if file.suffix == _MP4:
            with scratch.open("ab") as video:
                video.write(_MP4_BOX)
        else:
            # The last hash stays, since a crash may come before the new file takes the old one's place.
            hashes = [*_recorded(file)[-1:], _hash(Location.of(scratch))]
            _sidecar(file).write_bytes(b"\n".join([_owner_line(owner), *hashes] if owner else hashes))


def write_bytes(file: Location, data: bytes, owner: Location | None = None) -> None:
    """`owner` is the output beside `file` that it goes with, as subtitles go with a cut."""
    with staged(file, owner) as scratch:
        scratch.write_bytes(data)


def goes_with(file: Location, owner: Location) -> bool:
    return _owner_line(owner) in _recorded(file)


def delete(file: Location) -> None:
    file.delete()
    _sidecar(file).delete()


def _sidecar(file: Location) -> Location:
    return file.parent / f".langview-{digest(file.name)}"  # the name itself may be as long as a name can be


def _owner_line(owner: Location) -> bytes:
    return f"for:{digest(owner.name)}".encode()


def _recorded(file: Location) -> list[bytes]:
    try:
        return _sidecar(file).read_bytes().split()
    except FileNotFoundError:
        return []


def _hash(file: Location) -> bytes:
    with file.open() as stream:
        return hashlib.file_digest(cast(io.BufferedReader, stream), "sha256").hexdigest().encode()


def check_persistent(path: PathLike) -> None:
    """Refuse a store that is only read as a place for results, and a relative path for those of a submitted job."""
    place = Location.of(path)
    place.check_writable()
    if not is_a_job() or not place.is_local:
        return
    if _RAYS_COPIES in f"{place}/" or not os.path.isabs(os.path.expanduser(str(path))):
        raise InputError(
            f"{path}: in a submitted job, a relative path lies in a temporary folder of the cluster's head, where the "
            "results would be lost. Name an s3:// address, or an absolute path that every node shares."
        )
