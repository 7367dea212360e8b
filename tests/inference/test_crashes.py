"""Kill things while one long take is labelled by the real program, with a deterministic stand-in captioner."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

import langview
from tests.support import standin
from tests.support.videos import write_take

pytestmark = pytest.mark.slow

CLIP_VIEWS = 2 * 600
IN_FLIGHT = 2 * 30  # two replicas, each at work on one unit of 30 clips


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("crashes")
    langview.import_(write_take(folder / "long", clips=CLIP_VIEWS // 2, fps=2), folder / "work")
    return folder / "work"


@pytest.fixture(scope="module")
def undisturbed(imported, tmp_path_factory, private_ray):
    job = Job(imported, tmp_path_factory.mktemp("undisturbed"), delay=0)
    langview.label(job.work, config=job.config)
    assert job.answers() == CLIP_VIEWS
    return job.rows()


@pytest.fixture
def job(imported, tmp_path):
    job = Job(imported, tmp_path, delay=0.01)
    yield job
    for process in job.started:
        process.kill()
        process.wait()


class Job:
    def __init__(self, imported, folder, delay):
        self.work = shutil.copytree(imported, folder / "work")
        self.control = folder / "control"
        self.control.mkdir()
        (self.control / "delay").write_text(str(delay))
        self.config = folder / "config.yaml"
        self.config.write_text(
            json.dumps(standin.config(control=self.control)).replace('"engine"', '"replicas": 2, "engine"')
        )
        self.started = []

    def start(self):
        command = [sys.executable, "-m", "tests.support.standin", "label", self.work, "--config", self.config, "--json"]
        self.started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return self.started[-1]

    def answers(self):
        return len(standin.lines(self.control, "answers"))

    def wait_for(self, condition):
        """Look seldom until the end is near, where the moments are brief: looking takes CPU from the job."""
        while not condition():
            assert self.started[-1].poll() is None, self.started[-1].stderr.read()
            time.sleep(0.002 if self.answers() > CLIP_VIEWS - 2 * IN_FLIGHT else 0.05)

    def finish(self):
        (self.control / "delay").unlink()
        return langview.label(self.work, config=self.config)

    def rows(self):
        return [langview.export(self.work, table).to_pylist() for table in ("scores", "labels", "problems")]


def end(process, number):
    """Signal the driver alone, and check that all it started goes with it."""
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    process.wait()
    deadline = time.monotonic() + 30
    while (alive := [child for child in children if is_running(child)]) and time.monotonic() < deadline:
        time.sleep(0.2)
    for child in alive:
        child.kill()
    assert children
    assert not alive


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_killed_actor_is_replaced_within_the_run(job, undisturbed):
    driver = job.start()
    job.wait_for(lambda: job.answers() > 200)
    os.kill(int(standin.lines(job.control, "answers")[-1].split()[0]), signal.SIGKILL)
    assert driver.wait() == 0, driver.stderr.read()
    assert json.load(driver.stdout)["problems"] == 0
    assert job.rows() == undisturbed
    assert job.answers() <= CLIP_VIEWS + IN_FLIGHT // 2


def test_a_driver_killed_again_and_again_loses_only_the_work_in_flight(job, undisturbed):
    moments = [
        lambda: standin.lines(job.control, "loads"),
        lambda: job.answers() > CLIP_VIEWS // 2,
        lambda: any(job.work.glob("outputs/*/*/all-*")),  # while parts are being merged
    ]
    for moment in moments:
        driver = job.start()
        job.wait_for(moment)
        end(driver, signal.SIGKILL)
    job.finish()
    assert job.rows() == undisturbed
    assert job.answers() <= CLIP_VIEWS + 2 * IN_FLIGHT


def test_a_stopped_run_leaves_a_sound_workspace_and_no_process(job, undisturbed):
    for number, answers in [(signal.SIGINT, 100), (signal.SIGTERM, 600)]:
        driver = job.start()
        job.wait_for(lambda answers=answers: job.answers() > answers)
        end(driver, number)
        assert driver.returncode == 128 + number
        assert driver.stderr.read().splitlines()[-1].startswith("Stopped. Finished work is kept")
    assert job.answers() < CLIP_VIEWS
    job.finish()
    assert job.rows() == undisturbed
    assert job.answers() <= CLIP_VIEWS + 2 * IN_FLIGHT


def test_two_jobs_on_one_workspace_do_each_other_no_harm(job, undisturbed):
    for driver in [job.start(), job.start()]:
        assert driver.wait() == 0, driver.stderr.read()
    assert job.rows() == undisturbed


def test_a_signal_that_arrives_while_ray_waits_ends_the_program_with_one_line():
    program = """
import os, signal, threading, time
from langview import runtime
from langview.cli import main

def wait_in_rays_core(*_, **__):
    runtime.connect()
    import ray
    threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
    ray.wait([ray.remote(lambda: time.sleep(60)).remote()])

main.build_app = lambda: wait_in_rays_core
main.main([])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "Stopped. Finished work is kept: run the same command to go on.\n")
