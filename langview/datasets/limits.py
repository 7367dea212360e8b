"""The most that import accepts. Each lies well above real use, so that passing one means a wrong file."""

from langview.errors import InputError
from langview.io import Location

TAKE_FILE_BYTES = 32 << 20
"""A take's own narration, step or camera file."""
DATASET_FILE_BYTES = 4 << 30
"""A table or an annotation file for a whole dataset."""
VIEWS_PER_TAKE = 256
NARRATIONS_PER_TAKE = 200_000
NARRATION_CHARACTERS = 10_000
TAKE_SECONDS = 7 * 24 * 3600


def read_within(file: Location, limit: int) -> bytes:
    """Read a file, unless its size alone rules it out."""
    if not file.is_file():
        raise InputError(f"{file}: there is no such file.")
    if (size := file.size()) > limit:
        raise InputError(f"{file}: the file has {size / 2**20:,.0f} MiB, and the limit is {limit >> 20:,} MiB.")
    return file.read_bytes() if size else b""  # a named pipe has no size, and reading it would wait for ever
