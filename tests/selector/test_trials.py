import contextlib
import json
import math
import os
import re
import signal
import subprocess
import sys
import threading
import time
from types import SimpleNamespace

import psutil
import pytest
import torch

import langview
from langview.training.checkpoints import read_state
from langview.training.resources import Resources
from langview.training.search import Trial, TrialPlan, TuneJob
from langview.training.tune import TrialRun, run_trials, scheduler_after
from langview.training.worker import Worker
from tests.support.here import without_models
from tests.support.selectors import job_of, kept, lamp_workspace


def results_of(job, count):
    run = TrialRun(TrialPlan(lambda _: job, "validation_probability", Resources(1, 1), 0), {})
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


@pytest.mark.parametrize(("status", "decision"), [("finished", "STOP"), ("stopped", "STOP"), ("failed", "CONTINUE")])
def test_after_a_resume_a_trial_is_still_measured_against_the_settled_ones(status, decision):
    scheduler = scheduler_after([Trial(point={}, status=status, metrics=[0.1, 0.9])], grace_epochs=1)
    new = SimpleNamespace(trial_id="new")
    scheduler.on_trial_add(None, new)
    decisions = [scheduler.on_trial_result(None, new, {"epoch": epoch, "metric": 0.5}) for epoch in (1, 2)]
    assert decisions == ["CONTINUE", decision]


def test_a_failure_is_the_trials_last_result(lamps, tmp_path, monkeypatch):
    monkeypatch.setattr("langview.training.launch.use_threads", lambda count: None)
    [result] = results_of(job_of(*lamps, tmp_path, learning_rate=1e20), 1)
    assert result["done"] and math.isnan(result["metric"]) and "Lower the learning rate" in result["failure"]


@pytest.mark.slow
def test_ctrl_c_ends_a_sweep_with_one_line_and_no_process_and_fails_no_trial(tmp_path):
    workspace, config = lamp_workspace(tmp_path)
    job_of(workspace, config, tmp_path)
    config["train"] |= {"epochs": 10_000, "patience": None, "min_epoch_steps": 1}
    (tmp_path / "config.yaml").write_text(json.dumps(config | {"sweep": {"concurrent": 1}}))
    folder = tmp_path / "work/runs/main/sweep"
    command = [sys.executable, "-m", "langview", "sweep", tmp_path / "work", "--config", tmp_path / "config.yaml"]

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, process_group=0
    ) as program:
        try:
            while not any(folder.glob("*.safetensors")):
                assert program.poll() is None, program.stderr.read()
                time.sleep(0.1)
            family = psutil.Process(program.pid).children(recursive=True)
            os.killpg(program.pid, signal.SIGINT)  # as a terminal does
            output, messages = program.communicate(timeout=60)
        finally:
            program.kill()

    assert (program.returncode, output) == (130, "")
    assert messages.splitlines()[-1].startswith("Stopped. Finished work is kept")
    assert "Error" not in messages and "Traceback" not in messages
    assert not [each for each in psutil.wait_procs(family, 10)[1] if each.status() != psutil.STATUS_ZOMBIE]
    [record] = folder.glob("*.json")
    assert [trial["status"] for trial in json.loads(record.read_text())] == ["unfinished"] * 16


def test_ctrl_c_in_a_notebook_gives_the_trials_resources_back(private_ray):
    import ray

    def states():
        return {group["state"] for group in ray.util.placement_group_table().values()}

    def interrupt_once_the_trial_is_placed():
        while "CREATED" not in states():
            time.sleep(0.1)
        time.sleep(1)
        signal.raise_signal(signal.SIGINT)

    plan = TrialPlan(lambda _: time.sleep(600), "validation_probability", Resources(1, 1), 0)
    job = TuneJob(plan, lambda _: {}, 1, None, print, print)
    with pytest.raises(KeyboardInterrupt) as kept_by_the_notebook:
        threading.Thread(target=interrupt_once_the_trial_is_placed, daemon=True).start()
        run_trials(job, [])
    assert states() == {"REMOVED"}, kept_by_the_notebook


@pytest.mark.ddp
def test_ddp_trials_fill_the_machine_and_neither_a_killed_nor_a_stopped_one_keeps_it(
    private_ray, lamps, monkeypatch, tmp_path
):
    import ray

    def held():
        groups = ray.util.placement_group_table().values()
        return [group for group in groups if group["state"] != "REMOVED" and len(group["bundles"]) == 2]

    def kill_the_trial_once_its_workers_are_placed():
        while not held():
            time.sleep(0.1)
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                if re.match(r"ray::\w*Trainable", "".join(process.cmdline())):
                    process.kill()
                    killed.append(process)

    workspace, config = lamps
    job_of(workspace, config, tmp_path)
    space = {"pose_weight": None, "pose_bin_degrees": None, "learning_rate": [3e-3, 1e-9]}
    config = config | {"sweep": {"space": space, "grace_epochs": 1, "metric": "probability", "concurrent": 1}}
    killed, overrides = [], {"train.workers": 2, "train.cpus": int(ray.cluster_resources()["CPU"] // 2) or 0.5}
    threading.Thread(target=kill_the_trial_once_its_workers_are_placed, daemon=True).start()

    result = langview.sweep(workspace.root, name="ddp", config=config, overrides=overrides)

    assert len(killed) == 1 and not held()
    assert [(row["status"], row["epochs_run"]) for row in result.trials] == [("finished", 3), ("stopped", 1)]
    without_models(monkeypatch)
    assert langview.sweep(workspace.root, name="ddp", config=config).trials == result.trials
