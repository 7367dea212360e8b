"""Running the verbs' models and training in the test's own process, with no Ray."""

import pytest

from langview import runtime


def without_ray(monkeypatch):
    """Have small jobs run as in a new process, though an earlier test may have started Ray."""
    for module in runtime, runtime.cluster:
        monkeypatch.setattr(module, "is_connected", lambda: False)
        monkeypatch.setattr(module, "connect", lambda: pytest.fail("Ray was started"))


def without_models(monkeypatch):
    without_ray(monkeypatch)
    monkeypatch.setattr("langview.inference.executor.StageWorker", lambda *_: pytest.fail("a model was run"))


def train_here(monkeypatch):
    """Train, and run a sweep's trials one after another to their ends."""
    from langview.training.checkpoints import read_state
    from langview.training.search import Trial, write_trials
    from langview.training.worker import Worker

    def run_sweep(sweep, trials):
        while len(trials) < sweep.trials and (point := sweep.next_point(trials)) is not None:
            trials.append(Trial(point=point))
        for trial in (trial for trial in trials if not trial.is_settled):
            job = sweep.plan.spec_at(trial.point)
            job(Worker())
            trial.metrics, trial.status = [read_state(job.checkpoint).kept[sweep.plan.metric]], "finished"
        write_trials(sweep.record, trials)

    monkeypatch.setattr("langview.training.trainer.launch", lambda job, *_: job(Worker()))
    monkeypatch.setattr("langview.training.sweep.run_sweep", run_sweep)
