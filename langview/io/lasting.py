"""Keeping a job's results out of folders that end with the job or its cluster."""

import os

from langview.errors import InputError
from langview.io.location import Location, PathLike
from langview.runtime.environment import is_a_job

_RAYS_COPIES = "/working_dir_files/"  # where Ray unpacks a job's folder, and runs the job


def check_lasting(path: PathLike) -> None:
    """Refuse a relative path as a place for a submitted job's results."""
    place = Location.of(path)
    if not is_a_job() or not place.is_local:
        return
    if _RAYS_COPIES in f"{place}/" or not os.path.isabs(os.path.expanduser(str(path))):
        raise InputError(
            f"{path}: in a submitted job, a relative path lies in a temporary folder of the cluster's head, where the "
            "results would be lost. Name an s3:// address, or an absolute path that every node shares."
        )
