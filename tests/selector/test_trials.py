import math

import torch

from langview.training.checkpoints import read_state
from langview.training.resources import Resources
from langview.training.search import Trial, TrialPlan
from langview.training.tune import TrialRun
from langview.training.worker import Worker
from tests.support.selectors import job_of, kept


def results_of(job, count, **trial):
    run = TrialRun(TrialPlan(lambda _: job, "validation_probability", Resources(1, 1), 0), Trial(point={}, **trial))
    results = [run.next_result() for _ in range(count)]
    run.close()
    return results


def test_an_interrupted_trial_replays_its_epochs_and_ends_as_an_undisturbed_one(lamps, tmp_path, monkeypatch):
    monkeypatch.setattr("langview.training.launch.use_threads", lambda count: None)
    job, calm = (job_of(*lamps, tmp_path / name) for name in "ab")
    before = results_of(job, 2)
    assert len(read_state(job.checkpoint).history) == 2
    after = results_of(job, 3)
    assert [(result["epoch"], result["done"]) for result in after] == [(1, False), (2, False), (3, True)]
    assert after[-1]["metrics"][:2] == [result["metric"] for result in before]
    calm(Worker())
    torch.testing.assert_close(kept(job), kept(calm), rtol=0, atol=0)


def test_a_settled_trial_replays_without_training():
    assert [result["metric"] for result in results_of(None, 2, status="stopped", metrics=[0.2, 0.4])] == [0.2, 0.4]


def test_a_failure_is_the_trials_last_result(lamps, tmp_path, monkeypatch):
    monkeypatch.setattr("langview.training.launch.use_threads", lambda count: None)
    [result] = results_of(job_of(*lamps, tmp_path, learning_rate=1e20), 1)
    assert result["done"] and math.isnan(result["metric"]) and "Lower the learning rate" in result["failure"]
