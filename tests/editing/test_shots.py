import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from langview.editing.shots import NO_VIEW, best_views, plan_shots, standardised

NAN = float("nan")


def worth(views, edges, gains, costs, min_length, max_length):
    """Rank a choice of views: the fewest short shots, then the least time over, then the gain less the cuts."""
    short, over, value, cell = 0, 0, 0.0, 0
    for view, cells in itertools.groupby(views):
        stop = cell + len(list(cells))
        if view != NO_VIEW:
            short += edges[stop] - edges[cell] < min_length
            over += max(0, edges[stop] - edges[cell] - max_length) if max_length else 0
            value += gains[cell:stop, view].sum() - (costs[cell] if cell and views[cell - 1] != NO_VIEW else 0)
        cell = stop
    return -short, -over, value


@st.composite
def small_problems(draw):
    cells, views = draw(st.integers(1, 7)), draw(st.integers(1, 3))
    anew = {"fill": st.nothing()}
    gains = draw(arrays(float, (cells, views), elements=st.sampled_from([*range(-4, 5), NAN, NAN]), **anew))
    edges = np.cumsum(draw(arrays(np.int64, cells + 1, elements=st.integers(1, 3), **anew)))
    costs = draw(arrays(float, cells + 1, elements=st.sampled_from([0, 0.5, 1, 3]), **anew))
    least = draw(st.integers(0, 7))
    return edges, gains, costs, least, draw(st.none() | st.integers(max(least, 1), least + 4))


@settings(max_examples=300)
@given(small_problems())
def test_the_plan_is_as_good_as_the_best_of_all_possible_plans(problem):
    options = [np.flatnonzero(~np.isnan(row)).tolist() or [NO_VIEW] for row in problem[1]]
    planned = best_views(*problem).tolist()
    assert all(view in possible for view, possible in zip(planned, options, strict=True))
    assert worth(planned, *problem) == max(worth(views, *problem) for views in itertools.product(*options))


def plan(clips, seconds, min_shot=0.0, cost=0.0, dark=(), max_shot=None):
    """Plan at 10 frames a second. Each clip is its start, its end and its views' scores."""
    rows = np.array(clips, float)
    allowed = np.ones((round(seconds * 10), rows.shape[1] - 2), bool)
    for view, first, stop in dark:
        allowed[first:stop, view] = False
    return plan_shots(rows[:, :2], standardised(rows[:, None, 2:]), allowed, 10, min_shot, cost, max_shot)


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 30), st.permutations([0, 1, 50])), min_size=1, max_size=8))
def test_with_no_minimum_each_clip_shows_its_best_view(layout):
    clips, frame = [], 0
    for gap, length, scores in layout:
        clips.append(((frame + gap) / 10, (frame + gap + length) / 10, *scores))
        frame += gap + length
    shown = np.concatenate([[view] * (stop - first) for first, stop, view in plan(clips, frame / 10)])
    for start, end, *scores in clips:
        assert set(shown[round(start * 10) : round(end * 10)]) == {np.argmax(scores)}


def test_a_shot_runs_on_through_a_gap_until_the_next_clip_starts():
    assert plan([(1, 3, 1, 0), (6.3, 8, 0, 1)], 10, min_shot=2, cost=0.5) == [(0, 63, 0), (63, 100, 1)]


def test_a_brief_win_is_not_worth_a_whole_minimum_shot():
    assert plan([(0, 5, 1, 0), (5, 5.5, 0, 1), (5.5, 10, 1, 0)], 10, min_shot=2) == [(0, 100, 0)]


def test_a_cut_is_made_only_where_it_gains_more_than_it_costs():
    clips = [(0, 6, 1, 0), (6, 8, 0, 1)]  # standardised to 1 and -1, so the cut gains 2 x 2 s
    assert plan(clips, 8, cost=3.9) == [(0, 60, 0), (60, 80, 1)]
    assert plan(clips, 8, cost=4.1) == [(0, 80, 0)]


def test_a_shot_leaves_a_camera_early_enough_for_the_next_to_be_long_enough():
    assert plan([(0, 10, 1, 0)], 10, min_shot=2, dark=[(0, 93, 100)]) == [(0, 80, 0), (80, 100, 1)]


def test_a_shot_at_its_maximum_cuts_away_for_the_minimum_to_the_next_best_view():
    assert plan([(0, 14, 9, 0, 5)], 14, min_shot=2, max_shot=6) == [(0, 60, 0), (60, 80, 2), (80, 140, 0)]


def test_limits_that_leave_one_plan_off_the_grid_still_find_it():
    shots = plan([(0, 14.7, 1, 0)], 14.7, min_shot=2.1, max_shot=2.1)
    assert shots == [(21 * index, 21 * index + 21, index % 2) for index in range(7)]


def test_a_shot_runs_over_the_maximum_only_while_no_other_view_has_a_picture():
    shots = plan([(0, 14, 1, 0)], 14, min_shot=1, max_shot=3, dark=[(1, 20, 120)])
    assert (20, 120, 0) in shots
    assert sorted(stop - first for first, stop, _ in shots)[-2] <= 30


def test_frames_that_no_camera_recorded_belong_to_no_shot():
    assert plan([(0, 5, 1, 0)], 5, min_shot=2, dark=[(0, 10, 50), (1, 0, 20)]) == [(0, 10, 0), (20, 50, 1)]


def test_a_take_shorter_than_the_minimum_is_one_shot_of_its_best_view():
    assert plan([(0, 0.5, 1, 0), (0.5, 1.5, 0, 1)], 1.5, min_shot=2) == [(0, 15, 1)]


def test_a_clip_of_no_length_counts_and_one_past_the_end_does_not():
    assert plan([(1, 1, 0, 1), (7, 9, 5, 0)], 5) == [(0, 50, 1)]


def test_standardising_makes_captioners_on_any_scale_count_alike():
    small, large = [[0.2, 0.4], [0.9, 0.7]], [[-300, -100], [-50, 150]]
    assert standardised(np.stack([small, large], axis=1)) == pytest.approx(np.array([[-1, 1], [0, 0]]))


def test_equal_scores_prefer_no_view_and_a_view_without_a_score_ranks_last():
    scores = np.array([[0.1, 0.1, 0.1, NAN], [NAN] * 4])[:, None]
    np.testing.assert_array_equal(standardised(scores), [[0, 0, 0, -1], [NAN] * 4])
