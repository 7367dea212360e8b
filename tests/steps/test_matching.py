import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from langview.config.steps import StepsSettings
from langview.metrics.segments import Segments, iou
from langview.models.steps import augment, losses
from langview.models.steps.losses import hungarian, in_order, soft_total
from langview.models.steps.network import Proposals, choose, mixing_matrix


def costs_in_order(costs):
    rows = np.arange(len(costs))
    return np.array([costs[rows, own].sum() for own in itertools.combinations(range(costs.shape[1]), len(costs))])


@pytest.mark.parametrize(
    ("predicted", "by_hungarian", "by_soda"),
    [([[1, 9], [1, 4], [4, 8]], [1, 0], [1, 2]), ([[1, 4], [1, 9], [4, 8]], [0, 1], [0, 1])],
)
def test_the_posters_matching_examples(predicted, by_hungarian, by_soda):
    costs = -iou(np.array([[2.0, 5], [7, 9]]), np.array(predicted, float))
    assert hungarian(costs).tolist() == by_hungarian
    assert in_order(costs).tolist() == by_soda


def soft_loss(predicted, logits, gamma=0.001):
    spans = torch.tensor([predicted], dtype=torch.float32) / 10
    proposals = Proposals(spans, logits, torch.zeros(1, 4), torch.zeros(1, 3, 1))
    truth = losses.Truth(torch.tensor([[[0.2, 0.5], [0.7, 0.9]]]), torch.tensor([2]), torch.ones(1))
    return losses.match(proposals, truth, "softsoda", gamma)[1]["soda_loss"][0]


@pytest.mark.parametrize(
    ("predicted", "last_cell"), [([[1, 9], [1, 4], [4, 8]], -0.5 - 0.2), ([[1, 4], [1, 9], [4, 8]], -0.5 - 0.25)]
)
def test_the_soft_table_ends_at_the_sum_of_the_posters_pairs(predicted, last_cell):
    costs = torch.tensor(-iou(np.array([[2.0, 5], [7, 9]]), np.array(predicted, float)))
    assert soft_total(costs[None], torch.tensor([2]), 0.001).item() == pytest.approx(last_cell)
    # Training sorts by centre, which puts both examples in the second one's order.
    assert soft_loss(predicted, torch.zeros(1, 3)).item() == pytest.approx((-0.5 - 0.25) / 2)


def test_the_soft_loss_is_the_iou_alone_whatever_the_confidence_or_the_gap():
    logits = torch.tensor([[9.0, -3, 30]], requires_grad=True)
    loss = soft_loss([[2, 4], [0, 1], [5, 6]], logits)
    assert loss.item() == pytest.approx(-2 / 3 / 2)
    assert not loss.requires_grad


def test_the_soft_weight_is_in_a_key_only_where_it_was_changed():
    assert "soft_weight" not in StepsSettings(soft_weight=1).recipe()
    assert StepsSettings.model_validate(StepsSettings(soft_weight=4).recipe()).soft_weight == 4


@given(st.integers(1, 4), st.integers(0, 3), st.integers(0, 99))
def test_both_tables_agree_with_brute_force_and_match_every_step(steps, spare, seed):
    costs = np.random.default_rng(seed).integers(-3, 4, (steps, steps + spare)).astype(float)
    columns, every = in_order(costs), costs_in_order(costs)
    assert (np.diff(columns) > 0).all()
    assert costs[np.arange(steps), columns].sum() == every.min()
    soft = soft_total(torch.tensor(costs)[None], torch.tensor([steps]), 0.7)
    assert soft.item() == pytest.approx(-0.7 * np.log(np.exp(-every / 0.7).sum()), abs=1e-9)


def test_softsoda_passes_a_gradient_check_on_a_ragged_batch():
    costs = torch.tensor(np.random.default_rng(0).normal(size=(3, 3, 5)), requires_grad=True)
    assert torch.autograd.gradcheck(lambda table: soft_total(table, torch.tensor([3, 1, 2]), 0.3), costs)


