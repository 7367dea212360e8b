"""The pictures of a view, by the take's time."""

import bisect
import contextlib
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from langview.io import Location
from langview.records import Footage, View
from langview.video.decoder import (
    ContinuingDecoder,
    Decoder,
    MissingFrame,
    Picture,
    Request,
    decode_folder,
    decode_with_pyav,
)
from langview.video.decord_decoder import decode_with_decord
from langview.video.footage import Replaced, check_footage
from langview.video.picture_column import decode_column
from langview.video.reader import SLACK_SECONDS

# PyAV is the faster of the two on every file measured (benchmarks/decoders.py), and reads them all rightly.
DECODERS: dict[str, Decoder] = {"auto": decode_with_pyav, "pyav": decode_with_pyav, "decord": decode_with_decord}


@contextlib.contextmanager
def continuing(decoder: str) -> Iterator[Decoder]:
    """Give a decoder for one request after another, such as the episodes of a packed video."""
    with contextlib.closing(ContinuingDecoder()) as pyav:
        yield pyav if DECODERS[decoder] is decode_with_pyav else DECODERS[decoder]


def read_frames(
    view: View, times: Sequence[float], shape: tuple[int, int], decoder: str | Decoder = "auto"
) -> Iterator[Picture]:
    """Yield what a player would show at each ascending time of the take: upright RGB, at a width and height.

    The view's first file fills that shape. A file of other proportions gets bars, and is squashed no more than that.
    Times that fall on one frame may share one array. A file that was replaced since its import has no frames.
    A fault of the store raises StorageError.
    """
    if any(later < earlier for earlier, later in itertools.pairwise(times)):
        raise ValueError("the times must not go back")
    decode = DECODERS[decoder] if isinstance(decoder, str) else decoder
    starts, size = view.starts, (view.width, view.height)

    def file_index(seconds: float) -> int | str:
        """Give the file that holds a time of the view's clock, or why none does."""
        index = bisect.bisect_right(starts, seconds + SLACK_SECONDS) - 1
        if not view.placed:
            return "the camera could not be placed in time."
        if index < 0:
            return f"the camera starts at {view.span[0]:.2f} s."
        if seconds <= (end := starts[index] + view.files[index].duration) + SLACK_SECONDS:
            return index
        again = f", and starts again at {view.take_time(starts[index + 1]):.2f} s" if starts[index + 1 :] else ""
        return f"the camera stops at {view.take_time(end):.2f} s{again}."

    for index, group in itertools.groupby(map(view.file_time, times), file_index):
        if isinstance(index, str):
            yield from (MissingFrame(index) for _ in group)
            continue
        file = view.files[index]
        within = np.array(list(group)) - starts[index]
        try:
            check_footage(file)
        except Replaced as error:
            yield from [MissingFrame(str(error))] * len(within)
            continue
        location = Location.of(file.uri)
        for part, seconds in in_stretches(file, within):
            if file.is_stills:
                yield from decode_stills(file, view.fps, seconds, shape)
            else:
                yield from decode(Request(location, seconds, shape, size, part))


def decode_stills(file: Footage, fps: float, seconds: Sequence[float], shape: tuple[int, int]) -> Iterator[Picture]:
    """Yield the pictures of a folder of frames or of a Parquet column, at ascending seconds of the whole of it."""
    if file.column:
        return decode_column(Location.of(file.uri), file.column, fps, seconds, shape)
    return decode_folder(file, fps, seconds, shape)


def in_stretches(file: Footage, seconds: NDArray[np.float64]) -> Iterator[tuple[range | None, list[float]]]:
    """Divide ascending seconds of footage among its file's stretches with a clock of their own, and count in each."""
    if file.excerpt:  # the frames on either side are another take's
        seconds = file.file_start + np.clip(seconds, 0, max(0.0, file.duration - 2 * SLACK_SECONDS))
    stretches = file.stretches
    bounds = np.searchsorted(seconds + SLACK_SECONDS, [start for start, _, _ in stretches[1:]])
    for (start, duration, part), within in zip(stretches, np.split(seconds, bounds), strict=True):
        if len(within):
            yield part, np.clip(within - start, 0, max(0.0, duration - 2 * SLACK_SECONDS)).tolist()
