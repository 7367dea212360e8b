"""A file or folder, on a disk, in a bucket or in another store."""

import contextlib
import errno
import hashlib
import io
import os
import posixpath
import re
import shutil
import tempfile
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias, TypeVar, cast
from urllib.parse import unquote

from langview.errors import InputError, StorageError
from langview.io import s3
from langview.io.addresses import S3, normalised, root_of, scheme_of, without_queries
from langview.io.s3 import LARGEST_RANGE_BYTES, RangeReader
from langview.io.stores import Store, store_of

T = TypeVar("T")
PathLike: TypeAlias = "str | os.PathLike[str] | Location"

_MEMBER = re.compile(r"(.+)#bytes=(\d+)-(\d+)/[^/]+", re.DOTALL)
_MIB = 1 << 20
FINGERPRINT_BYTES = 2 * _MIB
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True, order=True)
class Location:
    """An absolute local path or an address, such as `s3://…` or `hf://…`. Build one with `Location.of`.

    Only disks and S3 are written to. A missing file raises FileNotFoundError. Every other failure raises StorageError.
    """

    uri: str

    @classmethod
    def of(cls, path: PathLike) -> "Location":
        return path if isinstance(path, Location) else cls(normalised(os.fspath(path)))

    def __str__(self) -> str:
        return self.uri

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.uri.rstrip('/')}/{name}")

    def inside(self, path: str) -> "Location":
        """Follow a path out of a dataset's metadata. One that could leave this folder raises InputError."""
        parts = [part for part in path.replace("\\", "/").split("/") if part not in ("", ".")]
        plain = unquote("/".join(parts))  # as a web server reads it
        if re.match(r"[/\\]|\w:", path) or re.search(r"://|::|\0", path) or ".." in plain.split("/"):
            raise InputError(f"{self}: the path {without_queries(path)[:120]!r} leads outside the dataset.")
        return Location("/".join([self.uri.rstrip("/"), *parts])) if parts else self

    def member(self, name: str, first: int, size: int) -> "Location":
        """Stand for some of this file's bytes as a file of their own, such as a video in a tar. It can only be read."""
        return Location(f"{self.uri}#bytes={first}-{first + size - 1}/{posixpath.basename(name)}")

    @property
    def archive(self) -> "Location | None":
        """The file of which this is a `member`, if it is one. Then no other program can open `uri`."""
        return member[0] if (member := self._member) else None

    @property
    def _member(self) -> "tuple[Location, range] | None":
        match = _MEMBER.fullmatch(self.uri) if "#bytes=" in self.uri else None
        return (Location(match[1]), range(int(match[2]), int(match[3]) + 1)) if match else None

    @property
    def is_local(self) -> bool:
        return scheme_of(self.uri) is None

    @property
    def is_writable(self) -> bool:
        """Whether this is on a disk or in S3, which alone are known to replace a file as a whole."""
        return scheme_of(self.uri) in (None, S3)

    def check_writable(self) -> None:
        if not self.is_writable:
            raise InputError(f"{self}: LangView only reads from this store. Name a local path or an s3:// address.")

    @property
    def threads(self) -> int:
        """How many small files here are worth reading at once."""
        return 1 if self.is_local else 16

    @property
    def name(self) -> str:
        return posixpath.basename(self.uri)

    @property
    def stem(self) -> str:
        return posixpath.splitext(self.name)[0]

    @property
    def suffix(self) -> str:
        """The ending in lower case, with its dot."""
        return posixpath.splitext(self.name)[1].lower()

    @property
    def parent(self) -> "Location":
        return self if self.uri == root_of(self.uri) else Location(posixpath.dirname(self.uri))

    def exists(self) -> bool:
        return self._kind() is not None

    def is_file(self) -> bool:
        return self._kind() == "file"

    def is_dir(self) -> bool:
        return self._kind() == "directory"

    def size(self) -> int:
        if member := self._member:
            return len(member[1])
        return int(
            self._read(os.path.getsize, lambda fs, uri: fs.size(uri), lambda store, uri: store.info(uri)["size"])
        )

    def entries(self) -> "list[Entry]":
        """List a folder by name, without hidden files. A missing folder is empty."""
        try:
            found = self._read(_list_disk, _list_bucket, lambda store, uri: store.entries(uri))
        except FileNotFoundError:
            return []
        return [Entry(self / name, is_dir) for name, is_dir in sorted(found) if not name.startswith(".")]

    def walk(self) -> "Iterator[Location]":
        """Yield every file below this folder, without hidden ones."""
        for entry in self.entries():
            yield from entry.location.walk() if entry.is_dir else [entry.location]

    def read_bytes(self) -> bytes:
        if self.archive:
            return self.read_range(0, self.size())
        return self._read(
            lambda path: Path(path).read_bytes(),
            lambda fs, uri: fs.cat_file(uri),
            lambda store, uri: store.read_bytes(uri),
        )

    def read_range(self, start: int, stop: int) -> bytes:
        def from_disk(path: str) -> bytes:
            with open(path, "rb") as file:
                file.seek(start)
                return file.read(stop - start)

        if stop <= start:
            return b""
        if member := self._member:
            archive, within = member[0], member[1][start:stop]
            return archive.read_range(within.start, within.stop)
        return self._read(
            from_disk,
            lambda fs, uri: s3.read_range(fs, uri, start, stop),
            lambda store, uri: store.read_range(uri, start, stop),
        )

    def open(self) -> BinaryIO:
        """Open for seeking and reading. An object is read by ranges, and only the latest is kept."""
        if archive := self.archive:
            archive.size()  # so that a missing one raises here, as a file does
        elif self.is_local:
            return self._do(lambda path: open(path, "rb"), None)
        return cast(BinaryIO, io.BufferedReader(RangeReader(self.read_range, self.size())))

    def version(self) -> str:
        """Give a value that changes whenever the file is written to, without reading it."""

        def on_disk(path: str) -> str:
            status = os.stat(path)  # the change time, unlike the modification time, cannot be set back
            return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"

        return (self.archive or self)._read(
            on_disk, lambda fs, uri: str(fs.info(uri).get("ETag", "")), lambda store, uri: store.version(uri)
        )

    def fingerprint(self, whole: bool = False) -> str:
        """Know a file by its size and its first and last MiB, or by all its bytes, wherever it lies."""
        size = self.size()
        if whole and size > FINGERPRINT_BYTES:
            hashed = hashlib.sha256()
            for start in range(0, size, LARGEST_RANGE_BYTES):
                hashed.update(self.read_range(start, min(start + LARGEST_RANGE_BYTES, size)))
            return f"{size}-{hashed.hexdigest()[:24]}"
        ends = self.read_range(0, min(size, _MIB)) + self.read_range(max(_MIB, size - _MIB), size)
        return f"{size}-{hashlib.sha256(ends).hexdigest()[:24]}"

    def write_bytes(self, data: bytes) -> None:
        """Replace the file as a whole: a reader, or a crash, finds the old content or the new."""
        self._do(lambda path: _publish(path, data, os.replace), lambda fs, uri: s3.put(fs, uri, data))

    def create(self, data: bytes) -> bytes:
        """Write the file unless it exists, and give the content that won. No lock is involved."""
        try:
            self._do(lambda path: _publish(path, data, _link), lambda fs, uri: s3.put(fs, uri, data, replace=False))
        except FileExistsError:
            return self.read_bytes()
        return data

    @contextlib.contextmanager
    def staged(self) -> Iterator[Path]:
        """Give a local path with the same ending to fill. It becomes this file only if the block succeeds."""
        self.check_writable()
        with contextlib.ExitStack() as stack:
            if self.is_local:
                self.parent.make_dir()
                scratch = Path(_scratch_name(self.uri) + self.suffix)
                self._do(lambda _: scratch.touch(), None)
                stack.callback(scratch.unlink, missing_ok=True)
            else:
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory())) / self.name
            name = self.uri if self.is_local else f"{self.uri} (written first in {scratch.parent.parent})"
            try:
                with naming_a_full_disk(name):
                    yield scratch
            except StorageError as error:  # the scratch file's name means nothing to the user
                error.args = (str(error).replace(str(scratch), name),)
                raise
            self._do(lambda path: _replace_durably(scratch, path), lambda fs, uri: s3.upload(fs, uri, scratch))

    def copy_to(self, target: "Location") -> None:
        """Copy a file, or every file of a folder. Each appears whole."""
        for file in list(self.walk()) if self.is_dir() else [self]:
            copy = Location(target.uri + file.uri.removeprefix(self.uri))
            with file.open() as source, copy.staged() as scratch, scratch.open("wb") as sink:
                shutil.copyfileobj(source, sink, LARGEST_RANGE_BYTES)

    def make_dir(self) -> None:
        if self.is_local:
            self._do(_make_dir, None)

    def delete(self) -> None:
        """Delete a file, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            self._do(os.unlink, lambda fs, uri: fs.rm_file(uri))

    def delete_tree(self) -> None:
        """Delete a folder and all that it holds, if it is there."""
        with contextlib.suppress(FileNotFoundError):
            self._do(shutil.rmtree, lambda fs, uri: [fs.rm_file(key) for key in fs.find(uri + "/")])

    def _kind(self) -> str | None:
        def on_disk(path: str) -> str | None:
            return "directory" if os.path.isdir(path) else "file" if os.path.exists(path) else None

        try:
            return (self.archive or self)._read(
                on_disk, lambda fs, uri: str(fs.info(uri)["type"]), lambda store, uri: str(store.info(uri)["type"])
            )
        except FileNotFoundError:
            return None

    def _read(
        self, on_disk: Callable[[str], T], in_bucket: Callable[[Any, str], T], elsewhere: Callable[[Store, str], T]
    ) -> T:
        if self.is_writable:
            return self._do(on_disk, in_bucket)
        return store_of(self.uri).call(self.uri, lambda store: elsewhere(store, self.uri))

    def _do(self, on_disk: Callable[[str], T], in_bucket: Callable[[Any, str], T] | None) -> T:
        self.check_writable()
        if in_bucket and not self.is_local:
            return s3.with_retries(self.uri, lambda: in_bucket(s3.filesystem(), self.uri))
        try:
            return on_disk(self.uri)
        except (FileNotFoundError, FileExistsError):
            raise
        except NotADirectoryError as error:
            raise FileNotFoundError(self.uri) from error
        except UnicodeEncodeError as error:
            raise StorageError(
                f"{self.uri}: the locale has no such letters for a file's name. Set PYTHONUTF8=1."
            ) from error
        except OSError as error:
            raise StorageError(f"{self.uri}: {error.strerror or error}.") from error


@dataclass(frozen=True)
class Entry:
    location: Location
    is_dir: bool


@contextlib.contextmanager
def naming_a_full_disk(name: object) -> Iterator[None]:
    """Wrap a write that goes past Location. The system's own error names no file."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise StorageError(f"{name}: {os.strerror(error.errno)}.") from error


