"""A tiny world for the selector: in each clip a lamp is lit in one view, and a one-layer encoder looks at it."""

import av
import numpy as np
import torch
from safetensors.torch import save_file
from scipy.spatial.transform import Rotation

from langview.config import load_settings
from langview.inference.executor import Clips, Executor
from langview.io import Location
from langview.models.encoders.egovlp import SpaceTimeTransformer
from langview.models.selector.examples import collect_examples
from langview.models.selector.spec import SelectorSpec
from langview.models.selector.start import pin_start
from langview.records import Clip, Pose, Take
from langview.training.checkpoints import read_checkpoint
from langview.workspace import TakeLabels, Workspace
from tests.support.videos import view_of

# Name, views, clips, split, and whether its cameras have poses. Eleven clips train, so every batch is uneven.
TAKES = [("a", 3, 5, "train", True), ("b", 2, 3, "train", False), ("c", 4, 3, "train", True)]
TAKES += [("d", 3, 5, "val", True), ("e", 5, 6, "test", False)]


def lit_view(clip, views):
    return (clip * clip + clip // 2 + 1) % views


def ring_pose(view, views):
    """Give the world-to-camera matrix of one of several cameras that face the origin from 2 m."""
    return np.column_stack([Rotation.from_euler("y", 360 * view / views, degrees=True).as_matrix(), [0, 0, 2]])


def lamp_workspace(folder, takes=TAKES):
    """Write footage, an encoder and a labelled workspace. Give the workspace, and settings that suit it."""
    folder.mkdir(parents=True, exist_ok=True)
    workspace = Workspace.create(folder / "work")
    for take in takes:
        add_take(workspace, folder, *take)
    torch.manual_seed(0)
    save_file(SpaceTimeTransformer(2, 32, width=64, depth=1).state_dict(), folder / "encoder.safetensors")
    encoder = {"model": "egovlpv2", "checkpoint": str(folder / "encoder.safetensors"), "frames": 2, "size": 32}
    train = {"epochs": 3, "min_epoch_steps": 6, "batch_size": 4, "precision": "float32", "learning_rate": 0.003}
    return workspace, {"preset": "cpu", "train": train | {"encoder": encoder | {"precision": "float32"}}}


def add_take(workspace, folder, name, views, clips, split, has_poses):
    best = np.eye(views, dtype=bool)[[lit_view(clip, views) for clip in range(clips)]]
    cameras = []
    for view in range(views):
        path = _write_video(folder / f"{name}{view}.mp4", best[:, view], seed=[ord(name[0]), view])
        poses = [Pose(world_to_camera=ring_pose(view, views).ravel().tolist())] * has_poses
        cameras.append(view_of(path, poses=poses))
    spans = [(float(clip), clip + 1.0) for clip in range(clips)]
    narrated = [Clip(start=start, end=end, narrations=["A lamp is lit."], split=split) for start, end in spans]
    workspace.save_take(Take(name=name, views=cameras, clips=narrated))
    names, scores = [camera.name for camera in cameras], best[:, None].astype(float)
    workspace.run("main").save_labels(
        TakeLabels(name, spans, names, ["truth"], scores, None, best, np.ones(clips), "x")
    )


def job_of(workspace, config, folder, takes=None, **changes):
    """Make a job with its token cache full, and no Ray."""
    settings = load_settings(config, {f"train.{key}": value for key, value in changes.items()})
    start = pin_start(workspace, workspace.run("main"), settings)
    examples = collect_examples(workspace, workspace.run("main"), workspace.pick(takes))
    if not start.encoder.learn:
        clips = Clips(workspace.take, workspace.pick())
        Executor(workspace.output_cache, in_process=True).run(start.stages("cpu", None).all, clips)
    place = Location.of(folder)
    return SelectorSpec(workspace, settings.train, start, examples, folder=place / "state", logs=place / "logs")


def kept(job):
    """Give a finished job's weights, and its history without the timings."""
    state, parts = read_checkpoint(job.checkpoint)
    assert state.finished
    return parts["kept"], [{key: row[key] for key in row if key != "seconds"} for row in state.history]


def _write_video(path, lit, seed):
    random = np.random.default_rng(seed)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 4, {"preset": "ultrafast", "threads": "1"})
        stream.width = stream.height = 32
        for is_lit in lit:
            picture = random.integers(40, 90, (4, 4, 3), np.uint8).repeat(8, 0).repeat(8, 1)
            if is_lit:
                picture[4:28, 4:28] = 255, 230, 40
            for _ in range(4):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    return path
