"""Models in a folder or a bucket, and this machine's cache of them."""

import contextlib
import json
import math
import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from langview.errors import InputError, StorageError
from langview.io import Location
from langview.keys import digest
from langview.runtime.progress import log

_LARGEST_HEADER_BYTES = 100_000_000  # the limit of the safetensors format
_SLOW_TO_HASH_BYTES = 1 << 30
_COARSEST_CLOCK_SECONDS = 2  # FAT's. A file that is younger could change again and keep its times


def cache_folder() -> Path:
    """Give LangView's own cache. All that it holds can be made again."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "langview"
    return Path(os.environ.get("LANGVIEW_CACHE") or default)


def content_hash(root: Location) -> str:
    """Know a model by all its bytes, wherever it lies. A machine reads each version of a file once."""
    return digest(_each_file(root, _remembered_hash))


def fingerprint(root: Location) -> str:
    """Know a model by the ends of its files, as older workspaces do."""
    return digest(_each_file(root, Location.fingerprint))


def version(root: Location) -> str | None:
    """Give a name that changes whenever the model does, without reading it, or None where there is none."""
    versions = _each_file(root, _version_of)
    return digest(versions) if all(known for _, known in versions) else None


def local_copy(source: Location) -> Path:
    """Give a folder as it is, and a bucket's model as a copy that this machine keeps."""
    if source.is_local:
        if not source.exists():
            raise InputError(f"{source}: there is no model here. On a cluster, every node must be able to read it.")
        return Path(source.uri)
    target = cache_folder() / "models" / (version(source) or content_hash(source))
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(dir=target.parent))
        try:
            source.copy_to(Location.of(scratch / source.name))
            scratch.rename(target)
        except OSError:
            if not target.exists():  # otherwise another replica on this node was quicker
                raise
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
    return next(target.iterdir())


def count_weights(root: Location) -> int:
    if not root.exists():
        raise InputError(f"{root}: there is no model here.")
    files = [root] if root.is_file() else [entry.location for entry in root.entries()]
    return sum(_count_in(file) for file in files if file.suffix == ".safetensors")


def _count_in(file: Location) -> int:
    length = min(int.from_bytes(file.read_range(0, 8), "little"), _LARGEST_HEADER_BYTES)
    try:
        header = json.loads(file.read_range(8, 8 + length))
        return sum(math.prod(tensor["shape"]) for name, tensor in header.items() if name != "__metadata__")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file}: this is not a safetensors file.") from error


def _each_file(root: Location, name: Callable[[Location], str | None]) -> list[tuple[str, str | None]]:
    files = [root] if root.is_file() else list(root.walk())
    if not files:
        raise InputError(f"{root}: there is no model here.")
    return [(file.uri.removeprefix(root.uri), name(file)) for file in files]


def _remembered_hash(file: Location) -> str:
    before = _version_of(file)
    note = Location.of(cache_folder()) / "hashes" / digest(before)
    with contextlib.suppress(FileNotFoundError, StorageError):
        return note.read_bytes().decode()
    if file.size() >= _SLOW_TO_HASH_BYTES:
        log.info("Reading %s once, to know these weights.", file)
    found = file.fingerprint(whole=True)
    if before and before == _version_of(file):
        with contextlib.suppress(StorageError):  # a cache that cannot be written costs only time
            note.write_bytes(found.encode())
    return found


def _version_of(file: Location) -> str | None:
    known = file.version()
    if not known or (file.is_local and time.time() - os.stat(file.uri).st_ctime < _COARSEST_CLOCK_SECONDS):
        return None
    return f"{file} {known}"