def _list_disk(path: str) -> list[tuple[str, bool]]:
    with os.scandir(path) as entries:
        return [(entry.name, entry.is_dir()) for entry in entries]


def _list_bucket(fs: Any, uri: str) -> list[tuple[str, bool]]:
    prefix = uri.removeprefix(f"{S3}://") + "/"
    found = {(item["name"].rstrip("/"), item["type"] == "directory") for item in fs.ls(uri, detail=True)}
    return [(name.removeprefix(prefix), is_dir) for name, is_dir in found if name.startswith(prefix)]


def _make_dir(path: str) -> None:
    try:
        os.makedirs(path, exist_ok=True)
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{path}: a file stands where a folder is needed.") from error


def _scratch_name(path: str) -> str:
    return os.path.join(os.path.dirname(path), f".part-{uuid.uuid4().hex}")


def _publish(path: str, data: bytes, move: Callable[[str, str], None]) -> None:
    _make_dir(os.path.dirname(path))
    scratch = _scratch_name(path)
    try:
        with open(scratch, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        move(scratch, path)
    finally:
        Path(scratch).unlink(missing_ok=True)


def _replace_durably(scratch: Path, path: str) -> None:
    """A network disk may say that it is full only when the file is flushed."""
    with scratch.open("ab") as file:
        os.fsync(file.fileno())
    os.replace(scratch, path)


def _link(scratch: str, path: str) -> None:
    try:
        os.link(scratch, path)
    except FileExistsError:
        raise
    except OSError:  # exFAT, common on camera drives, has no hard links
        if os.path.exists(path):
            raise FileExistsError(path) from None
        os.replace(scratch, path)
