from collections import Counter, defaultdict

import numpy as np
import pyarrow.parquet as pq
import pytest

from langview.datasets.clips import mean_gap, mean_of_gaps, narrated_clips, window_clips
from langview.datasets.plan import Narration
from langview.datasets.splits import assign_splits


def moments(*times):
    return [Narration(time, None, f"narration {index}") for index, time in enumerate(times)]


def test_a_timestamp_reaches_beta_over_two_alpha_and_stops_at_neighbours_and_ends():
    take = moments(0.5, 3, 3.25, 9.5)
    assert mean_gap(take) == 3
    assert mean_of_gaps([take, moments(1, 2), moments(5)]) == 2
    spans = [clip.span for clip in narrated_clips(take, alpha=2, duration=10)]
    assert spans == [(0, 1.25), (2.25, 3.25), (3, 4), (8.75, 10)]


def test_narrations_of_one_moment_are_references_of_one_clip():
    (clip,) = narrated_clips(moments(4, 4), alpha=None, duration=10)
    assert (clip.span, clip.narrations) == ((3.5, 4.5), ("narration 0", "narration 1"))


def test_the_rule_gives_the_papers_own_clips(sample_data):
    takes = defaultdict(list)
    for row in pq.read_table(sample_data / "ego_exo4d_scores/clips.parquet").to_pylist():
        takes[row["take"]].append(row)
    same = []
    for rows in takes.values():
        theirs = {row["timestamp"]: (row["start"], row["end"]) for row in rows}
        # The authors divide a take's length by its timestamps, not by its gaps, and their alpha is 1.866.
        alpha = 1.866 * len(theirs) / max(len(theirs) - 1, 1)
        ours = narrated_clips([Narration(time, None, repr(time)) for time in theirs], alpha, 1e6)
        same += [np.allclose(clip.span, theirs[float(text)], atol=0.005) for clip in ours for text in clip.narrations]
    assert np.mean(same) > 0.995


@pytest.mark.parametrize(("duration", "ends"), [(0.3, [0.3]), (4.4, [2, 4.4]), (5.5, [2, 4, 5.5])])
def test_windows_cover_a_take_and_leave_no_sliver(duration, ends):
    assert [clip.span for clip in window_clips(duration, 2)] == list(zip([0, *ends], ends, strict=False))


@pytest.mark.parametrize(("count", "expected"), [(5, [3, 1, 1]), (100, [80, 10, 10])])
def test_takes_are_split_eight_to_one_to_one(count, expected):
    splits = assign_splits([f"take{index}" for index in range(count)], {})
    assert [Counter(splits.values())[name] for name in ("train", "val", "test")] == expected
    assert splits["take0"] == "train"
