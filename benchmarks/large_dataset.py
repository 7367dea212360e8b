"""A synthetic dataset of Ego-Exo4D's shape and any size, and a `label` job on it with an instant stand-in captioner."""

import json
import random
import subprocess
import sys
from pathlib import Path

from langview.records import Clip, Take
from langview.workspace import Workspace
from tests.support import standin
from tests.support.videos import view_of, write_video

CLIPS_PER_TAKE = 129
VIEWS = 5
CAPTIONERS = ("one", "two", "three")


def write_workspace(folder: Path, takes: int, pixels: int) -> Workspace:
    """All views show one video, under different fingerprints, so that each is decoded and stored by itself."""
    view = view_of(write_video(folder / "video.mp4", CLIPS_PER_TAKE / 2, fps=30, size=(pixels, pixels), gop=30))
    workspace = Workspace.create(folder / "work")
    generator = random.Random(0)
    vocabulary = [f"word{index}" for index in range(3000)]
    for take in range(takes):
        marks = (f"{view.files[0].fingerprint}-{take}.{index}" for index in range(VIEWS))
        files = [view.files[0].model_copy(update={"fingerprint": mark}) for mark in marks]
        views = [view.model_copy(update={"name": f"cam{index}", "files": (file,)}) for index, file in enumerate(files)]
        clips = [
            Clip(start=index / 2, end=(index + 1) / 2, narrations=(" ".join(generator.choices(vocabulary, k=10)),))
            for index in range(CLIPS_PER_TAKE)
        ]
        workspace.save_take(Take(name=f"take{take:05d}", views=tuple(views), clips=tuple(clips)))
    return workspace


def write_config(folder: Path, frames: int, size: int) -> Path:
    config = standin.config(*CAPTIONERS, control=folder / "control") | {
        "label": {"frames": frames, "size": size, "scorer": standin.SCORER}
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return folder / "config.yaml"


def start_label(folder: Path) -> subprocess.Popen[bytes]:
    program = [sys.executable, "-m", "tests.support.standin"]
    arguments = ["label", str(folder / "work"), "--config", str(folder / "config.yaml"), "--json"]
    return subprocess.Popen(program + arguments, stdout=subprocess.PIPE, cwd=Path(__file__).parent.parent)
