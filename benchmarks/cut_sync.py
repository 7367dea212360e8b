"""Check every frame and every beep of a long cut of synthetic cameras at mixed rates.

Run as `python -m benchmarks.cut_sync [MINUTES]`. Each frame shows its own number. The sound is first a camera's,
and then that of a recorder whose clock drifts, which `--sync audio` has to place.
"""

import json
import math
import sys
import tempfile
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from langview.api.cut import CutResult, cut
from tests.support.videos import frame_number, write_sound, write_video

# Each view's rate, its offset, its container and the number on its first frame.
VIEWS = {
    "a": (Fraction(30000, 1001), 0.0, ".mp4", 0),
    "b": (Fraction(25), 1.337, ".mkv", 20_000),
    "c": (Fraction(60000, 1001), 0.25, ".mov", 27_000),
    "d": (Fraction(24), 4.01, ".mp4", 45_000),
}
RECORDER_OFFSET, RECORDER_DRIFT = 7.5, 144e-6
SAMPLE_RATE, BEEP_EVERY_SECONDS = 16_000, 10


def sound_at(times: np.ndarray) -> np.ndarray:
    """Give the take's sound at any times: quiet bursts of noise to sync by, and a loud beep now and then."""
    random = np.random.default_rng(0)
    knots = np.arange(-10, 4000, 0.1)
    loudness = np.interp(times, knots, random.random(len(knots)) ** 4)
    position = (times + 10) * 4000
    whole, part = np.floor(position).astype(np.int64), position % 1
    hiss = np.random.default_rng(1).uniform(-1, 1, whole.max() + 2)
    noise = hiss[whole] * (1 - part) + hiss[whole + 1] * part
    beeping = (times - 5) % BEEP_EVERY_SECONDS < 0.05
    return 0.1 * loudness * noise + 0.8 * beeping * np.sin(2000 * np.pi * times)


def write_take(take: Path, seconds: float) -> Path:
    for name, (rate, offset, ending, first) in VIEWS.items():
        sound = sound_at(np.arange(round(seconds * SAMPLE_RATE)) / SAMPLE_RATE) if name == "a" else None
        write_video(
            take / f"{name}{ending}", seconds + offset, fps=rate, size=(32, 32), first=first, sound=sound, gop=60
        )
    (take / "cameras.json").write_text(json.dumps({name: {"offset": view[1]} for name, view in VIEWS.items()}))
    recorded = np.arange(round((seconds + 10) * SAMPLE_RATE)) / SAMPLE_RATE
    write_sound(take / "recorder.wav", sound_at((recorded - RECORDER_OFFSET) / (1 + RECORDER_DRIFT)), SAMPLE_RATE)
    winners = np.random.default_rng(0).choice(list(VIEWS), math.ceil(seconds / 3.1))
    rows = [f"{3.1 * index},{3.1 * (index + 1)},{view},1\n" for index, view in enumerate(winners)]
    (take / "scores.csv").write_text("start,end,view,score\n" + "".join(rows))
    return take / "scores.csv"


def wrong_frames(result: CutResult) -> tuple[int, int]:
    """Count the frames, and those that are not the planned view's at some moment of the time that they last."""
    starts, wrong, count = [shot.start for shot in result.shots], 0, 0
    with av.open(result.path) as container:
        for frame in container.decode(video=0):
            rate, offset, _, first = VIEWS[result.shots[np.searchsorted(starts, frame.time + 1e-6) - 1].view]
            earliest, latest = (math.floor((frame.time + after + offset) * rate) for after in (1e-3, 0.97 / result.fps))
            number = (frame_number(frame.to_ndarray(format="rgb24")) - first) % 65_536
            wrong += not earliest <= number <= latest
            count += 1
    return count, wrong


def beep_errors(result: CutResult) -> np.ndarray:
    """Give the seconds by which each beep is late."""
    onsets, latest = [], -math.inf
    with av.open(result.path) as container:
        for frame in container.decode(audio=0):
            loud = frame.time + np.flatnonzero(np.abs(frame.to_ndarray()[0]) > 0.3) / frame.sample_rate
            if len(loud):
                onsets += [loud[0]] * bool(loud[0] - latest > 1)
                latest = loud[-1]
    return np.array(onsets) - np.arange(5, result.duration, BEEP_EVERY_SECONDS)


def main(minutes: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        take = Path(scratch) / "take"
        scores = write_take(take, 60 * minutes)
        for sound, changes in (
            ("a camera", {"cut.fps": 29.97}),
            ("a drifting recorder", {"cut.fps": 25, "import.sync": "audio"}),
        ):
            began = time.monotonic()
            result = cut(take, Path(scratch) / "cut.mp4", scores=scores, overrides=changes)
            print(f"{result.duration:.1f} s at {result.fps:.4g} fps, {len(result.shots)} shots", end="")
            print(f", cut in {time.monotonic() - began:.0f} s")
            frames, wrong = wrong_frames(result)
            errors = 1000 * beep_errors(result)
            print(f"  {wrong} of {frames:,} frames are wrong")
            print(f"  {len(errors)} beeps from {sound} are {errors.min():+.2f} to {errors.max():+.2f} ms late")


if __name__ == "__main__":
    main(float(sys.argv[1]) if len(sys.argv) > 1 else 10.0)
