"""Time rendering a take, against FFmpeg's libraries transcoding its first view with the same encoder settings.

Run as `python -m benchmarks.render TAKE`. The shots go round the views, two seconds each.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np

from langview.config import load_settings
from langview.datasets import read_one_take
from langview.editing.edit import plan_edit
from langview.editing.scores import Scores
from langview.media.render import add_video, render_mp4
from langview.storage import Location

REPEATS = 3


def cpu_seconds(job: Callable[[], None]) -> float:
    began = time.process_time()
    job()
    return time.process_time() - began


def main(folder: str) -> None:
    settings = load_settings()
    take, _ = read_one_take(Location.of(folder), settings)
    spans = [(start, start + 2.0) for start in np.arange(0, take.duration, 2.0)]
    turns = np.eye(len(take.views))[np.arange(len(spans)) % len(take.views)]
    edit = plan_edit(take, Scores(spans, turns[:, None]), settings.cut, banned={})

    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out.mp4"

        def transcode() -> None:
            with av.open(take.views[0].uri) as source, av.open(str(out), "w") as sink:
                video = add_video(sink, edit.canvas, settings.cut.crf)
                for frame in source.decode(video=0):
                    frame.pict_type = av.video.frame.PictureType.NONE
                    sink.mux(video.encode(frame))
                sink.mux(video.encode(None))

        pairs = [(cpu_seconds(lambda: render_mp4(edit, out, settings)), cpu_seconds(transcode)) for _ in range(REPEATS)]
    ours, theirs = np.median(pairs, axis=0)
    print(f"{edit.canvas.frames:,} frames of {edit.canvas.width}x{edit.canvas.height} in {len(edit.shots)} shots")
    print(f"cut {ours:.2f} CPU-seconds, transcoding {theirs:.2f}: {ours / theirs:.2f} times")


if __name__ == "__main__":
    main(sys.argv[1])
