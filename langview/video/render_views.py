"""The frames of the finished video, from the original files. They stay in YUV, which loses least and costs least."""

import itertools
from collections.abc import Callable, Generator, Iterator

import av
import numpy as np

from langview.errors import InputError
from langview.io import Location
from langview.records import Footage, View
from langview.video.colours import is_hdr
from langview.video.container import Unreadable, open_media
from langview.video.decoder import MissingFrame
from langview.video.frame_folders import decode_folder
from langview.video.frames import in_stretches
from langview.video.geometry import Geometry, fitted
from langview.video.pictures import Painter
from langview.video.playhead import Playhead
from langview.video.render_edit import Canvas, Edit, in_files
from langview.video.render_fit import Fitter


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
    for index, file in enumerate(view.files):
        if not (inside := files == index).any():
            continue
        frames = itertools.chain.from_iterable(
            _folder_frames(view, file, within, canvas)
            if file.frame_names
            else _file_frames(Location.of(file.uri), part, within, canvas)
            for part, within in in_stretches(file, seconds[inside])
        )
        for time, frame in zip(times[inside], frames, strict=False):
            if isinstance(frame, MissingFrame):
                raise NoPicture(view, time, frame.reason)
            yield frame


def _folder_frames(
    view: View, folder: Footage, seconds: list[float], canvas: Canvas
) -> Iterator[av.VideoFrame | MissingFrame]:
    assert folder.frame_names
    box = fitted((view.width, view.height), canvas.width, canvas.height)
    fitter = Fitter(canvas, box)
    for picture in decode_folder(Location.of(folder.uri), folder.frame_names, view.fps, seconds, box[2:]):
        yield picture if isinstance(picture, MissingFrame) else fitter.fit_rgb(picture)


def _file_frames(
    location: Location, part: range | None, seconds: list[float], canvas: Canvas
) -> Iterator[av.VideoFrame | MissingFrame]:
    try:
        with open_media(location, part) as media:
            playhead = Playhead(media)
            fit, geometry = _fitting(playhead.geometry, canvas), playhead.geometry
            shown = None
            for time in seconds:
                frame = playhead.frame_at(time)
                if isinstance(frame, str):
                    raise Unreadable(frame)
                if playhead.geometry is not geometry:
                    fit, geometry = _fitting(playhead.geometry, canvas), playhead.geometry
                if frame is not shown:
                    shown, ready = frame, fit(frame)
                yield ready
    except (Unreadable, av.FFmpegError) as error:
        yield MissingFrame(f"{location.name}: {error}.")


def _fitting(geometry: Geometry, canvas: Canvas) -> Callable[[av.VideoFrame], av.VideoFrame]:
    box = fitted(geometry.shown, canvas.width, canvas.height)
    stored, painter, painted = (
        Fitter(canvas, box, geometry.turns),
        Painter(box[2:], geometry.turns),
        Fitter(canvas, box),
    )
    return lambda frame: painted.fit_rgb(painter.paint(frame)) if is_hdr(frame) else stored.fit(frame)
