"""The two halves of a unit's work: decoding its frames, and asking a model about them.

Both executors run this code. Between the halves a unit, or a pack of short ones, is an Arrow block of one row: a
report on each, and flat pixels.
"""

import contextlib
import itertools
import math
import os
import reprlib
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pydantic import BaseModel, TypeAdapter

from langview.errors import InputError, LangViewError, StorageError, describe
from langview.inference.stage import Answer, Model, ModelLost, Request, Stage, is_finite_number
from langview.inference.units import Asked, Backlog, PendingQueries, problems_by_reason
from langview.io import Location
from langview.keys import digest
from langview.records import Problem, Span, Take, View
from langview.runtime.progress import log
from langview.video.decoder import Decoder, MissingFrame
from langview.video.frames import continuing
from langview.video.sampling import clip_frames
from langview.workspace import Picked, Value
from langview.workspace.outputs import Outputs, Part
from langview.workspace.packs import may_be_packed, place_of

_MAX_UNITS_PER_PIECE = 16
_BLOCKS_PER_DECODER = 64
_BLOCKS_OF_PACKS_PER_DECODER = 16
_LONGEST_PAUSE_SECONDS = 30
_PIECES = pa.schema(
    {"take": pa.string(), "view": pa.string(), "limit": pa.int64(), "units": pa.list_(pa.int64()), "pack": pa.int64()}
)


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
_Decoded = tuple[UnitReport, list[NDArray[np.uint8]]]


def to_block(reports: list[UnitReport], pixels: NDArray[np.uint8] | None = None) -> pa.Table:
    pixels = np.empty(0, np.uint8) if pixels is None else pixels
    column = pa.LargeListArray.from_arrays(pa.array([0, len(pixels)], pa.int64()), pa.array(pixels))
    return pa.table({"reports": [REPORTS.dump_json(reports)], "pixels": column})


def from_block(row: Any) -> tuple[list[UnitReport], NDArray[np.uint8]]:
    """Open a table of one row. The pixels are not copied."""
    return REPORTS.validate_json(row["reports"][0].as_py()), row["pixels"][0].values.to_numpy()


class _NotLoaded(Exception):
    """This replica has no model for now. Another may, or this one later."""


