"""CPU time to read the frames of a view's clips: LangView's two decoders, and decord used directly.

With no arguments the videos are synthetic. Give paths to measure your own.
"""

import os
import resource
import sys
import tempfile
from pathlib import Path

import av
import numpy as np
from scipy import ndimage

from langview.video.frames import read_frames
from langview.video.sampling import FrameSpec
from tests.support.videos import view_of

SHAPE = (224, 224)


def write_pan(path, width, height, gop):
    """Pan over a random texture for 20 s."""
    texture = ndimage.zoom(np.random.default_rng(0).integers(0, 256, (60, 120, 3), np.uint8), (24, 24, 1), order=1)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, {"preset": "superfast", "g": str(gop)})
        stream.width, stream.height = width, height
        for step in range(600):
            picture = np.ascontiguousarray(texture[step // 2 :][:height, step:][:, :width])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))
    return path


def with_decord_itself(view, times):
    import decord

    reader = decord.VideoReader(view.uri, width=SHAPE[0], height=SHAPE[1], num_threads=1)
    return reader.get_batch([int(time * view.fps) for time in times]).asnumpy()


WAYS = {
    "pyav": lambda view, times: list(read_frames(view, times, SHAPE, "pyav")),
    "decord": lambda view, times: list(read_frames(view, times, SHAPE, "decord")),
    "decord itself": with_decord_itself,
}


def cpu_seconds(way, view, times):
    def used():
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    before = used()
    way(view, times)
    return used() - before


def main(paths):
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as folder:
        paths = paths or [
            write_pan(Path(folder) / "pan_448p.mp4", 796, 448, 250),
            write_pan(Path(folder) / "pan_1080p.mp4", 1920, 1080, 30),
        ]
        views = [view_of(path) for path in paths]
        with_decord_itself(views[0], [0])  # its import is not counted
        print(f"{'video':20} frames " + " ".join(f"{name:>13}" for name in WAYS) + "  decord itself / pyav")
        for view in views:
            for frames in (1, 8):
                spans = [(start, start + 0.5) for start in np.arange(0, view.duration - 0.5, 1.2)]
                times = [time for span in spans for time in FrameSpec(frames, 0).times(span)]
                seconds = [min(cpu_seconds(way, view, times) for _ in range(2)) for way in WAYS.values()]
                cells = " ".join(f"{value:13.2f}" for value in seconds)
                print(f"{view.name:20} {frames:6} {cells}  {seconds[2] / seconds[0]:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
