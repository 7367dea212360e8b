"""The two halves of a unit's work: decoding its frames, and asking a model about them.

Both executors run this code. Between the halves a unit is an Arrow block of one row: a report, and flat pixels.
"""

import contextlib
import itertools
import math
import os
import reprlib
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel

from langview.errors import InputError, LangViewError, StorageError, describe
from langview.inference.stage import Answer, Model, ModelLost, Request, Stage, is_finite_number
from langview.inference.units import Asked, Backlog, PendingQueries, problems_by_reason
from langview.io import Location
from langview.keys import digest
from langview.records import Problem, Span, Take, View
from langview.runtime.progress import log
from langview.video.decoder import MissingFrame
from langview.video.sampling import clip_frames
from langview.workspace import Picked, Value
from langview.workspace.outputs import Outputs

_MAX_UNITS_PER_PIECE = 16
_BLOCKS_PER_DECODER = 64
_LONGEST_PAUSE_SECONDS = 30
_PIECES = pa.schema(
    {"take": pa.string(), "view": pa.string(), "limit": pa.int64(), "units": pa.list_(pa.int64())}.items()
)


class Item(BaseModel):
    """What one stage is to be asked about one clip, and where that clip's frames lie among the pixels."""

    span: Span
    queries: tuple[str, ...]
    offset: int
    shape: tuple[int, int, int, int]

    def frames(self, pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
        return pixels[self.offset : self.offset + int(np.prod(self.shape))].reshape(self.shape)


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


def to_block(report: UnitReport, pixels: NDArray[np.uint8] | None = None) -> pa.Table:
    pixels = np.empty(0, np.uint8) if pixels is None else pixels
    column = pa.LargeListArray.from_arrays(pa.array([0, len(pixels)], pa.int64()), pa.array(pixels))
    return pa.table({"report": [report.model_dump_json()], "pixels": column})


def from_block(row: Any) -> tuple[UnitReport, NDArray[np.uint8]]:
    """Open a table of one row. The pixels are not copied."""
    return UnitReport.model_validate_json(row["report"][0].as_py()), row["pixels"][0].values.to_numpy()


class _NotLoaded(Exception):
    """This replica has no model for now. Another may, or this one later."""


def input_blocks(todo: Backlog, picked: Picked, decoders: int) -> Iterator[pa.Table]:
    """Cut the work into pieces of a few units of one view. A task plans its own, so no clip passes the driver.

    Each block costs the driver memory, so their number follows the size of the cluster and not of the dataset.
    """
    total = todo.unit_count
    step = min(max(1, total // (8 * decoders)), _MAX_UNITS_PER_PIECE)
    pieces = (
        {"take": take, "view": view, "limit": picked[take], "units": units[first : first + step]}
        for (take, view), units in todo.units.items()
        for first in range(0, len(units), step)
    )
    count = sum(math.ceil(len(units) / step) for units in todo.units.values())
    per_block = math.ceil(count / (_BLOCKS_PER_DECODER * decoders))
    while block := list(itertools.islice(pieces, per_block)):
        yield pa.Table.from_pylist(block, _PIECES)


def decode_units(
    pieces: pa.Table, cache: Location, read_take: Callable[[str], Take], stages: Sequence[Stage], decoder: str
) -> Iterator[pa.Table]:
    """Yield a block for each unit of each piece, once the stages that run in the decoder have had it.

    Ray matches a retried task's outputs to the first try's by position. So a unit that has
    been finished meanwhile still yields a block, with nothing in it.
    """
    workers = [StageWorker(cache, stage) for stage in stages if stage.resources.in_decoder]
    for piece in pieces.to_pylist():
        left = list(piece["units"])
        last = UnitReport(take=piece["take"], view=piece["view"])
        try:
            take = read_take(piece["take"])
            plan = PendingQueries(cache, stages, take, piece["limit"])
            # Another job may have imported the take anew, and changed it.
            units = [plan.units[position] for position in piece["units"] if position < len(plan.units)]
            for view in (view for view in take.views if view.name == piece["view"]):
                for unit, asked in zip(units, plan.missing(view, units), strict=True):
                    report = UnitReport(
                        take=take.name, view=view.name, position=left[0], view_key=view.key, window=unit.window
                    )
                    with report.timing("decode"), report.timing("decode cpu", time.process_time):
                        pixels = _decode(report, view, stages, asked, decoder)
                    block = to_block(report, pixels)
                    for worker in workers:
                        block = worker(block)
                    yield block
                    del left[0]
        except LangViewError as error:
            last.stop(error)
        for position in left:
            yield to_block(last.model_copy(update={"position": position}))


def _decode(
    report: UnitReport, view: View, stages: Sequence[Stage], asked: list[Asked], decoder: str
) -> NDArray[np.uint8] | None:
    """Fill in the report's items, and give their pixels. Stages with the same FrameSpec share them."""
    report.planned = sum(map(len, asked))
    spans = sorted({span for queries in asked for span in queries})
    specs = list(dict.fromkeys(stage.frames for stage, queries in zip(stages, asked, strict=True) if queries))
    if not spans:
        return None
    arrays: list[NDArray[np.uint8]] = []
    offset = 0
    lost: dict[Span, str] = {}
    for spec, clips in zip(specs, clip_frames(view, spans, specs, decoder), strict=True):
        for span, frames in zip(spans, clips, strict=True):
            users = [
                (stage.name, queries[span])
                for stage, queries in zip(stages, asked, strict=True)
                if stage.frames == spec and span in queries
            ]
            if users and isinstance(frames, MissingFrame):
                lost[span] = frames.reason
            elif users and not isinstance(frames, MissingFrame):
                for name, queries in users:
                    item = Item(span=span, queries=queries, offset=offset, shape=frames.shape)
                    report.items.setdefault(name, []).append(item)
                arrays.append(frames.ravel())
                offset += frames.size
    report.problems += problems_by_reason(report.take, view.name, "decode", lost)
    return _joined(arrays) if arrays else None


def _joined(arrays: list[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """Mostly they are all the clips of one block, in order, and need no copy."""
    block = arrays[0].base
    if block is not None and all(one.base is block for one in arrays) and block.size == sum(map(len, arrays)):
        return block.ravel()
    return np.concatenate(arrays)


class StageWorker:
    """Asks one model about each unit, writes the unit's part, and passes the frames on if others need them."""

    def __init__(self, cache: Location, stage: Stage, node: str = "") -> None:
        self._stage = stage
        self._outputs = Outputs(cache / stage.key)
        self._replica = Replica(node, os.getpid())
        self._model: Model | InputError | None = None
        self._failed_loads = 0
        self._loading = threading.Lock()

    def __call__(self, block: pa.Table) -> pa.Table:
        report, pixels = from_block(block)
        items = report.items.pop(self._stage.name, [])
        if items and report.fatal is None:
            report.replicas[self._stage.name] = self._replica
            try:
                self._work(report, items, pixels)
            except _NotLoaded as error:
                report.unloaded[self._stage.name] = str(error)
            except ModelLost:
                raise
            except Exception as error:
                report.stop(error, f"{self._stage.name}: ")
        return to_block(report, pixels if report.items else None)

    def close(self) -> None:
        """Give back what the model holds. An engine's own processes would keep their GPU from the next stage."""
        model, self._model = self._model, None
        if close := getattr(model, "close", None):
            close()

    def _work(self, report: UnitReport, items: list[Item], pixels: NDArray[np.uint8]) -> None:
        name = self._stage.name
        # After a crash, Ray may send a unit whose part was already written.
        if self._outputs.part(report.view_key, report.window, _part_name(items)).exists():
            report.answered[name] = len(items)
            return
        requests = [Request(item.frames(pixels), item.span[1] - item.span[0], item.queries) for item in items]
        answers: dict[tuple[float, float, str], Value] = {}
        answered: list[Item] = []
        failed: dict[Span, str] = {}
        with report.timing(f"{name}/load"):
            model = self._loaded()
        with report.timing(f"{name}/model"):
            replies = _ask(model, requests)
        for item, answer in zip(items, replies, strict=True):
            answer = _checked(answer, item.queries)
            if isinstance(answer, Exception):
                failed[item.span] = f"{name}: {describe(answer)[:500]}"
            else:
                answered.append(item)
                answers.update({(*item.span, query): answer[query] for query in item.queries})
        if answered:
            part = self._outputs.part(report.view_key, report.window, _part_name(answered))
            with report.timing(f"{name}/write"):
                self._outputs.write(part, answers)
        report.answered[name] = len(answered)
        report.failures[name] = list(failed.values())
        report.problems += problems_by_reason(report.take, report.view, "model", failed)

    def _loaded(self) -> Model:
        """Load on first need, so that retrying an unreadable video costs no model.

        After a failure, each unit is the occasion for another try. The pause before it keeps a broken replica from
        being sent the whole job.
        """
        with self._loading:
            if self._model is None:
                if self._failed_loads:
                    time.sleep(min(2 ** (self._failed_loads - 1), _LONGEST_PAUSE_SECONDS))
                try:
                    self._model = self._stage.load()
                except InputError as error:
                    self._model = error
                except Exception as error:
                    log.debug("The model did not load.", exc_info=True)
                    self._failed_loads += 1
                    raise _NotLoaded(describe(error)[:600]) from error
        if isinstance(self._model, InputError):
            raise self._model
        return self._model


def _ask(model: Model, requests: list[Request]) -> Sequence[Answer]:
    try:
        replies = model.answer(requests)
    except (InputError, StorageError, ModelLost):
        raise
    except Exception as error:
        log.debug("The model failed.", exc_info=True)
        return [error] * len(requests)
    if not isinstance(replies, Sequence) or len(replies) != len(requests):
        raise InputError(f"`answer` must return a list with one answer for each request, not {reprlib.repr(replies)}.")
    return replies


def _part_name(items: list[Item]) -> str:
    return digest([(item.span, item.queries) for item in items])


def _checked(answer: Answer, queries: tuple[str, ...]) -> Answer:
    """Give an answer as it is stored. One that must not be kept as a result becomes a failure."""
    if isinstance(answer, Exception):
        return answer
    if not isinstance(answer, Mapping):
        return ValueError(f"the model answered {reprlib.repr(answer)}, and not a dict from each query to its value")
    values: dict[str, Value] = {}
    for query in queries:
        if query not in answer:
            return ValueError(f"the model did not answer {query!r}, only {reprlib.repr(list(answer))}")
        value = answer[query]
        if isinstance(value, str | bytes):
            values[query] = value
        elif is_finite_number(value):
            values[query] = float(value)
        else:
            return ValueError(f"the model answered {reprlib.repr(value)}, which is no finite number, str or bytes")
    return values
