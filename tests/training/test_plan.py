import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from langview.training.batches import PADDING, epoch_plan, share, steps_per_epoch


@given(st.lists(st.integers(1, 20), min_size=1, max_size=8), st.integers(1, 12), st.integers(1, 5), st.integers(1, 9))
def test_workers_get_equal_steps_and_between_them_every_example_once_per_pass(sizes, batch_size, workers, min_steps):
    plan = epoch_plan(sizes, batch_size, np.random.default_rng(0), min_steps)
    shares = [share(plan, rank, workers) for rank in range(workers)]
    assert {len(lanes) for lanes in shares} == {steps_per_epoch(sum(sizes), batch_size, min_steps)}
    assert len(plan) >= min_steps and plan.shape[1] <= batch_size
    seen = np.concatenate(shares, axis=1)
    assert (seen != PADDING).any(axis=1).all()
    passes = len(plan) // steps_per_epoch(sum(sizes), batch_size)
    assert np.bincount(seen[seen != PADDING]).tolist() == [passes] * sum(sizes)


def test_a_batch_mixes_groups_and_a_worker_reads_only_its_own():
    plan = epoch_plan([50] * 40, 8, np.random.default_rng(0))
    assert all(len(set(step // 50)) == 8 for step in plan)
    assert [len(np.unique(share(plan, rank, 4) // 50)) for rank in range(4)] == [10] * 4
    assert (np.diff(plan // 50, axis=0) != 0).sum() == 40 - 8  # a lane never comes back to a group


def test_the_order_follows_the_seed():
    plans = [epoch_plan([5, 7], 4, np.random.default_rng(seed)).tolist() for seed in (1, 1, 2)]
    assert plans[0] == plans[1] != plans[2]
