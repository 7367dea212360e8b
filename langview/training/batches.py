"""Which examples each update sees, and their frames.

A plan follows from the seed alone, whatever the number of workers.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from langview.records import Span, View
from langview.training.worker import Columns, Stream
from langview.video.decoder import MissingFrame
from langview.video.sampling import FrameSpec, clip_frames

ClipViews: TypeAlias = Sequence[tuple[View, Span]]

PADDING = -1
# Each of Ray Data's tasks gets the whole list of its stream's clips, so a long epoch is several streams.
_STEPS_PER_STREAM = 256


def steps_per_epoch(examples: int, batch_size: int, min_steps: int = 1) -> int:
    """Count the steps of as many whole passes over the examples as reach `min_steps`."""
    one_pass = math.ceil(examples / batch_size)
    return one_pass * math.ceil(min_steps / one_pass)


def epoch_plan(
    group_sizes: Sequence[int], batch_size: int, random: np.random.Generator | None, min_steps: int = 1
) -> NDArray[np.int64]:
    """Give steps x lanes of example numbers, each example once per pass. With no `random`, nothing is shuffled.

    Examples are numbered group after group, and a group is what is read from storage in one piece. The
    shuffled groups are laid end to end and cut into lanes, and a batch takes the next example of each
    lane. So a batch mixes as many groups as it can, while a lane needs only one group in memory and a
    worker reads only the groups of its own lanes.
    """
    groups = np.split(np.arange(sum(group_sizes)), np.cumsum(group_sizes)[:-1])
    steps = steps_per_epoch(sum(group_sizes), batch_size)
    passes = []
    for _ in range(math.ceil(min_steps / steps)):
        order = np.concatenate(
            groups if random is None else [random.permutation(groups[at]) for at in random.permutation(len(groups))]
        )
        passes.append(np.pad(order, (0, -len(order) % steps), constant_values=PADDING).reshape(-1, steps).T)
    return np.concatenate(passes)


def share(plan: NDArray[np.int64], rank: int, workers: int) -> NDArray[np.int64]:
    """Give one worker's lanes. All get the same number of steps and of lanes, or DDP would wait for ever."""
    padded = np.pad(plan, ((0, 0), (0, -plan.shape[1] % workers)), constant_values=PADDING)
    return np.split(padded, workers, axis=1)[rank]


def local_batches(plan: NDArray[np.int64], rank: int, workers: int) -> list[list[int]]:
    """Give one worker's examples in each step, without the padding. A step may have none."""
    return [[number for number in step if number != PADDING] for step in share(plan, rank, workers).tolist()]


def step_frames(
    steps: Iterable[ClipViews], spec: FrameSpec, decoder: str, stream: Stream
) -> Iterator[list[NDArray[np.uint8] | MissingFrame]]:
    """Decode each step's clip-views in the worker's stream, which under Ray is a pool of Ray Data tasks."""
    left = iter(steps)
    while some := list(itertools.islice(left, _STEPS_PER_STREAM)):
        busy = [step for step in some if step]
        pieces = stream(functools.partial(_decode, busy, spec, decoder), len(busy))
        rows = (row for piece in pieces for row in zip(piece["frames"], piece["shape"], piece["reason"], strict=True))
        for step in some:
            yield [
                MissingFrame(str(reason)) if reason else square[:, :height, :width]
                for square, (height, width), reason in itertools.islice(rows, len(step))
            ]
        next(rows, None)  # lets the stream end by itself


def _decode(steps: Sequence[ClipViews], spec: FrameSpec, decoder: str, step: int) -> Columns:
    """Views may differ in shape and a column may not, so each lies in the corner of a square."""
    count, side = len(steps[step]), spec.size + spec.size % 2  # sides round up to even
    squares = np.zeros((count, spec.count, side, side, 3), np.uint8)
    shapes, reasons = np.zeros((count, 2), np.int64), np.full(count, "", object)
    for row, (view, span) in enumerate(steps[step]):
        [[frames]] = clip_frames(view, [span], [spec], decoder)
        if isinstance(frames, MissingFrame):
            reasons[row] = frames.reason
        else:
            shapes[row] = height, width = frames.shape[1:3]
            squares[row, :, :height, :width] = frames
    return {"frames": squares, "shape": shapes, "reason": reasons}
