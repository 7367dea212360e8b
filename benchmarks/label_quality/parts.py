"""The three kinds of footage, each as a workspace and a list of trials whose right answer is known."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import langview
from benchmarks.label_quality.spoiling import SPOILERS
from langview.datasets.rig import VISIBLE, read_visibility, render_rig
from langview.errors import InputError
from langview.records import Span, Take, View
from langview.video.decoder import MissingFrame
from langview.video.sampling import FrameSpec, clip_frames
from langview.workspace import Workspace

SWAPPED = "swapped"
_RIG_SEED = 2  # 0 is the demo's, and settings were tuned on 1
_RIG_SPLITS = ["train"] * 6 + ["val"] + ["test"] * 8


@dataclass(frozen=True)
class Trial:
    """Views of one clip to choose among. Each good one should outscore each poor one; the rest are not known."""

    take: str
    clip: int
    views: tuple[str, ...]
    good: tuple[str, ...]
    poor: tuple[str, ...]


@dataclass
class Part:
    workspace: Workspace
    takes: dict[str, Take]
    """A spoiled copy of a camera is one more view, named `camera/spoiling`."""
    groups: dict[str, list[Trial]] = field(default_factory=dict)


def rig(folder: Path) -> Part:
    """The test takes of a synthetic rig. Its other takes are for fine-tuning."""
    source = folder / "footage"
    render_rig(source, takes=len(_RIG_SPLITS), seed=_RIG_SEED)
    names = sorted(take.name for take in source.iterdir() if take.is_dir())
    (source / "splits.csv").write_text("take,split\n" + "".join(map("{},{}\n".format, names, _RIG_SPLITS)))
    part, truth = _imported(source, folder / "workspace"), read_visibility(source)
    for take in part.takes.values():
        for index, clip in enumerate(take.clips):
            shares = truth[take.name, *clip.span]
            good = tuple(view for view in shares if shares[view] >= VISIBLE)
            if clip.split == "test":
                poor = tuple(view for view in shares if view not in good)
                part.groups.setdefault("rig", []).append(Trial(take.name, index, tuple(shares), good, poor))
    return part


def spoiled(source: Path, folder: Path) -> Part:
    """Real footage in which each camera in turn is set against a spoiled copy of itself."""
    part = _imported(source, folder)
    for take in list(part.takes.values()):
        copies = [_spoiled_view(view, kind) for view in take.views for kind in (*SPOILERS, SWAPPED)]
        part.takes[take.name] = take.model_copy(update={"views": (*take.views, *copies)})
        for index, copy in ((index, copy) for index in range(len(take.clips)) for copy in copies):
            camera, kind = copy.name.split("/")
            rivals = tuple(view.name for view in take.views if view.name != camera)
            groups: dict[str, tuple[str, ...]] = {kind: (camera,)}
            if kind != SWAPPED:
                half = "tuned on" if index % 2 == 0 else "held out"
                groups |= {"spoiled": (camera,), half: (camera,), "other cameras": rivals}
            for group, good in groups.items():
                trial = Trial(take.name, index, (*good, copy.name), good, (copy.name,))
                part.groups.setdefault(group, []).append(trial)
    return part


def judged(source: Path, folder: Path) -> Part:
    """Takes whose narrations.csv also has the columns `good` and `poor`: names of views, with spaces between."""
    part = _imported(source, folder)
    for take in part.takes.values():
        file = source / take.name / "narrations.csv"
        views, spans = tuple(view.name for view in take.views), [clip.span for clip in take.clips]
        for line, row in enumerate(csv.DictReader(file.read_text().splitlines() if file.exists() else []), 2):
            good, poor = (tuple((row.get(column) or "").split()) for column in ("good", "poor"))
            if not good or not poor or not {*good, *poor} <= set(views):
                raise InputError(f"{file}, line {line}: `good` and `poor` must each name some of {', '.join(views)}.")
            clip = spans.index((float(row["start"]), float(row["end"])))
            part.groups.setdefault("judged", []).append(Trial(take.name, clip, views, good, poor))
    if not part.groups:
        raise InputError(f"{source}: no take has a narrations.csv with judged views.")
    return part


def view_frames(take: Take, view: View, clips: Sequence[int], spec: FrameSpec) -> list[NDArray[np.uint8]]:
    """Give each clip's frames as a captioner sees them. Bars are added after the spoiling."""
    kind = view.name.partition("/")[2]
    shift = len(take.clips) // 2 if kind == SWAPPED else 0
    spans: list[Span] = [take.clips[(index + shift) % len(take.clips)].span for index in clips]
    unbarred = FrameSpec(spec.count, spec.size, "keep" if spec.fit == "letterbox" else spec.fit)
    spoil = SPOILERS.get(kind, np.asarray)
    pictures = []
    for frames in clip_frames(view, spans, [unbarred])[0]:
        if isinstance(frames, MissingFrame):
            raise InputError(f"{view.uri}: {frames.reason}")
        pictures.append(np.stack([spec.fitted(spoil(frame), view) for frame in frames]))
    return pictures


def _spoiled_view(view: View, kind: str) -> View:
    """Another fingerprint keeps its answers apart from the camera's own."""
    files = tuple(file.model_copy(update={"fingerprint": f"{file.fingerprint} {kind}"}) for file in view.files)
    return view.model_copy(update={"name": f"{view.name}/{kind}", "files": files})


def _imported(source: Path, work: Path) -> Part:
    langview.import_(source, work)
    workspace = Workspace.open(work)
    return Part(workspace, {take.name: take for take in workspace.takes()})