def input_blocks(todo: Backlog, picked: Picked, decoders: int) -> Iterator[pa.Table]:
    """Cut the work into pieces of a few units of one view. A task plans its own, so no clip passes the driver.

    Each block costs the driver memory, so their number follows the size of the cluster and not of the dataset.
    """

    def piece(name: tuple[str, str], units: list[int], pack: int | None = None) -> dict[str, Any]:
        return {"take": name[0], "view": name[1], "limit": picked[name[0]], "units": units, "pack": pack}

    packed = set[tuple[str, str]]().union(*todo.packs)
    alone = {name: units for name, units in todo.units.items() if name not in packed}
    step = min(max(1, sum(map(len, alone.values())) // (8 * decoders)), _MAX_UNITS_PER_PIECE)
    pieces = (
        [piece(name, units[at : at + step])] for name, units in alone.items() for at in range(0, len(units), step)
    )
    packs = ([piece(name, todo.units[name], number) for name in pack] for number, pack in enumerate(todo.packs))
    count = sum(math.ceil(len(units) / step) for units in alone.values())
    for groups, per_block in (
        (pieces, math.ceil(count / (_BLOCKS_PER_DECODER * decoders))),
        (packs, math.ceil(len(todo.packs) / (_BLOCKS_OF_PACKS_PER_DECODER * decoders))),
    ):
        while block := list(itertools.islice(groups, per_block)):
            yield pa.Table.from_pylist([each for group in block for each in group], _PIECES)


def decode_units(
    pieces: pa.Table, cache: Location, read_take: Callable[[str], Take], stages: Sequence[Stage], decoder: str
) -> Iterator[pa.Table]:
    """Yield a block for each pack, and for each unit of no pack, once the stages that run in the decoder have had it.

    Ray matches a retried task's outputs to the first try's by position. So a unit that has
    been finished meanwhile still yields a block, with nothing in it.
    """
    workers = [StageWorker(cache, stage) for stage in stages if stage.resources.in_decoder]
    with continuing(decoder) as decode:
        for pack, group in itertools.groupby(pieces.to_pylist(), lambda piece: piece["pack"]):
            units = (unit for piece in group for unit in _decode_piece(piece, cache, read_take, stages, decode))
            for together in ([unit] for unit in units) if pack is None else [list(units)]:
                block = _as_block(together)
                for worker in workers:
                    block = worker(block)
                yield block


def _as_block(units: list[_Decoded]) -> pa.Table:
    offset = 0
    for report, arrays in units:
        for item in itertools.chain(*report.items.values()):
            item.offset += offset
        offset += sum(map(len, arrays))
    every = [array for _, arrays in units for array in arrays]
    return to_block([report for report, _ in units], _joined(every) if every else None)


def _decode_piece(
    piece: dict[str, Any], cache: Location, read_take: Callable[[str], Take], stages: Sequence[Stage], decoder: Decoder
) -> Iterator[_Decoded]:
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
                report.place = place_of(view) if may_be_packed(view) else ""
                with report.timing("decode"), report.timing("decode cpu", time.process_time):
                    arrays = _decode(report, view, stages, asked, decoder)
                yield report, arrays
                del left[0]
    except LangViewError as error:
        last.stop(error)
    for position in left:
        yield last.model_copy(update={"position": position}), []


def _decode(
    report: UnitReport, view: View, stages: Sequence[Stage], asked: list[Asked], decoder: Decoder
) -> list[NDArray[np.uint8]]:
    """Fill in the report's items, and give their pixels. Stages with the same FrameSpec share them."""
    report.planned = sum(map(len, asked))
    spans = sorted({span for queries in asked for span in queries})
    specs = list(dict.fromkeys(stage.frames for stage, queries in zip(stages, asked, strict=True) if queries))
    if not spans:
        return []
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
    return arrays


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
        name, (reports, pixels) = self._stage.name, from_block(block)
        units = [(each, items) for each in reports if (items := each.items.pop(name, [])) and each.fatal is None]
        for report, _ in units:
            report.replicas[name] = self._replica
        try:
            self._work(units, pixels)
        except _NotLoaded as error:
            for report, _ in units:
                if name not in report.answered:
                    report.unloaded[name] = str(error)
        except ModelLost:
            raise
        except Exception as error:
            reports[0].stop(error, f"{name}: ")
        return to_block(reports, pixels if any(report.items for report in reports) else None)

    def close(self) -> None:
        """Give back what the model holds. An engine's own processes would keep their GPU from the next stage."""
        model, self._model = self._model, None
        if close := getattr(model, "close", None):
            close()

    def _work(self, units: list[tuple[UnitReport, list[Item]]], pixels: NDArray[np.uint8]) -> None:
        name, by_shape = self._stage.name, defaultdict[object, list[tuple[UnitReport, list[Item]]]](list)
        for report, items in units:
            # After a crash, Ray may send a unit whose part was already written. A pack is just done again.
            if len(units) == 1 and self._file_of(report, items).exists():
                report.answered[name] = len(items)
            else:
                by_shape[items[0].shape].append((report, items))
        for alike in by_shape.values():
            first = alike[0][0]
            with first.timing(f"{name}/load"):
                model = self._loaded()
            with first.timing(f"{name}/model"):
                replies = _ask(model, [[item.request(pixels) for item in items] for _, items in alike])
            parts = [self._part(*unit, own) for unit, own in zip(alike, replies, strict=True)]
            with first.timing(f"{name}/write"):
                self._outputs.write_together([part for part in parts if part.answers])

    def _file_of(self, report: UnitReport, items: list[Item]) -> Location:
        return self._outputs.part(report.view_key, report.window, digest([(item.span, item.queries) for item in items]))

    def _part(self, report: UnitReport, items: list[Item], replies: Sequence[Answer]) -> Part:
        """Give what is to be stored of a unit, and note the rest in its report."""
        name = self._stage.name
        answers: dict[tuple[float, float, str], Value] = {}
        answered: list[Item] = []
        failed: dict[Span, str] = {}
        for item, answer in zip(items, replies, strict=True):
            answer = _checked(answer, item.queries)
            if isinstance(answer, Exception):
                failed[item.span] = f"{name}: {describe(answer)[:500]}"
            else:
                answered.append(item)
                answers.update({(*item.span, query): answer[query] for query in item.queries})
        report.answered[name] = len(answered)
        report.failures[name] = list(failed.values())
        report.problems += problems_by_reason(report.take, report.view, "model", failed)
        return Part(self._file_of(report, answered), answers, report.place)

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


def _ask(model: Model, units: list[list[Request]]) -> list[Sequence[Answer]]:
    """Ask about all the units in one call. If that raises, ask about each, so that none fails for another."""
    requests = list(itertools.chain(*units))
    try:
        replies = model.answer(requests)
    except (InputError, StorageError, ModelLost):
        raise
    except Exception as error:
        log.debug("The model failed.", exc_info=True)
        return [_ask(model, [unit])[0] for unit in units] if units[1:] else [[error] * len(requests)]
    if not isinstance(replies, Sequence) or len(replies) != len(requests):
        raise InputError(f"`answer` must return a list with one answer for each request, not {reprlib.repr(replies)}.")
    each = iter(replies)
    return [list(itertools.islice(each, len(unit))) for unit in units]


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
