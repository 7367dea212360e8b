"""The benchmarks' arithmetic and their checks. No time is asserted."""

import numpy as np
import pytest

from benchmarks.peers import frames
from benchmarks.peers.inputs import Inputs
from benchmarks.peers.race import Disagreement, Race, require, run


def lasting(*seconds, result=0):
    times = iter(seconds)
    return lambda: (next(times), result)


def equal(ours, theirs):
    require(ours == theirs, "they differ")


def test_the_ratio_is_the_median_over_repeats_against_the_fastest_peer():
    found = run(Race("", lasting(1, 2, 1), {"slow": lasting(9, 9, 9), "quick": lasting(3, 4, 7)}, equal, repeats=3))
    assert (found["peer"], found["ratio"], found["low"], found["high"]) == ("quick", 3, 2, 7)


def test_a_peer_with_another_result_gives_no_ratio():
    with pytest.raises(Disagreement, match="odd: they differ"):
        run(Race("", lasting(1), {"same": lasting(2), "odd": lasting(5, result=1)}, equal, repeats=1))


def test_a_looped_video_repeats_its_frames_and_other_frames_are_told_apart(sample_data, tmp_path):
    inputs = Inputs(sample_data / "footage" / "desk", tmp_path, tmp_path, 0)
    view = inputs.take.views[0]
    looped = inputs.looped(view, 20)
    assert looped.duration == pytest.approx(2 * view.duration)
    ours = frames.ours(view, [(5, 5.5)])
    np.testing.assert_array_equal(frames.ours(looped, [(view.duration + 5, view.duration + 5.5)]), ours)
    frames._same_frames(ours, frames.with_pyav(view, [(5, 5.5)]))
    with pytest.raises(Disagreement):
        frames._same_frames(ours, frames.with_pyav(view, [(5.07, 5.57)]))
