"""Time and memory to import many short LeRobot episodes, and how often each packed video is opened.

The dataset is synthetic: episodes of 1 s from two cameras, 1,000 to a file. Each size runs in a process of its own.
The peer writes a small file for each episode, as durably as a workspace writes its own.
"""

import collections
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av

import langview
from langview.io import Location
from tests.support.lerobot import CAMERAS, FPS, PATHS, write_info, write_table
from tests.support.videos import write_video

PER_FILE = 1000
PEER_FILES = 2000


def write_dataset(root, episodes, video):
    write_info(root, "v3.0", {key: {"dtype": "video"} for key in CAMERAS})
    for file, first in enumerate(range(0, episodes, PER_FILE)):
        rows = []
        for start, number in enumerate(range(first, min(first + PER_FILE, episodes))):
            place = {"chunk_index": 0, "file_index": file, "from_timestamp": float(start), "to_timestamp": start + 1.0}
            cameras = {f"videos/{key}/{name}": value for key in CAMERAS for name, value in place.items()}
            rows.append({"episode_index": number, "tasks": [f"Do task {number % 500}."], "length": FPS} | cameras)
        write_table(root / f"meta/episodes/chunk-000/file-{file:03}.parquet", rows)
        for key in CAMERAS:
            path = root / PATHS["v3"]["video_path"].format(video_key=key, chunk_index=0, file_index=file)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(video + (8 + 64).to_bytes(4) + b"free" + f"{key}{file}".encode().ljust(64))  # no two alike


def measure(source, work):
    opened, open_video = collections.Counter(), av.open
    av.open = lambda file, *more, **named: opened.update([file.location]) or open_video(file, *more, **named)
    import_, before = langview.import_, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    began, cpu = time.perf_counter(), time.process_time()
    result = import_(source, work)
    seconds, cpu = time.perf_counter() - began, time.process_time() - cpu
    mebibytes = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
    began = time.process_time()
    for number in range(PEER_FILES):
        Location.of(work.parent / f"peer/{number}").write_bytes(bytes(8192))
    peer = (time.process_time() - began) / PEER_FILES * result.takes
    return (
        f"| {result.takes:,} | {result.problems} | {seconds:.0f} | {cpu:.0f} | {1000 * cpu / result.takes:.2f} "
        f"| {cpu / peer:.1f} | {mebibytes:.0f} | {len(opened)} | {max(opened.values())} |"
    )


def main(sizes):
    print("| Episodes | Problems | s | CPU s | CPU ms each | Times the peer | MiB more | Videos | Most opens of one |")
    print("|---" * 9 + "|")
    with tempfile.TemporaryDirectory() as name:
        video = write_video(Path(name) / "video.mp4", PER_FILE, size=(32, 32)).read_bytes()
        for size in sizes:
            folder = Path(name) / str(size)
            write_dataset(folder / "dataset", size, video)
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                print(process.submit(measure, folder / "dataset", folder / "work").result(), flush=True)


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [10_000, 100_000])
