"""A camera that is stored as a column of a Parquet file, one encoded picture to a row, and read in place."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from langview.io import Location
from langview.video.decoder import MissingFrame, Picture, decode_picture
from langview.video.footage import Unreadable, as_unreadable
from langview.video.probe import MediaInfo
from langview.video.reader import SLACK_SECONDS

_ROWS_AT_ONCE = 16
_BUFFER_BYTES = 1 << 20


@contextlib.contextmanager
def open_parquet(location: Location) -> Iterator[pq.ParquetFile]:
    """Open somebody else's table, which is read as it is needed. Raises Unreadable, also while it is being read."""
    with as_unreadable(location):
        if not location.size():  # also a named pipe, which would never open
            raise Unreadable("the file is empty")
        file = location.open()
    try:
        with file:
            yield pq.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
    except (pa.ArrowException, OSError) as error:
        raise Unreadable("the file is damaged, or is no Parquet file") from error


def probe_column(location: Location, column: str, fps: float) -> MediaInfo:
    """Measure a column as if it were a video. Raises Unreadable."""
    with open_parquet(location) as table:
        rows = table.metadata.num_rows
        for data in _cells(table, column, sorted({0, rows // 2, rows - 1}) if rows else []):
            with contextlib.suppress(Unreadable):
                width, height = decode_picture(data).size
                return MediaInfo(duration=round(rows / fps, 6), width=width, height=height, fps=fps)
    raise Unreadable(f"the column {column} holds no picture that can be read")


def decode_column(
    location: Location, column: str, fps: float, times: Sequence[float], shape: tuple[int, int]
) -> Iterator[Picture]:
    """Yield the picture at each ascending time, counted from the file's first row."""
    rows = [math.floor((time + SLACK_SECONDS) * fps) for time in times]
    done, cause = 0, "the file has too few rows"
    try:
        with open_parquet(location) as table:
            for row, data in zip(rows, _cells(table, column, rows), strict=False):
                try:
                    picture: Picture = np.array(decode_picture(data, shape))
                except Unreadable as error:
                    picture = MissingFrame(f"{location.name}, row {row}: {error}.")
                yield picture
                done += 1
    except Unreadable as error:
        cause = str(error)
    yield from [MissingFrame(f"{location.name}: {cause}.")] * (len(rows) - done)


def _cells(table: pq.ParquetFile, column: str, rows: Sequence[int]) -> Iterator[bytes]:
    """Yield the bytes of ascending rows. A cell's `path` is never followed: it could name any file."""
    schema = table.schema_arrow
    kind = schema.field(column).type if column in schema.names else None
    if kind is None or not pa.types.is_struct(kind) or kind.get_field_index("bytes") < 0:
        raise Unreadable(f"the file has no column of pictures named {column}")
    sizes = [table.metadata.row_group(group).num_rows for group in range(table.num_row_groups)]
    edges = [0, *itertools.accumulate(sizes)]
    for group, wanted in itertools.groupby(rows, lambda row: int(np.searchsorted(edges, row, side="right")) - 1):
        if group == len(sizes):
            return
        batches = table.iter_batches(_ROWS_AT_ONCE, [group], [column], use_threads=False)
        first, cells = edges[group], pa.array([])
        for row in wanted:
            while row >= first + len(cells):
                if (batch := next(batches, None)) is None:
                    return
                first, cells = first + len(cells), batch.column(0)
            data = (cells[row - first].as_py() or {}).get("bytes")
            yield data if isinstance(data, bytes) else b""
