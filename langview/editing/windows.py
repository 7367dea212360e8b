"""Scoring a take with a selector, in sliding windows."""

import io
import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from langview.editing.scores import Scores
from langview.errors import InputError
from langview.io import Location
from langview.keys import digest
from langview.records import Span, Take


class Selector(Protocol):
    @property
    def key(self) -> str: ...

    def probabilities(self, take: Take, spans: Sequence[Span]) -> NDArray[np.float64]: ...


class Windows:
    """A selector's scores for sliding windows over a take. They are kept in `cache`."""

    def __init__(self, take: Take, selector: Selector, window_seconds: float, cache: Location) -> None:
        self._take, self._selector = take, selector
        self._spans = sliding_windows(take.duration, window_seconds)
        self._file = cache / f"{digest(selector.key, [(view.key, view.ego) for view in take.views], self._spans)}.npy"

    def scores(self) -> Scores:
        take, spans = self._take, self._spans
        try:
            values = np.load(io.BytesIO(self._file.read_bytes()), allow_pickle=False)
        except (FileNotFoundError, ValueError, EOFError):
            values = self._selector.probabilities(take, spans)
            recorded = [[view.covers(start, end) for view in take.views] for start, end in spans]
            if not np.isnan(values[np.array(recorded)]).any():  # a failure is tried again next time
                data = io.BytesIO()
                np.save(data, values)
                self._file.write_bytes(data.getvalue())
        if np.isnan(values).all():
            raise InputError(f"take {take.name!r}: no view has a picture for the selector to score.")
        return Scores(spans, values[:, None, :])


def sliding_windows(duration: float, seconds: float) -> list[Span]:
    """Cover a take with windows that overlap by half. The last may be shorter."""
    stride = seconds / 2
    count = max(1, math.ceil(duration / stride - 1e-6) - 1)
    return [(index * stride, min(index * stride + seconds, duration)) for index in range(count)]
