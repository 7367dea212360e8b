"""Taking turns with the other replicas on this node."""

import contextlib
import fcntl
import socket
from collections.abc import Iterator

from langview.io import pretrained
from langview.keys import digest


@contextlib.contextmanager
def one_at_a_time(subject: str) -> Iterator[None]:
    """The lock ends with the process, however that ends."""
    lock = pretrained.cache_folder() / "locks" / digest(socket.gethostname(), subject)
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("w") as file:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
