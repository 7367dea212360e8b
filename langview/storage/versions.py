"""Telling that a file has not changed, without reading it."""

import os
import time

from langview.storage import s3
from langview.storage.location import Location

_COARSEST_CLOCK_SECONDS = 2  # FAT's. A file that is younger could change again and keep its times


def version_of(file: Location) -> str | None:
    """Give a text that changes whenever the file's bytes do, or None where that cannot be promised."""
    if not file.is_local:
        facts = s3.patiently(file.uri, lambda: s3.filesystem().info(file.uri))
        return f"{file} {facts['size']} {facts['ETag']}" if facts.get("ETag") else None
    status = os.stat(file.uri)
    if time.time() - status.st_ctime < _COARSEST_CLOCK_SECONDS:
        return None
    # `cp -p` and rsync restore the time of modification. Nothing restores the time of change.
    return f"{file} {status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
