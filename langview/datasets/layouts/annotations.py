"""Reading a dataset's own annotation files, whose shape is not ours to check field by field."""

import contextlib
from collections.abc import Iterator

from langview.errors import InputError, describe
from langview.io import Location


@contextlib.contextmanager
def expecting(file: Location, dataset: str) -> Iterator[None]:
    """Turn any surprise in the shape of a file into one line that names it."""
    try:
        yield
    except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file}: this is not laid out as {dataset}'s is ({describe(error)[:120]}).") from error
