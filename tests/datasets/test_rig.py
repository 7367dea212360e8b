import json

import numpy as np
import pytest

from langview.datasets.rig import VISIBLE, read_visibility, render_rig
from langview.datasets.rig.scene import Scene
from langview.video.frames import read_frames
from tests.support.videos import view_of

SKIN = np.array([0xE9, 0xB4, 0x8F])


def test_the_written_truth_agrees_with_the_videos(tmp_path):
    render_rig(tmp_path, takes=1, clips_per_take=3, seed=1, fps=4)
    truth = read_visibility(tmp_path)
    assert len(truth) == 3
    for (take, start, end), shares in truth.items():
        for name, share in shares.items():
            (picture,) = read_frames(view_of(tmp_path / take / f"{name}.mp4"), [(start + end) / 2], (512, 512))
            hand_pixels = (np.abs(picture - SKIN).max(axis=2) < 8).sum()
            assert (hand_pixels > 1000) == (share >= VISIBLE)
    for camera in json.loads((tmp_path / "take01" / "cameras.json").read_text()).values():
        matrix = np.array(camera["world_to_camera"])
        assert np.linalg.det(matrix[:, :3]) == pytest.approx(1)
        assert matrix[:2] @ [0, 0, 0.17, 1] == pytest.approx([0, 0], abs=1e-6)  # it looks at the middle of the table


@pytest.mark.parametrize("cameras", [2, 3, 5])
def test_some_camera_sees_each_action_and_none_sees_most(cameras):
    scene = Scene(np.random.default_rng(cameras), cameras, 8)
    seen = np.array([[scene.visibility(camera, step) >= VISIBLE for camera in scene.cameras] for step in scene.steps])
    assert seen.any(axis=1).all()
    assert seen.mean(axis=0).max() <= 0.6


def test_uneven_takes_differ_in_the_number_of_their_steps_and_more_in_their_lengths():
    one, other = (Scene(np.random.default_rng(seed), 1, 40, uneven=True).steps for seed in (0, 1))
    lengths = [step.end - step.start for step in one]
    assert len(one) != len(other)
    assert max(lengths) > 3 * min(lengths)
