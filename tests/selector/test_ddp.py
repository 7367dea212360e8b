"""Two workers on Ray Train. Starting them is slow, so one launch runs every case."""

import dataclasses
import functools
import itertools
import math
import os

import psutil
import pytest
import torch

from langview.errors import InputError
from langview.training.launch import launch
from langview.training.loop import train
from langview.training.resources import Resources
from langview.training.worker import Worker
from tests.support.selectors import job_of, kept

pytestmark = pytest.mark.ddp

# The last step of a pass has three clips for two workers, and with batches of one the second worker has none.
SAME_UPDATE = {
    "uneven": {"loss": "random", "dropout": 0},
    "one clip": {"batch_size": 1, "epochs": 1, "dropout": 0},
    "frames": {"encoder.learn": True, "epochs": 1, "min_epoch_steps": 1, "dropout": 0},
}
OTHERS = {"paper": {"head": "paper", "batch_size": 1, "epochs": 1}, "calm": {}, "killed": {"checkpoint_seconds": 0}}


def run_cases(jobs, folder, worker):
    def with_plain_steps(task):  # Adam would hide a wrong scale of the gradient
        task.optimizer = lambda: torch.optim.SGD(task.network.parameters(), lr=0.05)
        return task

    def dying_once(task):
        measure, steps = task.measure, itertools.count(1)

        def measure_or_die(network, batch):
            if next(steps) == 11 and worker.rank == 1 and not (folder / "died").exists():
                (folder / "died").touch()
                os.kill(os.getpid(), 9)
            return measure(network, batch)

        task.measure = measure_or_die
        return task

    for name, job in jobs.items():
        task = job.task(worker, torch.device("cpu"))
        task = with_plain_steps(task) if name in SAME_UPDATE else dying_once(task) if name == "killed" else task
        config = dataclasses.replace(job.config, device="cpu", patience=None, max_gradient_norm=None)
        train(lambda *_, task=task: task, config, job.checkpoint, job.logs, worker)
    if worker.count > 1:
        listening = {link.laddr.ip for link in psutil.Process().net_connections() if link.status == "LISTEN"}
        (folder / f"listening{worker.rank}").write_text(" ".join(listening))
        worker.gather(None)
        raise InputError("all cases have run")


@pytest.fixture(scope="module")
def two_workers(private_ray, lamps, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ddp")
    jobs = {name: job_of(*lamps, folder / name, **changes) for name, changes in (SAME_UPDATE | OTHERS).items()}
    reports = []
    with pytest.raises(InputError) as error:
        launch(
            functools.partial(run_cases, jobs, folder), Resources(2, 0.25, feed_cpus=0.25), reports.append, retries=3
        )
    return jobs, folder, reports, error.value


@pytest.mark.parametrize("name", SAME_UPDATE)
def test_two_workers_make_the_updates_of_one_with_the_whole_batch(two_workers, lamps, tmp_path, name):
    alone = job_of(*lamps, tmp_path, **SAME_UPDATE[name])
    before = alone.task(Worker(), torch.device("cpu")).network.state_dict()["view_head.score.weight"]
    run_cases({name: alone}, tmp_path, Worker())
    assert (kept(alone)[0]["view_head.score.weight"] - before).abs().max() > 1e-3
    torch.testing.assert_close(kept(two_workers[0][name]), kept(alone), rtol=1e-4, atol=1e-5)


def test_batch_norm_with_one_clip_and_an_idle_worker_gives_no_nan(two_workers):
    weights, [row] = kept(two_workers[0]["paper"])
    assert all(value.isfinite().all() for value in weights.values())
    assert all(math.isfinite(value) for value in row.values())


def test_after_a_worker_is_killed_training_ends_where_an_undisturbed_run_does(two_workers):
    jobs, folder, reports, _ = two_workers
    assert (folder / "died").exists()
    assert {"steps": 8} in reports  # it went on from the middle of the second epoch
    torch.testing.assert_close(kept(jobs["killed"]), kept(jobs["calm"]), rtol=0, atol=0)


def test_workers_listen_on_loopback_only(two_workers):
    addresses = {address for rank in (0, 1) for address in (two_workers[1] / f"listening{rank}").read_text().split()}
    assert addresses and addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_workers_own_error_comes_back_as_it_is(two_workers):
    assert str(two_workers[3]) == "all cases have run"
