"""What `--takes` and `--limit` mean, wherever the names come from."""

import fnmatch
from collections.abc import Sequence

from langview.errors import InputError
from langview.io import Location


def matches(name: str, glob: str | None) -> bool:
    """A name also matches itself, whatever brackets it holds."""
    return glob is None or name == glob or fnmatch.fnmatchcase(name, glob)


def matching(names: Sequence[str], glob: str | None, origin: Location, noun: str = "take") -> list[str]:
    """Give the names that match, and refuse a glob that matches none."""
    if not (chosen := [name for name in names if matches(name, glob)]):
        raise InputError(f"{origin}: no {noun} matches {glob!r}. The first is named {names[0]!r}.")
    return chosen


def check_limit(limit: int | None) -> None:
    if limit is not None and limit < 1:
        raise InputError(f"the limit is {limit}, and must be at least 1.")
