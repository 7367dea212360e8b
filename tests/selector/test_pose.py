import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from langview.models.selector.pose import ANGLES, UNKNOWN, bin_angles, bin_counts, pose_targets
from tests.support.selectors import ring_pose

SIZES = st.sampled_from([7, 15, 25, 30, 45, 50, 60, 72.5, 90, 100, 180])
SEEDS = st.integers(0, 2**32 - 1)


def camera(at, yaw=0.0, pitch=0.0):
    to_camera = Rotation.from_euler("YX", [yaw, pitch], degrees=True).as_matrix().T
    return np.column_stack([to_camera, -to_camera @ at])


def seen_from_the_origin(other, degrees=30):
    return dict(zip(ANGLES, pose_targets(np.stack([camera([0, 0, 0]), other]), degrees).bins[0, 1], strict=True))


def test_a_camera_to_the_right_that_looks_left_and_down():
    # Twelve bins go round from 0, so 90 is bin 3 and -90 bin 9. Seven go up from -90, so level is bin 3.
    assert seen_from_the_origin(camera([2, -1.2, 0], yaw=-90, pitch=-30)) == {
        "yaw": 9,
        "pitch": 2,
        "roll": 0,
        "azimuth": 3,
        "elevation": 4,  # atan(1.2 / 2) is 31 degrees, and y points down
    }


def test_the_direction_is_in_the_axes_of_the_first_camera():
    targets = pose_targets(np.stack([camera([1, 0, 0], yaw=90), camera([4, 0, 0])]), 30)
    np.testing.assert_allclose(targets.displacement[0, 1], [0, 0, 3], atol=1e-12)
    np.testing.assert_allclose(targets.displacement[1, 0], [-3, 0, 0], atol=1e-12)


@given(st.floats(1, 180))
def test_a_camera_behind_and_one_in_front_get_different_bins(degrees):
    front, behind = (seen_from_the_origin(camera([0, 0, ahead]), degrees)["azimuth"] for ahead in (1, -1))
    assert front != behind


@given(SEEDS, SIZES, st.booleans())
def test_moving_or_turning_the_whole_rig_leaves_the_targets_alone(seed, degrees, is_square):
    random = np.random.default_rng(seed)
    if is_square:  # its angles lie on the very edges of some bins, and one camera is straight above another
        rig = np.stack([*(ring_pose(view, 4) for view in range(4)), camera([0, -1, -2])])
    else:
        rig = np.concatenate([Rotation.random(4, random).as_matrix(), random.normal(size=(4, 3, 1))], axis=2)
    motion = np.eye(4)
    motion[:3] = np.column_stack([Rotation.random(None, random).as_matrix(), random.normal(size=3) * 100])
    before, after = pose_targets(rig, degrees), pose_targets(rig @ motion, degrees)
    np.testing.assert_array_equal(after.bins, before.bins)
    np.testing.assert_allclose(after.displacement, before.displacement, atol=1e-9)


@pytest.mark.parametrize(
    ("degrees", "round_", "upward"), [(30, 12, 7), (50, 8, 5), (7, 52, 27), (100, 4, 3), (60, 6, 3)]
)
def test_every_bin_of_any_size_is_used_and_none_is_wider_than_asked(degrees, round_, upward):
    assert bin_counts(degrees) == [round_, upward, round_, round_, upward]
    full = np.linspace(-180, 180, 3601)
    bins = bin_angles(np.stack([full, full / 2, full, full, full / 2], axis=1), degrees)
    assert [sorted(set(column)) for column in bins.T.tolist()] == [list(range(count)) for count in bin_counts(degrees)]
    assert bins[0, 0] == bins[-1, 0]
    assert np.bincount(bins[1:, 0]).max() == 10 * degrees


def test_unknown_poses_and_the_direction_to_oneself_are_masked():
    bins = pose_targets(np.stack([camera([0, 0, 0]), camera([1, 0, 0]), np.full((3, 4), np.nan)]), 30).bins
    assert bins[0, 0].tolist() == [0, 3, 0, UNKNOWN, UNKNOWN]
    assert (bins[0, 1] != UNKNOWN).all()
    assert (bins[2] == UNKNOWN).all() and (bins[:, 2] == UNKNOWN).all()
