import numpy as np
import pytest

from langview.metrics.significance import agreement, krippendorff_alpha, sign_test


def test_the_sign_test_is_exact_and_leaves_ties_out():
    votes = np.array([[1, 0, 0]] * 8 + [[0, 1, 0]] * 2 + [[0, 0, 1]] * 5)
    assert sign_test(votes) == sign_test(votes[:, [1, 0, 2]]) == 2 * (1 + 10 + 45) / 1024
    assert sign_test(np.array([[0, 0, 3], [1, 1, 0]])) == sign_test(np.array([[1, 0, 0], [0, 1, 0]])) == 1


def test_more_judges_of_the_same_pairs_are_not_more_evidence():
    votes = np.array([[1, 0, 0]] * 3)
    assert sign_test(10 * votes) == sign_test(votes) == 0.25


def test_agreement_is_the_share_of_two_judges_who_answer_alike():
    assert agreement(np.array([[3, 0, 0], [2, 1, 0], [1, 0, 0]])) == pytest.approx((1 + 1 / 3) / 2)
    assert agreement(np.array([[1, 0, 0]])) is None


def test_alpha_equals_a_worked_case_with_missing_answers():
    # 7 paired values: 4 wins, 2 losses, 1 tie. Unlike pairs weigh 2/1 + 4/2 = 4, against (49 - 16 - 4 - 1)/6 by chance.
    votes = np.array([[2, 0, 0], [0, 1, 1], [2, 1, 0], [0, 0, 1]])
    assert krippendorff_alpha(votes) == pytest.approx(1 - 4 / (28 / 6))
    assert krippendorff_alpha(np.array([[2, 0, 0], [0, 3, 0]])) == 1
    assert krippendorff_alpha(np.array([[2, 0, 0], [2, 0, 0]])) is None
    assert krippendorff_alpha(np.array([[1, 0, 0]])) is None
