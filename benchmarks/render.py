"""Time `cut` against the `ffmpeg` program transcoding one view of the take with the same encoder settings.

Run as `python -m benchmarks.render TAKE [SHOT_SECONDS]`. The shots go round all the views, and last two seconds
unless told otherwise. The time of `cut` includes probing and planning, but not starting Python.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from langview.api.cut import CutResult, cut
from langview.config import load_settings
from langview.datasets.building import read_one_take
from langview.editing.plan import canvas_for
from langview.io import Location
from langview.video.render import PRESET

REPEATS = 3


def timed(job: Callable[[], object]) -> tuple[float, float]:
    """Give the seconds on the clock, and those of CPU."""
    began, used = time.monotonic(), sum(os.times()[:4])
    job()
    return time.monotonic() - began, sum(os.times()[:4]) - used


def main(folder: str, shot_seconds: float) -> None:
    settings = load_settings()
    take, _ = read_one_take(Location.of(folder), settings)
    canvas = canvas_for(take, settings.cut)
    view = min(take.views, key=lambda view: abs(view.width - canvas.width) + abs(view.height - canvas.height))
    with tempfile.TemporaryDirectory() as scratch:
        out, scores = Path(scratch) / "out.mp4", Path(scratch) / "scores.csv"
        rows = [
            f"{start},{start + shot_seconds},{take.views[index % len(take.views)].name},1\n"
            for index, start in enumerate(np.arange(0, take.duration, shot_seconds))
        ]
        scores.write_text("start,end,view,score\n" + "".join(rows), encoding="utf-8")
        command = ["ffmpeg", "-v", "error", "-nostdin", "-y", "-i", view.uri, "-r", str(canvas.rate)]
        command += ["-c:v", "libx264", "-preset", PRESET, "-crf", str(settings.cut.crf), "-pix_fmt", "yuv420p"]
        command += ["-c:a", "aac", "-b:a", "192k", "-ar", "48000", "-ac", "2", "-movflags", "+faststart", str(out)]
        results: list[CutResult] = []
        pairs = [
            (
                timed(lambda: results.append(cut(folder, out, scores=scores))),
                timed(lambda: subprocess.run(command, check=True)),
            )
            for _ in range(REPEATS)
        ]
    ours, theirs = np.median(pairs, axis=0)
    shots = results[0].shots
    print(f"{canvas.frames:,} frames of {canvas.width}x{canvas.height}")
    print(f"{len(shots)} shots of {len({shot.view for shot in shots})} views, against the view {view.name}")
    for index, clock in enumerate(("clock", "CPU")):
        print(
            f"{clock}: cut {ours[index]:.2f} s, ffmpeg {theirs[index]:.2f} s: {ours[index] / theirs[index]:.2f} times"
        )


if __name__ == "__main__":
    main(sys.argv[1], float(sys.argv[2]) if len(sys.argv) > 2 else 2.0)
