import math

import numpy as np
import pytest
import torch

from langview.models.selector.layers import losses
from langview.models.selector.pose import UNKNOWN
from langview.models.selector.task import soft_targets
from langview.scores import standardised_means


def test_the_view_loss_is_the_least_cross_entropy_over_the_best_views():
    log_p = torch.tensor([[0.5, 0.3, 0.2]] * 2).log()
    best = torch.tensor([[False, True, True], [False, False, True]])
    assert losses.least_cross_entropy(log_p, best).tolist() == pytest.approx([-math.log(0.3), -math.log(0.2)])


def test_a_missing_view_gets_no_probability():
    log_p = losses.log_probabilities(torch.tensor([[0.0, 50.0, math.log(3)]]), torch.tensor([[True, False, True]]))
    assert log_p.exp()[0].tolist() == pytest.approx([0.25, 0, 0.75])


def test_the_pose_loss_averages_over_known_angles_and_then_over_known_pairs():
    bins = torch.full((2, 2, 2, 2), UNKNOWN)
    bins[0, 0, 1], bins[0, 0, 0] = torch.tensor([1, 3]), torch.tensor([0, UNKNOWN])
    found = losses.pose_loss(torch.zeros(2, 2, 2, 6), bins, [2, 4])
    assert found.tolist() == pytest.approx([((math.log(2) + math.log(4)) / 2 + math.log(2)) / 2, 0])


def test_exact_displacement_is_one_more_term_of_its_pair():
    bins, displacement = torch.full((1, 2, 2, 5), UNKNOWN), torch.full((1, 2, 2, 3), math.nan)
    bins[0, 0, 1], displacement[0, 0, 1] = 0, torch.tensor([3.5, 0, 0])
    outputs = torch.zeros(1, 2, 2, 5, requires_grad=True)
    found = losses.pose_loss(outputs, bins, [2], displacement)
    assert found.item() == pytest.approx((math.log(2) + (3.5 - 0.5) / 3) / 2)
    found.backward()
    assert outputs.grad.isfinite().all()


def test_pose_accuracy_leaves_out_a_view_against_itself():
    bins = torch.tensor([[[[0], [1]], [[0], [0]]]])
    assert [int(count) for count in losses.pose_hits(torch.tensor([1.0, 0.0]).expand(1, 2, 2, 2), bins, [2])] == [1, 2]


def test_soft_targets_are_a_softmax_over_the_scored_views():
    scores = np.array([[0, 0.5 * math.log(3), np.nan], [np.nan] * 3], np.float32)
    np.testing.assert_allclose(soft_targets(scores, 0.5), [[0.25, 0.75, 0], [0, 0, 0]], rtol=1e-6)


def test_each_captioner_counts_alike_whatever_its_scale():
    scores = np.array([[[-100, -300, np.nan], [0.2, 0.1, np.nan], [5, 5, np.nan]]])
    np.testing.assert_allclose(standardised_means(scores), [[2 / 3, -2 / 3, np.nan]], rtol=1e-6)
