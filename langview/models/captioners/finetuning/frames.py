"""The frames of each training step, decoded in the worker's stream."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from langview.inference.decode import clip_frames
from langview.models.captioners.finetuning.examples import Example, Examples
from langview.sampling import FrameSpec
from langview.training.plan import PADDING
from langview.training.worker import Columns, Stream
from langview.video.frames import MissingFrame

Seen = list[tuple[Example, NDArray[np.uint8] | MissingFrame]]


def step_frames(
    examples: Examples, lanes: NDArray[np.int64], spec: FrameSpec, decoder: str, stream: Stream
) -> Iterator[Seen]:
    """Give each row of `lanes` as its examples with their frames. A row of padding gives none."""
    busy = lanes[(lanes != PADDING).any(axis=1)]
    pieces = stream(functools.partial(_decode, examples, busy, spec, decoder), len(busy))
    rows = (row for piece in pieces for row in zip(piece["frames"], piece["shape"], piece["reason"], strict=True))
    for numbers in lanes:
        seen: Seen = []
        for example in _named(examples, numbers):
            square, (height, width), reason = next(rows)
            seen.append((example, MissingFrame(str(reason)) if reason else square[:, :height, :width]))
        yield seen
    next(rows, None)  # lets the stream end by itself


def _decode(examples: Examples, lanes: NDArray[np.int64], spec: FrameSpec, decoder: str, step: int) -> Columns:
    """Views may differ in shape and a column may not, so each lies in the corner of a square."""
    batch = _named(examples, lanes[step])
    squares = np.zeros((len(batch), spec.count, spec.size + 1, spec.size + 1, 3), np.uint8)  # sides round up to even
    shapes, reasons = np.zeros((len(batch), 2), np.int64), np.full(len(batch), "", object)
    for row, example in enumerate(batch):
        [[frames]] = clip_frames(example.view, [example.span], [spec], decoder)
        if isinstance(frames, MissingFrame):
            reasons[row] = frames.reason
        else:
            shapes[row] = height, width = frames.shape[1:3]
            squares[row, :, :height, :width] = frames
    return {"frames": squares, "shape": shapes, "reason": reasons}


def _named(examples: Examples, numbers: NDArray[np.int64]) -> list[Example]:
    return [examples[number] for number in numbers.tolist() if number != PADDING]
