"""Rendering an edit to MP4, one frame at a time."""

import contextlib
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
from av.container import OutputContainer
from av.video.frame import PictureType
from av.video.reformatter import ColorPrimaries, ColorRange, ColorTrc

from langview.config import Settings
from langview.config.outputs import CutSettings
from langview.errors import StorageError
from langview.runtime.progress import progress
from langview.video.render.edit import Canvas, Edit, from_the_start
from langview.video.render.picture import cut_frames, matrix_for, review_frames
from langview.video.render.sound import SoundWriter

PRESET = "veryfast"
_MOST_FRAMES_AHEAD, _MOST_PIXELS_AHEAD = 48, 64_000_000


def render_mp4(edit: Edit, path: Path, settings: Settings) -> None:
    """Write H.264 and AAC from the original files."""
    try:
        with (
            progress("Rendering", edit.canvas.frames, "frames") as advance,
            av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container,
        ):
            _fill(container, edit, settings.cut, advance)
    except OSError as error:
        raise StorageError(f"{path}: the cut could not be written: {error.strerror or error}.") from error


def _fill(container: OutputContainer, edit: Edit, settings: CutSettings, advance: Callable[[int], None]) -> None:
    canvas = replace(edit.canvas, matrix=matrix_for(edit))
    edit = replace(edit, canvas=canvas)
    video = _add_video(container, canvas, settings.crf)
    sound = SoundWriter(container, edit) if edit.sounds else None
    _add_chapters(container, edit)
    cuts = {shot.first for shot in edit.shots}
    tick = 1 / canvas.rate
    with _ahead(review_frames(edit) if settings.review else cut_frames(edit), canvas) as frames:
        for index, frame in enumerate(frames):
            frame.pts, frame.duration, frame.time_base = index, 1, tick
            frame.pict_type = PictureType.I if index in cuts else PictureType.NONE
            container.mux(video.encode(frame))
            if sound:
                sound.write_until(index + 1)
            advance(1)
    container.mux(video.encode(None))
    if sound:
        sound.finish()


@contextlib.contextmanager
def _ahead(frames: Generator[av.VideoFrame, None, None], canvas: Canvas) -> Iterator[Iterator[av.VideoFrame]]:
    """Decode in a thread, so that the encoder has work while the next shot's view catches up from its key frame."""
    count = max(2, min(_MOST_FRAMES_AHEAD, _MOST_PIXELS_AHEAD // (canvas.width * canvas.height)))
    pool = ThreadPoolExecutor(1)

    def in_order() -> Iterator[av.VideoFrame]:
        coming = deque(pool.submit(lambda: next(frames, None)) for _ in range(count))
        while (frame := coming.popleft().result()) is not None:
            coming.append(pool.submit(lambda: next(frames, None)))
            yield frame

    try:
        yield in_order()
    finally:
        pool.shutdown(cancel_futures=True)
        frames.close()


def _add_video(container: OutputContainer, canvas: Canvas, crf: int) -> av.VideoStream:
    video = container.add_stream("libx264", canvas.rate, options={"crf": str(crf), "preset": PRESET})
    video.width, video.height, video.pix_fmt = canvas.width, canvas.height, "yuv420p"
    codec = video.codec_context
    codec.thread_type = "AUTO"
    # Left alone, each of many renders on one node would start threads for all its CPUs.
    reserved = os.environ.get("OMP_NUM_THREADS", "")
    codec.thread_count = int(reserved) * 3 // 2 if reserved.isdecimal() else 0
    codec.colorspace, codec.color_range = canvas.matrix, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return video


def _add_chapters(container: OutputContainer, edit: Edit) -> None:
    if edit.chapters:
        container.set_chapters(
            [
                {
                    "id": index,
                    "start": round(chapter.start * 1000),
                    "end": round(chapter.end * 1000),
                    "time_base": Fraction(1, 1000),
                    "metadata": {"title": chapter.title},
                }
                for index, chapter in enumerate(from_the_start(edit.chapters, edit.canvas.seconds(edit.canvas.frames)))
            ]
        )
