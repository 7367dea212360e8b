"""The one S3 client, with retries and ranged reads."""

import functools
import io
import os
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

from langview.errors import InputError, StorageError, describe
from langview.io import retries

T = TypeVar("T")

_FINAL = (FileNotFoundError, FileExistsError, NotADirectoryError, InputError)
_BUSY = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS}
_CUT_SHORT = {"RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentSHA256Mismatch"}
_KEYS_THROTTLED = {"Throttling", "ThrottlingException", "IDPCommunicationError"}  # STS sends these with status 400
_PATIENCE_SECONDS = 120

_buckets_seen: set[tuple[Any, str]] = set()

LARGEST_RANGE_BYTES = 4 << 20
_FIRST_RANGE_BYTES = 256 << 10


def filesystem() -> Any:
    """Give this process's s3fs file system, for the endpoint and credentials of the usual AWS variables."""
    # The instance metadata address is asked for credentials only where the user has switched that on.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return _connect(endpoint, os.environ.get("AWS_ACCESS_KEY_ID"), os.getpid())


@functools.cache
def _connect(endpoint: str | None, _key_id: str | None, _process: int) -> Any:
    import s3fs

    # Several other stores reject the checksums that botocore adds for AWS.
    checksums = dict.fromkeys(("request_checksum_calculation", "response_checksum_validation"), "when_required")
    return s3fs.S3FileSystem(
        endpoint_url=endpoint,
        use_listings_cache=False,  # other workers and other jobs write to the same prefixes
        skip_instance_cache=True,
        default_block_size=5 << 20,
        # `with_retries` does the waiting. botocore's own, with s3fs's on top, would outlast any patience.
        config_kwargs={"max_pool_connections": 32, "retries": {"mode": "standard", "total_max_attempts": 2}}
        | (checksums if endpoint else {}),
    )


def put(fs: Any, uri: str, data: bytes, *, replace: bool = True) -> None:
    """Write an object. Without `replace`, one that exists raises FileExistsError."""
    _check_bucket(fs, uri)
    try:
        fs.pipe_file(uri, data, mode="overwrite" if replace else "create")
    except OSError as error:
        # s3fs knows this refusal only in AWS's own wording.
        if _status(error) == HTTPStatus.PRECONDITION_FAILED:
            raise FileExistsError(uri) from error
        if replace or _status(error) != HTTPStatus.NOT_IMPLEMENTED:
            raise
        if fs.exists(uri):  # the best that a store with no conditional writes allows
            raise FileExistsError(uri) from error
        fs.pipe_file(uri, data)


def upload(fs: Any, uri: str, file: Path) -> None:
    _check_bucket(fs, uri)
    fs.put_file(str(file), uri)


def read_range(fs: Any, uri: str, start: int, stop: int) -> bytes:
    try:
        return bytes(fs.cat_file(uri, start=start, end=stop))
    except OSError as error:
        if _status(error) != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            raise
        return b""  # past the end, as on a disk


def with_retries(uri: str, action: Callable[[], T]) -> T:
    """Run `action` until it succeeds, the store gives a final answer, or patience runs out."""
    from botocore.exceptions import NoCredentialsError, PartialCredentialsError

    def attempt() -> T:
        try:
            return action()
        except NoCredentialsError:
            _connect.cache_clear()  # a client looks for its keys only once
            raise

    try:
        return retries.with_retries(attempt, _is_transient, "The store", _PATIENCE_SECONDS)
    except _FINAL:
        raise
    except (NoCredentialsError, PartialCredentialsError) as error:
        other = "give the machine a role" if _uses_role() else "AWS_EC2_METADATA_DISABLED=false for the machine's role"
        raise StorageError(
            f"{uri}: no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or {other}."
        ) from error
    except PermissionError as error:
        raise StorageError(f"{uri}: the store refuses access ({error}). Check the keys and their rights.") from error
    except Exception as error:
        raise StorageError(f"{uri}: {describe(error)}") from error


def _check_bucket(fs: Any, uri: str) -> None:
    """Some stores make a missing bucket on the first write, which would hide a misspelt name."""
    bucket = uri.removeprefix("s3://").partition("/")[0]
    if (fs, bucket) not in _buckets_seen:
        try:
            fs.call_s3("head_bucket", Bucket=bucket)
        except FileNotFoundError as error:
            raise InputError(f"{uri}: there is no bucket {bucket!r}.") from error
        except PermissionError:
            pass  # keys may be good for one prefix only
        _buckets_seen.add((fs, bucket))


def _uses_role() -> bool:
    return os.environ.get("AWS_EC2_METADATA_DISABLED", "true").lower() != "true"


def _is_transient(error: Exception) -> bool:
    """Tell trouble with the store or the network from a request that can never succeed."""
    from botocore.exceptions import NoCredentialsError, ParamValidationError, PartialCredentialsError, ProfileNotFound

    if isinstance(error, NoCredentialsError):
        return _uses_role()  # botocore takes a metadata service that throttles or is slow for one that has no keys
    if isinstance(
        error, (*_FINAL, PermissionError, ValueError, ParamValidationError, PartialCredentialsError, ProfileNotFound)
    ):
        return False
    status = _status(error)
    return not 400 <= status < 500 or status in _BUSY or _reply(error, "Error", "Code") in _CUT_SHORT | _KEYS_THROTTLED


def _status(error: Exception) -> int:
    return int(_reply(error, "ResponseMetadata", "HTTPStatusCode") or 0)


def _reply(error: Exception, section: str, field: str) -> Any:
    """Read a field of the store's reply, which s3fs keeps as the cause of its own error."""
    response = getattr(error.__cause__, "response", None)
    return response.get(section, {}).get(field) if isinstance(response, dict) else None


class RangeReader(io.RawIOBase):
    """Each range is a request of its own, so each outlasts a failure of the store. Only the latest is kept.

    Ranges grow while the reading is in order, and are small again after a jump. So a look at a
    header or at one clip fetches little, and a pass over the whole takes few requests.
    """

    def __init__(self, read_range: Callable[[int, int], bytes], size: int) -> None:
        self._read_range = read_range
        self._size = size
        self._position = 0
        self._kept = b""
        self._kept_from = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        if not 0 <= self._position - self._kept_from < len(self._kept):
            in_order = self._position == self._kept_from + len(self._kept)
            length = max(len(buffer), _FIRST_RANGE_BYTES, min(2 * len(self._kept), LARGEST_RANGE_BYTES) * in_order)
            self._kept = self._read_range(self._position, min(self._position + length, self._size))
            self._kept_from = self._position
        start = self._position - self._kept_from
        data = memoryview(self._kept)[start : start + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
