"""Time to import many takes, first and again, against decoding the first frame of each video with PyAV.

The takes are links to one short synthetic video, so this measures LangView's own work and not a disk's.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import av

import langview
from tests.support.videos import write_take


def seconds(action):
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def first_frame(path):
    with av.open(path) as container:
        next(container.decode(video=0))


def main(count):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = write_take(folder / "model", views="abcde", clips=80, size=(320, 240))
        for index in range(count):
            (take := folder / f"footage/take{index:05}").mkdir(parents=True)
            for file in model.iterdir():
                os.link(file, take / file.name)
        videos = list(folder.glob("footage/*/*.mp4"))
        reading = seconds(lambda: [first_frame(video) for video in videos])
        print(f"{count:,} takes, {len(videos):,} videos, {80 * count:,} clips. First frames alone: {reading:.1f} s")
        for title in ("first import", "import again"):
            took = seconds(lambda: langview.import_(folder / "footage", folder / "work"))
            print(f"{title}: {took:.1f} s, {took / reading:.1f} times that")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 1000)
