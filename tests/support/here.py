"""Running the verbs' models and training in the test's own process, with no Ray."""

from langview.inference.pipeline import run_here
from langview.inference.tally import ExecutionResult


def run_stages(workspace, stages, picked, decoder="auto"):
    whole = ExecutionResult({})
    for stage in stages:
        result = run_here(workspace, stage, picked, decoder)
        whole.computed |= result.computed
        for problems in result.problems.values():
            whole.add_problems(problems)
    return whole


def without_ray(monkeypatch):
    for module in ("labeling.relabel", "selector.preparing", "selector.selecting"):
        monkeypatch.setattr(f"langview.{module}.run_stages", run_stages)


def train_here(monkeypatch):
    """Train, and run a sweep's trials one after another to their ends."""
    from langview.training.checkpoints import read_state
    from langview.training.search import Trial, write_trials
    from langview.training.worker import Worker

    def run_sweep(sweep, trials):
        while len(trials) < sweep.trials and (point := sweep.next_point(trials)) is not None:
            trials.append(Trial(point=point))
        for trial in (trial for trial in trials if not trial.is_settled):
            job = sweep.plan.fitting(trial.point)
            job(Worker())
            trial.metrics, trial.status = [read_state(job.checkpoint).kept[sweep.plan.metric]], "finished"
        write_trials(sweep.record, trials)

    monkeypatch.setattr("langview.training.trainer.launch", lambda job, *_: job(Worker()))
    monkeypatch.setattr("langview.training.campaign.run_sweep", run_sweep)
