"""The frames of the finished video, from the original files. They stay in YUV, which loses least and costs least."""

import itertools
from collections.abc import Generator, Iterator

import av
import numpy as np
from numpy.typing import NDArray

from langview.errors import InputError
from langview.media.container import Unreadable, open_media
from langview.media.decoder import MissingFrame
from langview.media.frame_folders import decode_folder
from langview.media.pictures import Painter, is_hdr
from langview.media.playhead import SLACK_SECONDS, Playhead
from langview.media.render_edit import Canvas, Edit, fitted, in_files
from langview.media.render_fit import Fitter
from langview.records import View
from langview.storage import Location


class NoPicture(InputError):
    """A frame that a shot needs could not be decoded."""

    def __init__(self, view: View, time: float, reason: str) -> None:
        super().__init__(f"view {view.name} has no picture at {time:.2f} s: {reason}")
        self.view = view


def cut_frames(edit: Edit) -> Generator[av.VideoFrame, None, None]:
    """Yield every frame of the video. Each view is read in one pass, for all its shots."""
    canvas = edit.canvas
    black = Fitter(canvas).fit_rgb(np.zeros((canvas.height, canvas.width, 3), np.uint8))
    readers: dict[str, Iterator[av.VideoFrame]] = {}
    last_shots = {shot.view.name: shot for shot in edit.shots}
    done = 0
    for shot in edit.shots:
        name = shot.view.name
        if name not in readers:
            readers[name] = _view_frames(edit, shot.view)
        yield from itertools.repeat(black, shot.first - done)
        yield from itertools.islice(readers[name], shot.stop - shot.first)
        done = shot.stop
        if shot is last_shots[name]:
            del readers[name]
    yield from itertools.repeat(black, canvas.frames - done)


def _view_frames(edit: Edit, view: View) -> Iterator[av.VideoFrame]:
    canvas = edit.canvas
    shots = [shot for shot in edit.shots if shot.view.name == view.name]
    times = np.concatenate([canvas.sampled_times(view, shot.first, shot.stop) for shot in shots])
    files, seconds = in_files(view, times)
    box = fitted(view, canvas.width, canvas.height)
    for index, file in enumerate(view.files):
        if not (inside := files == index).any():
            continue
        within = np.minimum(seconds[inside], max(0.0, file.duration - 2 * SLACK_SECONDS))
        location = Location.of(file.uri)
        if file.frame_names:
            fitter = Fitter(canvas, box)
            pictures = decode_folder(location, file.frame_names, view.fps, within.tolist(), box[2:])
            frames = (item if isinstance(item, MissingFrame) else fitter.fit_rgb(item) for item in pictures)
        else:
            frames = _file_frames(location, within, canvas, box)
        for time, frame in zip(times[inside], frames, strict=False):
            if isinstance(frame, MissingFrame):
                raise NoPicture(view, time, frame.reason)
            yield frame


def _file_frames(
    location: Location, seconds: NDArray[np.float64], canvas: Canvas, box: tuple[int, int, int, int]
) -> Generator[av.VideoFrame | MissingFrame, None, None]:
    try:
        with open_media(location) as media:
            playhead = Playhead(media)
            painter = Painter(box[2:], playhead.turns) if is_hdr(playhead.first_frame) else None
            fitter = Fitter(canvas, box, () if painter else playhead.turns)
            shown = None
            for time in seconds:
                frame = playhead.frame_at(float(time))
                if isinstance(frame, str):
                    raise Unreadable(frame)
                if frame is not shown:
                    shown, ready = frame, fitter.fit_rgb(painter.paint(frame)) if painter else fitter.fit(frame)
                yield ready
    except (Unreadable, av.FFmpegError) as error:
        yield MissingFrame(f"{location.name}: {error}.")
