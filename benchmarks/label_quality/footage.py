"""Footage whose right answers are known, written as folders of takes with a file of judgements."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

import av
import numpy as np

import langview
from benchmarks.label_quality.spoiling import SPOILERS, Picture
from langview.datasets.rig import VISIBLE, read_visibility, render_rig
from langview.errors import InputError
from langview.records import View
from langview.video.decoder import MissingFrame
from langview.video.frames import read_frames
from langview.video.sampling import FrameSpec
from langview.workspace import Workspace

_RIG_SEED = 2  # 0 is the demo's, and settings were tuned on 1
_SPOILED_PIXELS, _SPOILED_FPS = 512, 15
_SOURCES = {"cooking": "Ego-Exo4D", "bike": "Ego-Exo4D", "egoexo": "Ego-Exo4D, short", "egolife": "EgoLife"}
_SOURCES |= {"droid": "Robots", "ctrlworld": "Robots"}
_COLUMNS = "take", "start", "end", "good", "poor", "source"


def judged(takes: Path, judgements: Path) -> None:
    """Gather the columns `good` and `poor` of each take's narrations.csv. A take's first word tells its source."""
    rows = [
        (name, row["start"], row["end"], row["good"], row["poor"], _SOURCES.get(word := name.split("_")[0], word))
        for file in sorted(takes.glob("*/narrations.csv"))
        for row in csv.DictReader(file.read_text().splitlines())
        if (name := file.parent.name) and row.get("good") and row.get("poor")
    ]
    if not rows:
        raise InputError(f"{takes}: no take has a narrations.csv with the columns `good` and `poor`.")
    _write_csv(judgements, _COLUMNS, rows)


def rig(takes: Path, judgements: Path, count: int = 8, seed: int = _RIG_SEED) -> None:
    """Render the synthetic rig. A view is good where the lifted thing is visible."""
    render_rig(takes, takes=count, seed=seed)
    rows = []
    for clip, shares in read_visibility(takes).items():
        good = [view for view in shares if shares[view] >= VISIBLE]
        rows.append((*clip, " ".join(good), " ".join(view for view in shares if view not in good), "Rig"))
    _write_csv(judgements, _COLUMNS, rows)


def spoiled(source: Path, takes: Path, judgements: Path) -> None:
    """Make a take of each real camera and each spoiled copy of it. Both are encoded alike."""
    work, rows = takes.with_name("unspoiled"), []
    langview.import_(source, work)
    for take in Workspace.open(work).takes():
        narrations = [(*clip.span, text) for clip in take.clips for text in clip.narrations]
        for view in take.views:
            folders = {kind: takes / f"{take.name}-{view.name}-{kind}" for kind in SPOILERS}
            if not all((folder / "narrations.csv").exists() for folder in folders.values()):
                _write_copies(view, folders)
            for kind, folder in folders.items():
                _write_csv(folder / "narrations.csv", ("start", "end", "text"), narrations)
                rows += [(folder.name, *clip.span, "camera", "copy", kind) for clip in take.clips]
    _write_csv(judgements, _COLUMNS, rows)


def _write_copies(view: View, folders: dict[str, Path]) -> None:
    fps = min(_SPOILED_FPS, round(view.fps))
    times = np.arange(0, view.span[1] - 1e-3, 1 / fps).tolist()
    shape = FrameSpec(1, _SPOILED_PIXELS, "keep").picture_shape(view)
    pictures = list(read_frames(view, times, shape))
    if missing := [picture for picture in pictures if isinstance(picture, MissingFrame)]:
        raise InputError(f"{view.uri}: {missing[0].reason}")
    camera = None
    for kind, folder in folders.items():
        folder.mkdir(parents=True, exist_ok=True)
        camera = camera or _write_video(folder / "camera.mp4", pictures, shape, fps).read_bytes()
        (folder / "camera.mp4").write_bytes(camera)
        random = np.random.default_rng(list(view.key.encode()))
        copies = (SPOILERS[kind](picture, time, random) for picture, time in zip(pictures, times, strict=True))
        _write_video(folder / "copy.mp4", copies, shape, fps)


def _write_video(file: Path, pictures: Iterable[Picture], shape: tuple[int, int], fps: int) -> Path:
    with av.open(str(file), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "ultrafast", "crf": "20", "g": "15", "threads": "1"})
        stream.width, stream.height = shape
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")))
        container.mux(stream.encode())
    return file


def _write_csv(file: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("w", newline="") as text:
        csv.writer(text).writerows([header, *rows])
