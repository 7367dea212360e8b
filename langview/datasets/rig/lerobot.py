"""The rig as a LeRobot v3.0 dataset: one packed video for each camera, and a subtask for each step."""

import json
from typing import Any

import numpy as np
import pyarrow as pa

from langview.datasets.rig import write_video
from langview.datasets.rig.scene import PIXELS, Scene
from langview.io import Location, PathLike
from langview.workspace.files import parquet_bytes

_FPS, _CAMERAS = 10, 3
_TASK = "Lift each thing on the table."
_FILE = "chunk-{chunk_index:03d}/file-{file_index:03d}"
_FIRST_FILE = _FILE.format(chunk_index=0, file_index=0)


def render_lerobot(folder: PathLike, *, episodes: int = 6, subtasks: int = 2, seed: int = 0) -> None:
    """Write a synthetic dataset, with pictures and language but no actions. One that is there is left alone."""
    root = Location.of(folder)
    if (root / "meta/info.json").exists():
        return
    scenes = [Scene(np.random.default_rng([seed, index]), _CAMERAS, subtasks, False) for index in range(episodes)]
    keys = [f"observation.images.cam{index + 1}" for index in range(_CAMERAS)]
    for index, key in enumerate(keys):
        shots = [(scene, scene.cameras[index]) for scene in scenes]
        write_video(root / f"videos/{key}/{_FIRST_FILE}.mp4", shots, _FPS)
    rows: list[dict[str, Any]] = []
    frames: list[dict[str, Any]] = []
    for number, scene in enumerate(scenes):
        first, length = len(frames), round(scene.duration * _FPS)
        frames += ({"episode_index": number, "frame_index": frame, "task_index": 0} for frame in range(length))
        place = {"chunk_index": 0, "file_index": 0, "from_timestamp": first / _FPS, "to_timestamp": len(frames) / _FPS}
        rows.append(
            {"episode_index": number, "tasks": [_TASK], "length": length, "data/chunk_index": 0, "data/file_index": 0}
            | {f"videos/{key}/{name}": value for key in keys for name, value in place.items()}
            | {
                "subtask_names": [f"The person {step.verb} the {step.thing}." for step in scene.steps],
                "subtask_start_times": [step.clip[0] for step in scene.steps],
                "subtask_end_times": [step.clip[1] for step in scene.steps],
            }
        )
    tasks = [{"task_index": 0, "task": _TASK}]
    for name, table in {
        f"data/{_FIRST_FILE}": frames,
        f"meta/episodes/{_FIRST_FILE}": rows,
        "meta/tasks": tasks,
    }.items():
        (root / f"{name}.parquet").write_bytes(parquet_bytes(pa.Table.from_pylist(table)))
    info = {
        "codebase_version": "v3.0",
        "fps": _FPS,
        "data_path": f"data/{_FILE}.parquet",
        "video_path": f"videos/{{video_key}}/{_FILE}.mp4",
        "features": {key: {"dtype": "video", "shape": [PIXELS, PIXELS, 3]} for key in keys},
    }
    (root / "meta/info.json").write_bytes(json.dumps(info, indent=2).encode())  # last, since it marks the whole
