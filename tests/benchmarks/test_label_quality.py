"""The benchmark's own arithmetic and truth. No model is loaded."""

import numpy as np
import pytest
from scipy.stats import binomtest

from benchmarks.label_quality import parts
from benchmarks.label_quality.measures import Outcome, halves, outcomes, pair_accuracy, wilson
from benchmarks.label_quality.parts import Trial
from benchmarks.label_quality.rows import ROWS
from langview.config import load_settings
from langview.errors import InputError
from langview.video.sampling import FrameSpec
from tests.support.videos import frame_number, write_video


def take_with(folder, narrations):
    (folder / "t").mkdir(parents=True)
    for view in "ab":
        write_video(folder / "t" / f"{view}.mp4", seconds=2, first=0 if view == "a" else 100)
    (folder / "t" / "narrations.csv").write_text(narrations)
    return folder


def test_a_tie_counts_a_half_and_a_view_that_nobody_judged_makes_no_pair():
    trials = [Trial("t", clip, tuple("abcd"), ("a",), ("b", "c")) for clip in range(2)]
    scores = dict(zip(trials, np.array([[[3.0, 3, 1, 0]], [[1, 0, 2, 9]]]), strict=True))
    found = outcomes(trials, scores, "vote")
    assert [(each.wins, each.pairs, each.right, each.tied) for each in found] == [(1.5, 2, 0.5, True), (1, 2, 0, False)]
    assert pair_accuracy(found)[0] == 2.5 / 4
    assert halves(found) == ([found[1]], [found[0]])


@pytest.mark.parametrize(("wins", "count"), [(8, 10), (48, 48), (0, 5)])
def test_the_interval_is_wilsons(wins, count):
    assert wilson(wins / count, count) == pytest.approx(binomtest(wins, count).proportion_ci(method="wilson"), abs=1e-4)


def test_pairs_that_rise_and_fall_with_their_clip_count_as_one():
    found = [Outcome(("t", clip), 6.0 * (clip < 8), 6, 0, False, 0) for clip in range(10)]
    assert pair_accuracy(found) == pytest.approx((0.8, *wilson(0.8, 10)))


def test_a_swapped_view_shows_another_clip_and_each_spoiled_view_has_its_own_key(tmp_path):
    part = parts.spoiled(take_with(tmp_path / "in", "start,end,text\n0,1,one\n1,2,two\n"), tmp_path / "work")
    take, spec = part.takes["t"], FrameSpec(1, 64, "keep")
    views = {view.name: view for view in take.views}
    shown = {
        name: [frame_number(clip[0]) for clip in parts.view_frames(take, views[name], [0, 1], spec)]
        for name in ("a", "a/swapped")
    }
    assert shown == {"a": [5, 15], "a/swapped": [15, 5]}
    assert len({view.key for view in take.views}) == 10
    assert [len(part.groups[group]) for group in ("spoiled", "swapped", "held out")] == [12, 4, 6]


def test_a_judgement_of_a_view_that_is_not_there_is_refused(tmp_path):
    source = take_with(tmp_path / "in", "start,end,text,good,poor\n0,1,one,a,z\n")
    with pytest.raises(InputError, match="line 2: `good` and `poor` must each name some of a, b"):
        parts.judged(source, tmp_path / "work")


def test_the_default_settings_are_a_row():
    assert load_settings() in [row.settings for row in ROWS]
