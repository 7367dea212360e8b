"""One synthetic shoot as it comes off its cards, cut with one command."""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import av
import numpy as np
import pytest

from tests.support.cuts import pictures, score_file
from tests.support.program import langview
from tests.support.sounds import RATE, level, recorded, tone, workshop, write_wav
from tests.support.videos import frame_number, write_video

SECONDS, FPS, SIZE = 24, Fraction(60000, 1001), (128, 72)
TIME_0 = 3.0
"""The second of the scene at which the first camera by name starts."""
PITCHES = [3000 + 400 * microphone for microphone in range(6)]
BEEPS = [(1.5 + 1.9 * number, number % 6) for number in range(12)]
"""When in the take each beep is, and the one microphone that hears it."""


class Recording(NamedTuple):
    path: str
    start: float
    seconds: float
    fps: Fraction
    size: tuple[int, int]


# The frames of each file are numbered from 2000 times its place here.
FILES = [
    Recording("front/PRIVATE/M4ROOT/CLIP/C0001.MP4", 0, SECONDS, Fraction(25), SIZE),
    Recording("head/DCIM/100GOPRO/GX010042.MP4", -1.337, 10.01, Fraction(60000, 1001), (64, 48)),
    Recording("head/DCIM/100GOPRO/GX020042.MP4", 8.673, 14, Fraction(60000, 1001), (64, 48)),
    Recording("phone/DCIM/100APPLE/IMG_0007.MOV", 2.25, 7.5, Fraction(24), (36, 64)),
    Recording("phone/DCIM/100APPLE/IMG_0008.MOV", 14.61, 8, Fraction(24), (36, 64)),
]
# The phone scores best from 12 s on, but is stopped until 14.61 s.
WINNERS = ["front"] * 3 + ["phone"] * 4 + ["head"] * 5 + ["phone"] * 7 + ["front"] * 5


def write_shoot(take):
    scene = workshop(SECONDS + 2 * TIME_0)
    for place, file in enumerate(FILES):
        sound = recorded(scene, TIME_0 + file.start, file.seconds, seed=place)
        write_video(take / file.path, file.seconds, fps=file.fps, size=file.size, first=2000 * place, sound=sound)
    for proxy in "front/PRIVATE/M4ROOT/SUB/C0001S03.MP4", "head/DCIM/100GOPRO/GL010042.LRV":
        (take / proxy).parent.mkdir(exist_ok=True)
        (take / proxy).write_bytes(write_video(take.parent / "proxy.mp4", 1, first=60_000).read_bytes())

    microphones = np.array([recorded(scene, 0.5, SECONDS + 4, gain=0.3, seed=10 + seed) for seed in range(6)])
    microphones[1] *= -1
    for time, microphone in BEEPS:
        beep = tone(PITCHES[microphone], 0.1)
        microphones[microphone, round((TIME_0 - 0.5 + time) * RATE) :][: len(beep)] += beep
    # The recorder goes on in a second file in the middle of a beep.
    for number, part in enumerate(np.split(microphones, [round((TIME_0 - 0.5 + 11.05) * RATE)], axis=1), 1):
        write_wav(take / f"recorder/ZOOM0001/ZOOM0001-000{number}.WAV", *part)


@pytest.fixture(scope="module")
def cut(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shoot")
    write_shoot(folder / "take")
    scores = score_file(folder, WINNERS, views=("front", "head", "phone"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LANGVIEW_CACHE", str(folder / "cache"))
        langview("cut", folder / "take", folder / "cut.mp4", "--scores", scores, "--set", "cut.width=128")
    return folder / "cut.mp4"


def number_within_bars(picture):
    """Read a frame's number at each camera's shape, and give it where it is that camera's and the rest is black."""
    for size in {file.size for file in FILES}:
        bar = round((SIZE[0] - size[0] * SIZE[1] / size[1]) / 2)
        number = frame_number(picture[:, bar : SIZE[0] - bar])
        is_black = picture[:, : max(bar - 4, 0)].max(initial=0) < 40
        if is_black and number // 2000 < len(FILES) and FILES[number // 2000].size == size:
            yield number


def test_every_frame_is_the_best_cameras_of_that_moment_in_its_own_shape(cut):
    frames = pictures(cut)
    assert (len(frames), frames[0].shape[1::-1]) == (round(SECONDS * FPS), SIZE)
    shown = []
    for index, picture in enumerate(frames):
        time, right = index / FPS, {}
        for place, file in enumerate(FILES):
            first, last = (math.floor((time + after - file.start) * file.fps) for after in (-0.003, 1 / FPS))
            numbers = range(max(first, 0), min(last + 1, round(file.seconds * file.fps)))
            right |= {2000 * place + number: place for number in numbers}
        found = [right[number] for number in number_within_bars(picture) if number in right]
        assert len(found) == 1, f"at {time} s"
        shown += found
        if not 12 <= time < 14.65:
            assert FILES[found[0]].path.startswith(WINNERS[int(time)]), f"at {time} s"
    assert [place for place, _ in itertools.groupby(shown)] == [0, 3, 1, 2, 4, 0]


def test_every_microphones_beeps_come_on_time(cut):
    with av.open(str(cut)) as container:
        rate = container.streams.audio[0].rate
        sound = np.concatenate([frame.to_ndarray().mean(axis=0) for frame in container.decode(audio=0)])
    assert len(sound) / rate == pytest.approx(SECONDS, abs=0.03)
    for time, microphone in BEEPS:
        starts = time + np.arange(-200, 201) / 1000
        levels = [level(sound[round(start * rate) :][: rate // 10], PITCHES[microphone], rate) for start in starts]
        assert starts[np.argmax(levels)] == pytest.approx(time, abs=0.003)
        assert max(levels) > 0.08
