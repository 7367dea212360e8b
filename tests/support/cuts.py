"""Making inputs for `cut`, and reading its videos back."""

import json

import av
import numpy as np

from tests.support.videos import frame_number

EVERY_CLIP = {"cut.min_shot_seconds": 0}


def score_file(folder, winners, views=("left", "right")):
    """Write scores in which each second has one clear winner."""
    rows = [f"{i},{i + 1},{view},{int(view == winner)}\n" for i, winner in enumerate(winners) for view in views]
    (folder / "scores.csv").write_text("start,end,view,score\n" + "".join(rows))
    return folder / "scores.csv"


def set_offsets(take, **offsets):
    (take / "cameras.json").write_text(json.dumps({view: {"offset": offset} for view, offset in offsets.items()}))


def pictures(path):
    with av.open(str(path)) as container:
        return [frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)]


def numbers(path):
    return [frame_number(picture) for picture in pictures(path)]


def shots(result):
    return [(shot.start, shot.end, shot.view) for shot in result.shots]


def beeps(seconds, *times):
    clock = np.arange(round(seconds * 16000)) / 16000
    return 0.8 * np.sin(2000 * np.pi * clock) * sum((time <= clock) & (clock < time + 0.05) for time in times)


def heard(path):
    """Give the sound's length, and the time at which each beep begins."""
    with av.open(str(path)) as container:
        stream = container.streams.audio[0]
        frames = list(container.decode(stream))
        loud = np.flatnonzero(np.abs(np.concatenate([frame.to_ndarray()[0] for frame in frames])) > 0.2)
        onsets = loud[np.diff(loud, prepend=-stream.rate) > stream.rate / 10] / stream.rate + frames[0].time
        return float(stream.duration * stream.time_base), onsets.tolist()
