"""The one S3 client, and patience with a store that fails for a while."""

import functools
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from langview.errors import StorageError, describe

T = TypeVar("T")

READ_AHEAD_BYTES = 4 << 20
_FINAL = (FileNotFoundError, FileExistsError, NotADirectoryError)


def filesystem() -> Any:
    """Give this process's s3fs file system, for the endpoint and credentials of the usual AWS variables."""
    # The instance metadata address is asked for credentials only where the user has switched that on.
    os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    return _connect(endpoint, os.environ.get("AWS_ACCESS_KEY_ID"), os.getpid())


@functools.cache
def _connect(endpoint: str | None, _key_id: str | None, _process: int) -> Any:
    import s3fs

    return s3fs.S3FileSystem(
        endpoint_url=endpoint,
        use_listings_cache=False,  # other workers and other jobs write to the same prefixes
        skip_instance_cache=True,
        default_block_size=5 << 20,
        config_kwargs={"max_pool_connections": 32},
    )


def patiently(uri: str, action: Callable[[], T]) -> T:
    """Run `action` until it succeeds, the store gives a final answer, or patience runs out."""
    from botocore.exceptions import NoCredentialsError, ParamValidationError

    deadline = time.monotonic() + float(os.environ.get("LANGVIEW_STORE_PATIENCE_SECONDS", "120"))
    pause = 0.25
    while True:
        try:
            return action()
        except _FINAL:
            raise
        except NoCredentialsError as error:
            raise StorageError(
                f"{uri}: no S3 credentials. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_EC2_METADATA_DISABLED=false to use the machine's role."
            ) from error
        except Exception as error:
            if isinstance(error, PermissionError | ParamValidationError) or time.monotonic() > deadline:
                raise StorageError(f"{uri}: {describe(error)}") from error
        time.sleep(pause)
        pause = min(2 * pause, 8.0)
