"""The first half of a unit's work: from the backlog to decoded frames. Both executors run this code."""

import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from langview.errors import LangViewError
from langview.inference.blocks import Item, UnitReport, to_block
from langview.inference.stage import Stage
from langview.inference.units import Asked, Backlog, PendingQueries, problems_by_reason
from langview.inference.workers import StageWorker
from langview.io import Location
from langview.records import Span, Take, View
from langview.video.decoder import Decoder, MissingFrame
from langview.video.frames import continuing
from langview.video.sampling import clip_frames
from langview.workspace import Picked
from langview.workspace.packs import may_be_packed, place_of

_MAX_UNITS_PER_PIECE = 16
_BLOCKS_PER_DECODER = 64
_BLOCKS_OF_PACKS_PER_DECODER = 16
_PIECES = pa.schema(
    {"take": pa.string(), "view": pa.string(), "limit": pa.int64(), "units": pa.list_(pa.int64()), "pack": pa.int64()}
)
_Decoded = tuple[UnitReport, list[NDArray[np.uint8]]]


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
