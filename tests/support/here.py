"""Running the verbs' models and training in the test's own process, with no Ray."""

import itertools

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
    from langview.training.search import Trial
    from langview.training.worker import Worker

    def run_sweep(sweep, trials):
        def proposed():
            while len(trials) < sweep.trials and (point := sweep.next_point(trials)) is not None:
                trials.append(Trial(point=point))
                yield trials[-1]

        for trial in itertools.chain([trial for trial in trials if not trial.is_settled], proposed()):
            job = sweep.plan.spec_at(trial.point)
            job(Worker())
            state = read_state(job.checkpoint)
            trial.metrics, trial.status = [state.kept[sweep.plan.metric]], "finished"
            sweep.on_epoch(trial, state.history)
            sweep.on_change(trial)

    monkeypatch.setattr("langview.training.trainer.launch", lambda job, _, report, *__: job(Worker(report=report)))
    monkeypatch.setattr("langview.training.sweep.run_sweep", run_sweep)
