import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from langview.metrics import soda
from langview.metrics.segments import Segments, iou
from langview.models.steps import pooling
from langview.models.steps.card import UNKNOWN, Vocabulary
from langview.models.steps.features import first_alike
from langview.models.steps.pooling import change_points, without_pauses
from langview.models.steps.predicting import first_sentence

POSTER = np.array([[0.26, 0.32, 0, 0], [0.13, 0.49, 0.21, 0], [0, 0, 0, 0.75]])
TABLES = arrays(
    float, array_shapes(min_dims=2, max_dims=2, max_side=5), elements=st.sampled_from([0, 0.1, 0.25, 0.6, 1])
)


def test_the_posters_proposal_and_overlap_examples():
    assert soda.proposal_rates(POSTER, (0.3,)) == (0.5, 1.0)
    assert soda.mean_best(POSTER) == pytest.approx(0.52)


def test_the_posters_table_and_traceback():
    expected = [[0.26, 0.32, 0.32, 0.32], [0.26, 0.75, 0.75, 0.75], [0.26, 0.75, 0.75, 1.5]]
    assert soda.soda_table(POSTER)[1:, 1:] == pytest.approx(np.array(expected))
    assert soda.matched_pairs(POSTER) == [(0, 0), (1, 1), (2, 3)]
    assert soda.soda_rates(POSTER) == pytest.approx((1.5 / 4, 1.5 / 3, 3 / 7))


@pytest.mark.parametrize(
    ("predicted", "pairs", "f1"),
    [([[1, 9], [1, 4], [4, 8]], [(0, 1), (1, 2)], 0.28), ([[1, 4], [1, 9], [4, 8]], [(0, 0), (1, 1)], 0.30)],
)
def test_equal_starts_keep_their_order_as_in_the_posters_two_examples(predicted, pairs, f1):
    ious = iou(np.array([[2.0, 5], [7, 9]]), Segments.of(predicted).spans)
    assert soda.matched_pairs(ious) == pairs
    assert soda.soda_rates(ious).f1 == pytest.approx(f1)


@given(TABLES)
def test_the_table_agrees_with_brute_force(gains):
    best = max(
        gains[rows, columns].sum()
        for size in range(1, min(gains.shape) + 1)
        for rows in itertools.combinations(range(gains.shape[0]), size)
        for columns in itertools.combinations(range(gains.shape[1]), size)
    )
    pairs = soda.matched_pairs(gains)
    assert soda.matched_gain(gains) == pytest.approx(best)
    assert sum(gains[pair] for pair in pairs) == pytest.approx(best)
    assert all(one[0] < other[0] and one[1] < other[1] for one, other in itertools.pairwise(pairs))


def test_an_iou_at_the_threshold_does_not_pass_it_and_jaccard_is_over_the_prediction():
    assert soda.overlap(np.array([[0.0, 10]]), np.array([[0.0, 5]])) == (0.25, 0.25, 0.5, 1.0)


def test_reversed_and_empty_spans_overlap_nothing():
    assert not iou(np.array([[0.0, 10], [4, 4]]), np.array([[8.0, 2], [4, 4]])).any()


@given(arrays(float, (7, 2), elements=st.integers(-3, 3)), st.integers(1, 3))
def test_change_points_agree_with_brute_force(features, shortest):
    def scatter(part):
        return np.square(part - part.mean(0)).sum()

    price = max(0.1 * scatter(features), np.median(np.square(np.diff(features, axis=0)).sum(1)))

    def cost(edges):
        return sum(scatter(features[first:stop]) + price for first, stop in itertools.pairwise(edges))

    every = ([0, *cuts, 7] for count in range(7) for cuts in itertools.combinations(range(1, 7), count))
    found = change_points(features, 0.1, shortest)
    assert np.diff(found).min() >= shortest
    assert cost(found) == pytest.approx(min(cost(edges) for edges in every if np.diff(edges).min() >= shortest))


def test_change_points_find_steps_and_leave_noise_and_stillness_whole():
    noise = np.random.default_rng(0).normal(0, 0.1, (30, 40))
    assert change_points(noise + np.eye(40)[[0] * 4 + [1] * 17 + [0] * 9] * 3, 0.03) == [0, 4, 21, 30]
    assert change_points(noise, 0.01) == change_points(np.ones((30, 2)), 0.01) == [0, 30]


def test_resampling_averages_what_lies_between_the_edges():
    features = np.array([[0.0], [3], [9]])
    assert pooling.resample(features, pooling.evenly(2))[:, 0] == pytest.approx([1, 7])
    assert pooling.resample(features, pooling.evenly(6))[:, 0] == pytest.approx([0, 0, 3, 3, 9, 9])


def test_views_are_weighed_by_the_nearest_scores_whatever_their_scale():
    windows, scores = np.array([[0.0, 1], [4, 5], [8, 9]]), np.array([[3.0, 1, np.nan], [np.nan] * 3, [1, 3, np.nan]])
    weights = pooling.weights_from_scores([(0, 5), (5, 6), (6, 7)], scores, windows)
    assert weights.argmax(1).tolist() == [0, 0, 1]
    assert pooling.weights_from_scores([(0, 5), (5, 6), (6, 7)], 100 * scores - 900, windows) == pytest.approx(weights)
    present = np.array([[True, False, True], [False, False, True], [False] * 3])
    assert pooling.shares_of(weights, present).tolist() == [[1, 0, 0], [0, 0, 1], [0, 0, 0]]


def test_only_a_picture_that_stands_still_is_taken_for_an_earlier_one():
    still = np.full((1, 30, 30, 3), 100, np.uint8)
    speck = still.copy()
    speck[0, 13:15, 13:15] = 180
    assert first_alike([still, speck, still + 5, still + 10, speck + 1]) == [0, 1, 0, 3, 1]


@pytest.mark.parametrize("sentence", ["chop 2 onions", "émincer l oignon", "нарезать лук", "切洋葱"])
def test_a_sentence_comes_back_from_its_numbers(sentence):
    vocabulary = Vocabulary(["chop", "2", "onions", "émincer", "l", "oignon", "нарезать", "лук", *"切洋葱"])
    assert vocabulary.decode([*vocabulary.encode(sentence), 2]) == sentence
    assert vocabulary.encode("stir")[0] == UNKNOWN


def test_pauses_are_no_part_of_a_step_but_a_long_usual_look_is_one():
    features = np.array([0, 3, 3, 0, 0, 0, 0, 2, 0, 2, *[0] * 6], float)[:, None]
    assert without_pauses(features, [0, 4, 6, 10, 16]) == [(1, 3), (7, 10), (10, 16)]
    assert without_pauses(0 * features, [0, 16]) == [(0, 16)]


def test_a_summary_is_the_captions_first_sentence():
    assert first_sentence(" Mr. Li pours 1.5 l of\nmilk. The jug is on the") == "Mr. Li pours 1.5 l of milk."
