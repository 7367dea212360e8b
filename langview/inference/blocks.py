"""What travels between workers. A unit, or a pack of them, is an Arrow block of one row: reports, and flat pixels."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from langview.errors import InputError, describe
from langview.inference.stage import Request
from langview.records import Problem, Span


class Item(BaseModel):
    """What one stage is to be asked about one clip, and where that clip's frames lie among the pixels."""

    span: Span
    queries: tuple[str, ...]
    offset: int
    shape: tuple[int, int, int, int]

    def request(self, pixels: NDArray[np.uint8]) -> Request:
        frames = pixels[self.offset : self.offset + math.prod(self.shape)].reshape(self.shape)
        return Request(frames, self.span[1] - self.span[0], self.queries)


class Replica(NamedTuple):
    node: str
    process: int


class UnitReport(BaseModel):
    """What is to be asked about a unit and, as it passes each worker, what became of it."""

    take: str
    view: str
    position: int = 0
    """The unit's place among those of its view."""
    view_key: str = ""
    place: str = ""
    """Of a view whose outputs may be packed."""
    window: int = 0
    items: dict[str, list[Item]] = {}
    """By stage, what is still to be asked. Each stage takes its own out."""
    planned: int = 0
    """Clip-views over all stages, for the progress bar."""
    answered: dict[str, int] = {}
    failures: dict[str, list[str]] = {}
    problems: list[Problem] = []
    replicas: dict[str, Replica] = {}
    """By stage, who had the unit."""
    unloaded: dict[str, str] = {}
    """By stage, why that replica could not load its model. The unit is then still to do."""
    seconds: dict[str, float] = {}
    """What each part of the work took."""
    fatal: str | None = None
    """Why the whole job must stop. It travels as data because Ray would retry an exception, or drop it."""
    fatal_is_input: bool = False

    @contextlib.contextmanager
    def timing(self, part: str, clock: Callable[[], float] = time.monotonic) -> Iterator[None]:
        began = clock()
        try:
            yield
        finally:
            self.seconds[part] = clock() - began

    def stop(self, error: Exception, prefix: str = "") -> None:
        self.fatal = prefix + describe(error)
        self.fatal_is_input = isinstance(error, InputError)


REPORTS = TypeAdapter(list[UnitReport])


def to_block(reports: list[UnitReport], pixels: NDArray[np.uint8] | None = None) -> pa.Table:
    pixels = np.empty(0, np.uint8) if pixels is None else pixels
    column = pa.LargeListArray.from_arrays(pa.array([0, len(pixels)], pa.int64()), pa.array(pixels))
    return pa.table({"reports": [REPORTS.dump_json(reports)], "pixels": column})


def from_block(row: Any) -> tuple[list[UnitReport], NDArray[np.uint8]]:
    """Open a table of one row. The pixels are not copied."""
    return REPORTS.validate_json(row["reports"][0].as_py()), row["pixels"][0].values.to_numpy()
