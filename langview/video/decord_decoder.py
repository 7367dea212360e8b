"""Decoding with decord, for the files that it reads rightly. PyAV takes over for all the others.

decord can hang, abort, deadlock across a fork and silently repeat frames, so it gets only files that
are plain in every way, and it runs in a process of its own that is ended at its first complaint.
"""

import contextlib
import importlib.util
import json
import os
import select
import subprocess
import sys
from collections.abc import Generator, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from langview.errors import InputError
from langview.io import Location
from langview.records import is_same_shape
from langview.runtime.progress import log
from langview.video.colours import is_plainly_tagged
from langview.video.container import open_media, tick
from langview.video.decoder import Picture, Request, decode_with_pyav
from langview.video.footage import Unreadable
from langview.video.geometry import Size
from langview.video.reader import SLACK_SECONDS, VideoReader

_CODECS = ("h264", "hevc", "mpeg4")
_MOST_PIXELS = 2560 * 1440  # decord's memory grows without bound on larger pictures
_PATIENCE_SECONDS = 30.0
_PROGRAM = Path(__file__).with_name("decord_program.py")


def decode_with_decord(request: Request) -> Iterator[Picture]:
    if importlib.util.find_spec("decord") is None:
        raise InputError("`media.decoder` is decord, which is not installed. It exists only for Linux on x86-64.")
    done, location, times, shape = 0, request.location, request.times, request.shape
    # At widths such as 24, 48 and 72, decord takes the padding after each row for pixels.
    is_padded = shape[0] < 96 and shape[0] % 32
    # Of recordings that were joined byte by byte, it sees only the first.
    is_later_part = request.part and request.part.start
    edges = None if is_padded or is_later_part else _frame_edges(location, request.view)
    if edges is not None:
        numbers = np.searchsorted(edges, np.add(times, SLACK_SECONDS), side="right") - 1
        with contextlib.closing(_run_decord(location, numbers[numbers < len(edges) - 1].tolist(), shape)) as pictures:
            for picture in pictures:
                yield picture
                done += 1
    if done < len(times):
        log.debug("%s: decord is not right for this file, so PyAV reads it.", location)
        yield from decode_with_pyav(replace(request, times=times[done:]))


def _frame_edges(location: Location, view: Size) -> NDArray[np.float64] | None:
    """Give the time of each frame and the end of the last, or None unless the file is plain enough for decord."""
    if not location.is_local or location.archive:  # decord needs a path, or all the bytes at once
        return None
    try:
        with open_media(location) as media:
            reader = VideoReader(media, threads=1)
            stream, frame, geometry = reader.stream, reader.first_frame, reader.geometry
            is_plain = (
                media.is_quicktime
                and len(media.container.streams.video) == 1
                and stream.codec_context.name in _CODECS
                and frame.width * frame.height <= _MOST_PIXELS
                and is_plainly_tagged(frame)
                and is_same_shape(geometry.shown, view)
                and not (geometry.turns or any(geometry.crop) or reader.is_interlaced or reader.origin)
            )
            if not is_plain or not media.seek(stream, -1.0):
                return None
            packets = [(p.pts, p.is_keyframe) for p in media.packets(stream) if not (p.is_corrupt or p.is_discard)]
            stamps = [stamp for stamp, _ in packets if stamp is not None]
            if len(stamps) != stream.frames or len(stamps) < 2:
                return None
            # Where frames lean on a later key frame (an open GOP), decord seeks to the wrong one.
            if any(
                is_key and later < stamp for (_, is_key), stamp, later in zip(packets, stamps, stamps[1:], strict=False)
            ):
                return None
            starts = np.sort(stamps) * tick(stream)
    except Unreadable:
        return None
    gaps = np.diff(starts)
    return np.append(starts, starts[-1] + gaps[-1]) if np.ptp(gaps) < 0.1 * gaps.min() else None


def _run_decord(
    location: Location, numbers: list[int], shape: tuple[int, int]
) -> Generator[NDArray[np.uint8], None, None]:
    """Yield the numbered frames, and stop early if decord says anything, dies or stalls."""
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-P", _PROGRAM], stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0) as process:
        assert process.stdin and process.stdout and process.stderr
        try:
            with contextlib.suppress(BrokenPipeError), open(process.stdin.fileno(), "w", closefd=False) as request:
                json.dump({"path": location.uri, "numbers": numbers, "shape": shape}, request)
            process.stdin.close()
            for _ in numbers:
                picture = np.empty((shape[1], shape[0], 3), np.uint8)
                unfilled = picture.data.cast("B")
                while unfilled:
                    ready = select.select([process.stdout, process.stderr], [], [], _PATIENCE_SECONDS)[0]
                    count = os.readv(process.stdout.fileno(), [unfilled]) if ready == [process.stdout] else 0
                    if not count:
                        return
                    unfilled = unfilled[count:]
                yield picture
        finally:
            process.kill()