def test_softsoda_tends_to_soda_as_gamma_falls():
    costs, counts = np.random.default_rng(1).normal(size=(2, 4, 9)), [4, 2]
    hard = np.zeros_like(costs)
    for video, count in enumerate(counts):
        hard[video, np.arange(count), in_order(costs[video, :count])] = 1
    table, gaps = torch.tensor(costs, dtype=torch.float32, requires_grad=True), []
    for gamma in (3, 1, 0.1, 0.01, 0.001):
        soft = soft_total(table, torch.tensor(counts), gamma).sum()
        gaps.append((hard * costs).sum() - soft.item())
    assert gaps == sorted(gaps, reverse=True)
    assert gaps[-1] == pytest.approx(0, abs=1e-3)
    assert torch.autograd.grad(soft, table)[0].numpy() == pytest.approx(hard, abs=0.01)


@pytest.mark.parametrize(("matcher", "queries"), [("hungarian", [0, 1]), ("soda", [0, 2]), ("softsoda", [0, 2])])
def test_queries_are_sorted_whole_by_centre(matcher, queries):
    # The long query suits the later step best, but its centre lies before that of the earlier step's own.
    spans = torch.tensor([[[0.5, 0.6], [0.02, 0.98], [0.57, 0.59]]])
    proposals = Proposals(spans, torch.zeros(1, 3), torch.zeros(1, 4), torch.zeros(1, 3, 1))
    truth = losses.Truth(torch.tensor([[[0.5, 0.6], [0.6, 1.0]]]), torch.tensor([2]), torch.ones(1))
    pairs, sums = losses.match(proposals, truth, matcher, 0.01)
    assert pairs.queries.tolist() == queries
    second = 0.38 / 0.98 if matcher == "hungarian" else -0.01 / 0.43
    assert [part.item() for part in sums["giou_loss"]] == pytest.approx([1 - second, 2])
    assert sums["class_loss"][0].item() == pytest.approx((2 * 0.25 + 0.75) * 0.25 * np.log(2))
    assert ("soda_loss" in sums) == (matcher == "softsoda")


def test_deformable_sampling_agrees_with_grid_sample():
    torch.manual_seed(0)
    sizes, places, weights = (7, 4), 1.4 * torch.rand(5, 2, 3) - 0.2, torch.rand(5, 2, 3)
    values, expected = torch.randn(11, 6), 0
    places.requires_grad_()
    for level, part in enumerate(values.split(sizes)):
        grid = torch.stack([2 * places[:, level] - 1, torch.zeros(5, 3)], -1)
        samples = functional.grid_sample(part.T[None, :, None], grid[None], align_corners=False)[0]
        expected += (samples * weights[:, level]).sum(-1).T
    found = mixing_matrix(places, weights, sizes) @ values
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), places)[0] for each in (found, expected)))


def test_the_counter_says_how_many_of_the_best_queries_are_kept():
    spans, logits, counts = (
        np.array([[6.0, 9], [0, 4], [0, 5], [5, 6]]),
        np.array([1.0, 3, 2, 0]),
        np.array([9.0, 0, 1]),
    )
    assert choose(spans, logits, counts, 1.0) == [1, 2]
    assert choose(spans, logits, counts, 0.25) == [1, 0]


@given(st.integers(0, 999))
def test_a_varied_videos_steps_lie_where_their_features_went(seed):
    features = np.repeat([0.0, 1, 0, 2, 0], 20)[:, None]
    video = augment.Video(features, Segments.of([[0.2, 0.4], [0.6, 0.8]], ["1", "2"]))
    found = augment.varied(video, video, 200, 3, np.random.default_rng(seed))
    assert 1 <= len(found.steps) <= 3
    for (start, end), text in zip(200 * found.steps.spans, found.steps.sentences, strict=True):
        assert found.features[int(start) + 2 : int(end) - 1] == pytest.approx(float(text))
