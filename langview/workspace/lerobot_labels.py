"""Labels as a table by episode and frame, to lie beside a LeRobot dataset."""

import math
import os
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from langview.errors import InputError
from langview.io import Location
from langview.records import Episode
from langview.workspace.clip_ids import clip_id
from langview.workspace.outcomes import TakeOutcome, outcomes
from langview.workspace.runs import Run
from langview.workspace.workspace import Workspace

_OF_A_FRAME = {"episode_index": pa.int64(), "frame_index": pa.int64(), "timestamp": pa.float32(), "take": pa.string()}
_OF_A_CLIP = {"clip_id": pa.string(), "best": pa.list_(pa.string()), "best_keys": pa.list_(pa.string())} | {
    "confidence": pa.float64(),
    "source": pa.string(),
}
FRAME_COLUMNS = _OF_A_FRAME | _OF_A_CLIP

_OWN_FOLDERS = ("meta", "data", "videos", "images")
_ROUNDING_FRAMES = 0.01


def frame_labels(workspace: Workspace, run: Run) -> Iterator[pa.Table]:
    """Yield a row for every frame of each episode that has any label. A frame in no labelled clip has nulls."""
    others = episodes = 0
    for outcome in outcomes(workspace, run):
        if outcome.take.episode:
            episodes += 1
            yield _frames(outcome, outcome.take.episode)
        else:
            others += 1
    if others and not episodes:
        raise InputError(f"{workspace.root}: no labelled take came from a LeRobot dataset. Export `dataset` instead.")


def _frames(outcome: TakeOutcome, episode: Episode) -> pa.Table:
    take, keys = outcome.take, dict(episode.cameras)
    # A video may be a frame short of its episode. No row is made for frames that lie further past it.
    frames = np.arange(min(episode.frames, math.ceil(take.duration * episode.fps) + 1))
    clip_of = np.full(len(frames), -1)
    for index, clip in sorted(enumerate(outcome.clips), key=lambda item: item[1].start - item[1].end):  # shortest wins
        first, stop = (math.ceil(time * episode.fps - _ROUNDING_FRAMES) for time in clip.span)
        clip_of[first : None if clip.end >= round(take.duration, 6) else stop] = index
    best = [[view.name for view, is_best in zip(take.views, row, strict=True) if is_best] for row in outcome.best]
    clips = pa.table(
        {
            "clip_id": [clip_id(take.name, clip.span) for clip in outcome.clips],
            "best": best,
            "best_keys": [[keys[name] for name in names] for names in best],
            "confidence": outcome.confidence,
            "source": outcome.sources,
        },
        pa.schema(_OF_A_CLIP.items()),
    ).take(pa.array(clip_of, mask=clip_of < 0))
    times = (frames / episode.fps).astype(np.float32)
    own = [np.full(len(frames), episode.number), frames, times, pa.repeat(take.name, len(frames))]
    return pa.table([*own, *clips.columns], schema=pa.schema(FRAME_COLUMNS.items()))


def check_outside_lerobot(target: Location) -> None:
    """Refuse a place in a LeRobot dataset's own folders, where its loader takes any table for a part of it."""
    for place in {target, Location(os.path.realpath(target.uri)) if target.is_local else target}:
        while place.parent != place:
            if place.name in _OWN_FOLDERS and (place.parent / "meta/info.json").is_file():
                raise InputError(
                    f"{target}: this is among the own files of the LeRobot dataset {place.parent}, which are never "
                    f"written to. Name a place beside it, such as {place.parent}-{target.name}."
                )
            place = place.parent
