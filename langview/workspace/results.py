"""One take's labels and selections, as arrays and as tables with a row per clip."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.records import Span, Take
from langview.scores import standardised_means
from langview.workspace.files import notes_of


@dataclass(frozen=True)
class TakeLabels:
    take: str
    spans: list[Span]
    views: list[str]
    captioners: list[str]
    """Names each source of scores: a captioner, or a scorer that has a model of its own."""
    scores: NDArray[np.float64]
    """Clips x captioners x views. NaN where a view could not be scored, or the cascade had dropped it."""
    captions: NDArray[np.object_] | None
    """Like `scores`, of text or None. None as a whole where no caption was generated."""
    best: NDArray[np.bool_]
    """Clips x views. A clip with no readable view has no best one."""
    confidence: NDArray[np.float64]
    """Per clip, from 0 to 1."""
    stamp: str
    """Names the take and the settings that these came from. Empty while anything is still missing."""
    inputs: str = ""
    """Names the take as it was, whether or not anything is missing. Empty in files older than this field."""
    recipe: str = ""
    """Names the settings in the same way. Empty where none can outdate these."""
    given: str = ""
    """Where they came from files, a line for each with the option that named it: `--scores FILE`."""
    scorers: list[str] = field(default_factory=list)
    """The scorer behind each of `captioners`. Empty in files older than this field, and where a file gave scores."""
    weighted: NDArray[np.float64] | None = None
    """Clips x views: the scorers' weighted mean. None where one scorer's captioners were merged by another rule."""

    @property
    def combined(self) -> NDArray[np.float64]:
        """Clips x views: the one score by which to rank a clip's views. NaN where a view has none."""
        return standardised_means(self.scores) if self.weighted is None else self.weighted

    def to_table(self) -> tuple[pa.Table, dict[str, Any]]:
        columns = {
            **_span_columns(self.spans),
            "scores": _rows(self.scores, pa.float64()),
            "best": _rows(self.best, pa.bool_()),
            "confidence": pa.array(self.confidence, pa.float64()),
        }
        if self.captions is not None:
            columns["captions"] = _rows(self.captions, pa.string())
        if self.weighted is not None:
            columns["weighted"] = _rows(self.weighted, pa.float64())
        notes = {"take": self.take, "views": self.views, "captioners": self.captioners, "stamp": self.stamp}
        notes |= {"scorers": self.scorers} if self.scorers else {}
        return pa.table(columns), notes | {"inputs": self.inputs, "recipe": self.recipe, "given": self.given}

    @classmethod
    def from_table(cls, table: pa.Table) -> "TakeLabels":
        notes = notes_of(table)
        shape = len(notes["captioners"]), len(notes["views"])
        return cls(
            spans=_spans(table),
            scores=_array(table, "scores", shape),
            captions=_array(table, "captions", shape) if "captions" in table.column_names else None,
            best=_array(table, "best", shape[1:]),
            confidence=table["confidence"].to_numpy(),
            weighted=_array(table, "weighted", shape[1:]) if "weighted" in table.column_names else None,
            **notes,
        )


@dataclass(frozen=True)
class TakeSelections:
    take: str
    spans: list[Span]
    views: list[str]
    probabilities: NDArray[np.float64]
    """Clips x views. NaN where a view has no picture; the rest of a row sums to 1."""
    stamp: str
    """Names the take and the selector that these came from. Empty while anything is still missing."""
    inputs: str = ""
    """Like `stamp`, whether or not anything is missing. Empty in files older than this field."""

    def chosen(self) -> list[str | None]:
        """Name each clip's most probable view."""
        return [None if np.isnan(row).all() else self.views[int(np.nanargmax(row))] for row in self.probabilities]

    def to_table(self) -> tuple[pa.Table, dict[str, Any]]:
        columns = {**_span_columns(self.spans), "probabilities": _rows(self.probabilities, pa.float64())}
        return pa.table(columns), {"take": self.take, "views": self.views, "stamp": self.stamp, "inputs": self.inputs}

    @classmethod
    def from_table(cls, table: pa.Table) -> "TakeSelections":
        notes = notes_of(table)
        return cls(spans=_spans(table), probabilities=_array(table, "probabilities", (len(notes["views"]),)), **notes)


def aligned(
    take: Take, stored: TakeLabels | TakeSelections, array: NDArray[Any], fill: object = np.nan
) -> NDArray[Any]:
    """Lay a stored array of clips x ... x views out as the take now is, with `fill` where it has nothing.

    The take may have been imported again since, so clips are matched by span and views by name.
    """
    row_of = {span: row for row, span in enumerate(stored.spans)}
    rows = np.array([row_of.get(clip.span, -1) for clip in take.clips], int)
    columns = np.array([stored.views.index(view.name) if view.name in stored.views else -1 for view in take.views], int)
    padded = np.full((len(array) + 1, *array.shape[1:-1], array.shape[-1] + 1), fill, array.dtype)
    padded[:-1, ..., :-1] = array
    return np.asarray(padded[rows][..., columns])


def _span_columns(spans: list[Span]) -> dict[str, pa.Array]:
    return {name: pa.array([span[side] for span in spans], pa.float64()) for side, name in enumerate(("start", "end"))}


def _spans(table: pa.Table) -> list[Span]:
    return list(zip(table["start"].to_pylist(), table["end"].to_pylist(), strict=True))


def _rows(array: NDArray[Any], kind: pa.DataType) -> pa.Array:
    offsets = np.arange(len(array) + 1, dtype=np.int32) * int(np.prod(array.shape[1:]))
    return pa.ListArray.from_arrays(offsets, pa.array(array.ravel(), kind))


def _array(table: pa.Table, column: str, row_shape: tuple[int, ...]) -> NDArray[Any]:
    flat = table[column].combine_chunks().flatten().to_numpy(zero_copy_only=False)
    return np.array(flat).reshape(len(table), *row_shape)
