"""Work within the picture counts as motion. A swinging camera, flicker and noise do not."""

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.label_quality.spoiling import SPOILERS
from langview.models.cues.motion import measure

TIMES = np.arange(12) / 12


def scene(hand=0, seed=0):
    """A second of a textured room, through which a square of this side moves."""
    room = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(96, 96)), 2)
    frames = np.tile((110 + 30 * room / room.std()).clip(0, 255).astype(np.uint8)[..., None], (12, 1, 1, 3))
    for at, frame in enumerate(frames):
        frame[40 : 40 + hand, 20 + 3 * at : 20 + 3 * at + hand] = 230
    return frames


def score(frames):
    return measure(frames, 1.0).score


def test_more_of_the_picture_at_work_scores_higher():
    assert score(scene()) < score(scene(6)) < score(scene(12)) < score(scene(24))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["shaken", "swung", "flickering"])
def test_a_spoiled_camera_loses_to_itself_and_gains_nothing_on_an_empty_room(kind, seed):
    def spoiled(frames):
        random = np.random.default_rng(seed)
        return np.stack([SPOILERS[kind](frame, time, random) for frame, time in zip(frames, TIMES, strict=True)])

    assert score(spoiled(scene(12, seed))) < score(scene(12, seed))
    assert score(spoiled(scene(0, seed))) < score(scene(12, seed))


def test_noise_and_a_slow_pan_are_no_work():
    noisy = (scene() + np.random.default_rng(0).normal(0, 8, scene().shape)).clip(0, 255).astype(np.uint8)
    panning = np.stack([np.roll(frame, at, axis=1) for at, frame in enumerate(scene())])
    assert max(score(noisy), score(panning)) < score(scene(6))


@pytest.mark.parametrize("frames", [scene(12)[:1], np.zeros((12, 96, 96, 3), np.uint8)])
def test_one_frame_or_a_black_picture_ties_with_a_still_one(frames):
    assert measure(frames, 0.0).score == score(scene())
