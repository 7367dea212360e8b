"""The demo rig: a folder of synthetic takes, and beside each its true visibility, which only evaluation reads."""

import csv
import io
import json
from collections.abc import Iterable, Sequence

import av
import numpy as np

from langview.datasets.rig.scene import PIXELS, Camera, Scene
from langview.io import Location, PathLike
from langview.runtime.progress import progress

VISIBLE = 0.5
"""A view shows the action where at least this share of the held thing is in its picture."""

_TRUTH = "visibility.csv"
_SPLITS = ("train", "test", "train", "val", "train", "test", "train", "test", "train", "test")

__all__ = ["VISIBLE", "is_rig", "read_visibility", "render_rig"]


def render_rig(
    folder: PathLike,
    *,
    takes: int = 10,
    clips_per_take: int = 6,
    cameras: int = 3,
    seed: int = 0,
    fps: int = 10,
    uneven: bool = False,
) -> None:
    """Write synthetic takes, half of them for training. A take that is already there is left alone.

    `uneven` takes have from half to one and a half times `clips_per_take` steps, which differ more in length.
    """
    root = Location.of(folder)
    names = [f"take{index + 1:02d}" for index in range(takes)]
    missing = [(index, name) for index, name in enumerate(names) if not (root / name / _TRUTH).exists()]
    with progress("rendering the rig", len(missing), "takes") as advance:
        for index, name in missing:
            _write_take(root / name, Scene(np.random.default_rng([seed, index]), cameras, clips_per_take, uneven), fps)
            advance(1)
    splits = [(name, _SPLITS[index % len(_SPLITS)]) for index, name in enumerate(names)]
    _write_csv(root / "splits.csv", ("take", "split"), splits)


def is_rig(folder: PathLike) -> bool:
    return (Location.of(folder) / "take01" / _TRUTH).exists()


def read_visibility(folder: PathLike) -> dict[tuple[str, float, float], dict[str, float]]:
    """Give, by take, start and end, the share of the held thing that each view shows."""
    truth: dict[tuple[str, float, float], dict[str, float]] = {}
    for take in (entry.location for entry in Location.of(folder).entries() if entry.is_dir):
        for row in csv.DictReader(io.StringIO((take / _TRUTH).read_bytes().decode())):
            clip = take.name, float(row["start"]), float(row["end"])
            truth.setdefault(clip, {})[row["view"]] = float(row["visible"])
    return truth


def _write_take(folder: Location, scene: Scene, fps: int) -> None:
    views = {f"cam{index + 1}": camera for index, camera in enumerate(scene.cameras)}
    for name, camera in views.items():
        write_video(folder / f"{name}.mp4", [(scene, camera)], fps)
    poses = {name: {"world_to_camera": camera.world_to_camera.round(8).tolist()} for name, camera in views.items()}
    (folder / "cameras.json").write_bytes(json.dumps(poses).encode())
    header = "start", "end", "text"
    narrations = [(*step.clip, f"The person {step.verb} the {step.thing}.") for step in scene.steps]
    _write_csv(folder / "narrations.csv", header, narrations)
    _write_csv(folder / "steps.csv", header, [(step.start, step.end, f"Lift the {step.thing}") for step in scene.steps])
    truth = [
        (*step.clip, name, round(scene.visibility(camera, step), 3))
        for step in scene.steps
        for name, camera in views.items()
    ]
    _write_csv(folder / _TRUTH, ("start", "end", "view", "visible"), truth)  # last, since it marks the take as whole


def write_video(file: Location, shots: Sequence[tuple[Scene, Camera]], fps: int) -> None:
    """Write scenes one after another, each as its camera sees it."""
    with file.staged() as scratch, av.open(str(scratch), "w") as container:
        # One thread gives the same file on every machine.
        stream = container.add_stream("libx264", fps, {"preset": "superfast", "crf": "20", "g": "30", "threads": "1"})
        assert isinstance(stream, av.VideoStream)
        stream.width = stream.height = PIXELS
        stream.pix_fmt = "yuv420p"
        frames: dict[object, av.VideoFrame] = {}
        moments = ((scene, camera, at / fps) for scene, camera in shots for at in range(round(scene.duration * fps)))
        for index, (scene, camera, time) in enumerate(moments):
            pose = id(scene), scene.pose_at(time)
            if pose not in frames:
                pixels = np.asarray(scene.frame(camera, time))
                frames = {pose: av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p")}
            frames[pose].pts = index
            container.mux(stream.encode(frames[pose]))
        container.mux(stream.encode())


def _write_csv(file: Location, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    file.write_bytes(text.getvalue().encode())
