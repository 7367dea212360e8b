import os

import pytest
import torch

from langview import runtime
from langview.errors import RunError
from langview.training.launch import launch
from langview.training.resources import Resources


class RayWasStarted(Exception):
    pass


@pytest.fixture
def no_ray_runs(monkeypatch):
    def connect():
        raise RayWasStarted

    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr(runtime, "is_connected", lambda: False)  # an earlier test may have started it
    monkeypatch.setattr(runtime, "connect", connect)


def test_one_worker_is_this_process_and_leaves_its_threads_and_random_numbers_as_they_were(no_ray_runs):
    def train(worker):
        torch.manual_seed(1)
        worker.report({"process": os.getpid(), "threads": torch.get_num_threads(), "learns": torch.is_grad_enabled()})

    reports, threads, random = [], torch.get_num_threads(), torch.get_rng_state()
    with torch.no_grad():
        launch(train, Resources(1, threads + 1), reports.append)

    assert reports == [{"process": os.getpid(), "threads": threads + 1, "learns": True}]
    assert torch.get_num_threads() == threads
    assert torch.equal(torch.get_rng_state(), random)


def test_a_fault_of_the_function_in_this_process_is_named(no_ray_runs):
    with pytest.raises(RunError, match=r"^training failed: ZeroDivisionError: division by zero\. Run the same"):
        launch(lambda worker: 1 / worker.rank, Resources(1, 1), print)


@pytest.mark.parametrize(
    ("resources", "address"),
    [(Resources(2, 1), ""), (Resources(1, 1, fed=True), ""), (Resources(1, 1), "auto")],
    ids=["two workers", "fed by Ray Data", "on a cluster"],
)
def test_any_other_job_goes_to_ray(no_ray_runs, monkeypatch, resources, address):
    monkeypatch.setenv("RAY_ADDRESS", address)
    with pytest.raises(RayWasStarted):
        launch(print, resources, print)


def test_a_fault_of_the_function_on_ray_train_is_named_and_not_retried(private_ray):
    def train(worker):
        worker.report({"process": os.getpid()})
        raise ValueError("the shapes differ")

    reports = []
    with pytest.raises(RunError, match=r"^training failed: ValueError: the shapes differ\. Run the same"):
        launch(train, Resources(1, 0.5), reports.append, retries=3)
    [report] = reports
    assert report["process"] != os.getpid()
