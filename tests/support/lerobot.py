"""Small LeRobot datasets. Frame f of camera c in episode e shows the number 1000 c + 100 e + f."""

import io
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from tests.support.videos import numbered_frame, write_video

FPS = 10
CAMERAS = ("observation.images.top", "observation.images.left_wrist")
TASKS = ("Pick up the cube.", "Open the drawer.")
PATHS = {
    "v2": {
        "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
        "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
    },
    "v3": {
        "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
        "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
    },
}


def write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(table) if isinstance(table, list) else table, path, **options)


def write_info(root, version, features, **values):
    (root / "meta").mkdir(parents=True, exist_ok=True)
    info = {"codebase_version": version, "fps": FPS, "chunks_size": 2, "splits": {"train": "0:1"}, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info | PATHS[version[:2]] | values))


def edit_info(root, **values):
    file = root / "meta/info.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | values))


def _png(number):
    Image.fromarray(numbered_frame(number)).save(data := io.BytesIO(), "PNG")
    return {"bytes": data.getvalue(), "path": f"frame_{number}.png"}


def write_lerobot(root, version="v3.0", lengths=(100, 100, 45), *, dtype="video", columns=None, episodes=None):
    """Write episodes of up to 100 frames. In v3.0, all but the last of a video file must have 100.

    `columns` maps a data column to a function of episode and frame. `episodes` adds to the rows of the given episodes.
    In v3.0 the first camera has one file, and the second begins another at episode 2.
    """
    root, is_packed = Path(root), version == "v3.0"
    columns = {"task_index": lambda episode, frame: episode % 2} | (columns or {})
    features = {key: {"dtype": dtype, "shape": [48, 64, 3]} for key in CAMERAS}
    write_info(root, version, features | {name: {"dtype": "int64"} for name in columns})
    if dtype == "image":
        columns |= {key: lambda e, f, c=c: _png(1000 * c + 100 * e + f) for c, key in enumerate(CAMERAS)}
    rows, data = [], []
    for number, length in enumerate(lengths):
        frames = [
            {"episode_index": number, "frame_index": frame, "timestamp": np.float32(frame / FPS)}
            | {name: value(number, frame) for name, value in columns.items()}
            for frame in range(length)
        ]
        data += frames
        tasks = sorted({TASKS[frame["task_index"]] for frame in frames})
        rows.append({"episode_index": number, "tasks": tasks, "length": length})
        if not is_packed:
            place = {"episode_chunk": number // 2, "episode_index": number}
            write_table(root / PATHS["v2"]["data_path"].format(**place), frames)
            for camera, key in enumerate(CAMERAS if dtype == "video" else ()):
                path = root / PATHS["v2"]["video_path"].format(video_key=key, **place)
                write_video(path, length / FPS, first=1000 * camera + 100 * number)
    if not is_packed:
        (root / "meta/episodes.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        tasks = (json.dumps({"task_index": index, "task": task}) + "\n" for index, task in enumerate(TASKS))
        (root / "meta/tasks.jsonl").write_text("".join(tasks))
        return root
    for camera, key in enumerate(CAMERAS if dtype == "video" else ()):
        for file, group in enumerate(filter(None, [rows[:2], rows[2:]] if camera else [rows])):
            start = 0.0
            for row in group:
                place = {"chunk_index": 0, "file_index": file, "from_timestamp": start}
                start += row["length"] / FPS
                row |= {f"videos/{key}/{name}": value for name, value in (place | {"to_timestamp": start}).items()}
            path = root / PATHS["v3"]["video_path"].format(video_key=key, chunk_index=0, file_index=file)
            write_video(path, start, first=1000 * camera + 100 * group[0]["episode_index"])
    for number, row in enumerate(rows):
        row |= {"data/chunk_index": 0, "data/file_index": 0} | (episodes or {}).get(number, {})
        write_table(root / f"meta/episodes/chunk-000/file-{number:03}.parquet", [row])
    write_table(root / "data/chunk-000/file-000.parquet", data, row_group_size=70)
    write_table(root / "meta/tasks.parquet", pa.table({"task_index": [0, 1], "__index_level_0__": TASKS}))
    return root
