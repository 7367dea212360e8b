"""Rendering an edit to MP4, one frame at a time."""

import contextlib
import itertools
from collections.abc import Generator, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import ColorPrimaries, ColorRange, Colorspace, ColorTrc, VideoReformatter
from numpy.typing import NDArray

from langview.config import Settings
from langview.errors import InputError, StorageError
from langview.media.frames import MissingFrame, read_frames
from langview.media.render_edit import Canvas, Edit
from langview.media.render_sound import SoundWriter
from langview.progress import progress
from langview.records import View


class NoPicture(InputError):
    """A frame that a shot needs could not be decoded."""

    def __init__(self, view: View, time: float, reason: str) -> None:
        super().__init__(f"view {view.name} has no picture at {time:.2f} s: {reason}")
        self.view = view


def render_mp4(edit: Edit, path: Path, settings: Settings) -> None:
    """Write H.264 and AAC from the original files."""
    try:
        with av.open(str(path), "w", format="mp4", options={"movflags": "+faststart"}) as container:
            _fill(container, edit, settings)
    except OSError as error:
        raise StorageError(f"{path.parent}: the cut could not be written: {error.strerror or error}.") from error


def _fill(container: OutputContainer, edit: Edit, settings: Settings) -> None:
    canvas = edit.canvas
    video = add_video(container, canvas, settings.cut.crf)
    sound = SoundWriter(container, edit) if edit.sounds else None
    _add_chapters(container, edit)
    cuts = {shot.first for shot in edit.shots}
    converter = VideoReformatter()  # a frame's own `reformat` would build its tables anew each time
    with (
        progress("Rendering", canvas.frames, "frames") as advance,
        contextlib.closing(_pictures(edit, settings.media.decoder)) as pictures,
    ):
        for index, picture in enumerate(pictures):
            frame = converter.reformat(
                av.VideoFrame.from_numpy_buffer(picture, "rgb24"),
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                threads=1,
            )
            frame.pts = index
            if index in cuts:
                frame.pict_type = av.video.frame.PictureType.I
            container.mux(video.encode(frame))
            if sound:
                sound.write_until(index + 1)
            advance(1)
    container.mux(video.encode(None))
    if sound:
        sound.finish()


def add_video(container: OutputContainer, canvas: Canvas, crf: int) -> av.VideoStream:
    video = container.add_stream("libx264", canvas.rate, options={"crf": str(crf), "preset": "veryfast"})
    video.width, video.height, video.pix_fmt = canvas.width, canvas.height, "yuv420p"
    codec = video.codec_context
    codec.thread_type = "AUTO"
    codec.colorspace, codec.color_range = Colorspace.ITU709, ColorRange.MPEG
    codec.color_primaries, codec.color_trc = ColorPrimaries.BT709, ColorTrc.BT709
    return video


def _add_chapters(container: OutputContainer, edit: Edit) -> None:
    marks = [(round(chapter.start * 1000), chapter.title) for chapter in edit.chapters]
    if not marks:
        return
    # An MP4 stores only where each chapter starts, and players move the first to 0.
    if marks[0][0] > 0:
        marks.insert(0, (0, "Start"))
    ends = [*(start for start, _ in marks[1:]), round(edit.canvas.seconds(edit.canvas.frames) * 1000)]
    container.set_chapters(
        [
            {"id": index, "start": start, "end": end, "time_base": Fraction(1, 1000), "metadata": {"title": title}}
            for index, ((start, title), end) in enumerate(zip(marks, ends, strict=True))
        ]
    )


def _pictures(edit: Edit, decoder: str) -> Generator[NDArray[np.uint8], None, None]:
    """Yield every frame of the video. Each view is read in one pass, for all its shots."""
    canvas = edit.canvas
    black = np.zeros((canvas.height, canvas.width, 3), np.uint8)
    readers: dict[str, Iterator[NDArray[np.uint8]]] = {}
    last_shots = {shot.view.name: shot for shot in edit.shots}
    done = 0
    for shot in edit.shots:
        name = shot.view.name
        if name not in readers:
            readers[name] = _view_pictures(edit, shot.view, decoder)
        yield from itertools.repeat(black, shot.first - done)
        yield from itertools.islice(readers[name], shot.stop - shot.first)
        done = shot.stop
        if shot is last_shots[name]:
            del readers[name]
    yield from itertools.repeat(black, canvas.frames - done)


def _view_pictures(edit: Edit, view: View, decoder: str) -> Iterator[NDArray[np.uint8]]:
    canvas = edit.canvas
    shots = [shot for shot in edit.shots if shot.view.name == view.name]
    times = np.concatenate([canvas.sampled_times(view, shot.first, shot.stop) for shot in shots]).tolist()
    scale = min(canvas.width / view.width, canvas.height / view.height)
    width, height = (max(2, 2 * round(side * scale / 2)) for side in (view.width, view.height))
    # Colour is stored per two pixels, so an odd edge would bleed into the bars.
    left, top = (canvas.width - width) // 4 * 2, (canvas.height - height) // 4 * 2
    boxed = np.zeros((canvas.height, canvas.width, 3), np.uint8)
    for time, picture in zip(times, read_frames(view, times, (width, height), decoder), strict=True):
        if isinstance(picture, MissingFrame):
            raise NoPicture(view, time, picture.reason)
        if picture.shape == boxed.shape:
            yield picture
        else:
            boxed[top : top + height, left : left + width] = picture
            yield boxed
