import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from langview.labeling.consensus import RULES, borda, mean_standardised, vote

NAN = np.nan
some_scores = arrays(
    float, array_shapes(min_dims=3, max_dims=3, max_side=4), elements=st.sampled_from([0, 1, 2.5, NAN])
)


def best(rule, *captioners):
    return np.flatnonzero(rule(np.array([captioners], float))[0]).tolist()


@pytest.mark.parametrize(
    ("captioners", "expected"),
    [
        ([[1, 3, 2]], [1]),
        ([[3, 3, 2]], [0, 1]),
        ([[3, 0, 0], [0, 3, 0], [0, 3, 0]], [1]),
        ([[3, 3, 0], [0, 3, 3], [3, 0, 0]], [0, 1]),
        ([[0, 0, 3], [0, 3, 0], [3, 0, 0]], [2]),
        ([[NAN, NAN, NAN], [0, 3, 0], [3, 0, 0]], [1]),
        ([[NAN, -5, -7]], [1]),
        ([[1, 1, 1]], [0, 1, 2]),
        ([[NAN, NAN]], []),
    ],
)
def test_votes_follow_the_paper(captioners, expected):
    assert best(vote, *captioners) == expected


def test_borda_prefers_the_view_that_is_always_near_the_top():
    # Points: 3 + 0 + 0, 2 + 2 + 2, 1 + 3 + 1 and 0 + 1 + 3.
    assert best(borda, [9, 3, 2, 1], [0, 5, 6, 1], [0, 5, 1, 6]) == [1]


def test_a_captioner_with_a_larger_scale_gets_no_larger_say():
    assert best(mean_standardised, [1000, 0], [0, 0.01], [0, 0.01]) == [1]


@pytest.mark.parametrize("rule", RULES.values())
@given(scores=some_scores)
def test_a_label_has_only_readable_views_and_follows_their_order(rule, scores):
    marks = rule(scores)
    readable = ~np.isnan(scores).all(axis=1)
    assert not (marks & ~readable).any()
    assert (marks.any(axis=1) == readable.any(axis=1)).all()
    assert (rule(scores[..., ::-1]) == marks[..., ::-1]).all()


@pytest.mark.parametrize("rule", [vote, borda])
def test_the_authors_scores_tie_as_often_as_published(rule, sample_data):
    scores = np.array(pq.read_table(sample_data / "ego_exo4d_scores" / "clips.parquet")["scores"].to_pylist())
    counts = np.bincount(rule(scores[:, None]).sum(axis=1))[1:].tolist()
    assert counts == [13471, 3072, 1660, 1275, 1132]
