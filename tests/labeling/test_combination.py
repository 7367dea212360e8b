"""Combining scorers and the cascade's rule, on arrays of clips x sources x views."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from langview.labeling.combination import Combination, Source, contenders
from langview.scores import PRIOR_CLIPS, take_units, weighted_mean

NAN = np.nan
CHEAP, COSTLY = Source("motion", unit=1.0), Source("likelihood", unit=1.0, is_costly=True)
SCORES = arrays(np.float64, (5, 2, 4), elements=st.integers(-20, 20).map(float))


def test_each_source_counts_by_its_weight_whatever_its_scale():
    scores = np.array([[[1.0, 3.0], [500.0, 100.0]]])
    assert weighted_mean(scores, [3, 1], [None, None]).tolist() == [[-0.5, 0.5]]


def test_the_unit_moves_from_the_typical_one_to_the_takes_own_as_clips_are_added():
    clip = [[-3.0, 3.0]]
    assert take_units(np.array([clip]), [1.0]) == pytest.approx(((9 + PRIOR_CLIPS) / (1 + PRIOR_CLIPS)) ** 0.5)
    assert take_units(np.array([clip] * 10_000), [1.0]) == pytest.approx(3, abs=0.01)
    assert take_units(np.array([[[5.0, NAN]]]), [2.0]) == pytest.approx(2)


def test_a_missing_score_counts_as_the_clips_lowest_and_a_view_with_none_has_no_score():
    (combined,) = weighted_mean(np.array([[[0, 0, 0, NAN], [1, 3, NAN, NAN]]]), [1, 1], [None, None])
    np.testing.assert_array_equal(combined, [-0.5, 0.5, -0.5, NAN])


@pytest.mark.parametrize(("rule", "sources"), [("weighted", [CHEAP, COSTLY]), ("vote", [COSTLY, COSTLY])])
def test_in_a_take_of_one_clip_the_confidence_follows_the_gap(rule, sources):
    def confidence(gap):
        return Combination(sources, rule).decide(np.array([[[0.0, gap]] * 2])).confidence[0]

    assert confidence(0) == 0 < confidence(0.01) < 0.02
    assert confidence(0.01) < confidence(0.5) < confidence(2) < confidence(20)
    assert confidence(20) > 0.7


@pytest.mark.parametrize(
    ("combined", "expected"),
    [
        ([1.0, 0.5, 0.4], [True, True, False]),
        ([1.0, 0.4, 0.4], [False, False, False]),
        ([1.0, NAN, 0.9], [True, False, True]),
        ([1.0, NAN, NAN], [False, False, False]),
        ([NAN, NAN, NAN], [True, True, True]),
    ],
)
def test_only_views_near_the_leader_contend_and_only_where_the_clip_is_in_doubt(combined, expected):
    assert contenders(np.array([combined]), 0.5).tolist() == [expected]


@pytest.mark.parametrize("rule", ["weighted", "vote", "borda", "mean"])
@given(scores=SCORES)
def test_a_dropped_view_is_in_no_label_and_ranks_below_all_that_stayed(rule, scores):
    cascade = Combination([CHEAP, COSTLY], rule, margin=0.7)
    cheap = cascade.cheap_mean(scores)
    dropped = cheap < cheap.max(axis=1, keepdims=True) - 0.7

    best, _, weighted = cascade.decide(scores)

    assert np.isfinite(weighted).all() and best.any(axis=1).all() and not (best & dropped).any()
    assert (np.where(dropped, weighted, -np.inf).max(axis=1) < np.where(dropped, np.inf, weighted).min(axis=1)).all()


@given(scores=SCORES)
def test_what_a_captioner_once_said_of_a_dropped_view_changes_nothing(scores):
    cascade = Combination([CHEAP, COSTLY], margin=0.7)
    never_asked = np.where(cascade.asked(scores), scores, NAN)
    np.testing.assert_equal(tuple(cascade.decide(scores)), tuple(cascade.decide(never_asked)))


def test_the_captioner_decides_between_views_that_the_cheap_scorers_hardly_tell_apart():
    scores = np.array([[[1.0, 0.9, -2.0], [-9.0, -5.0, 0.0]]])
    assert Combination([CHEAP, COSTLY], margin=0.5).decide(scores).best.tolist() == [[False, True, False]]
