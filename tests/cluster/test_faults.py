"""A node dies, or the store fails, in the middle of a job. The captioner is the deterministic stand-in."""

import contextlib
import itertools
import json
import subprocess
import sys
import time

import pytest

import langview
from langview.storage import Location
from langview.streaming.units import WINDOW_SECONDS
from tests.support import standin
from tests.support.gateway import FAULTS
from tests.support.program import exported
from tests.support.videos import write_take

pytestmark = pytest.mark.cluster

# One long take, with a clip each second.
UNIT = int(WINDOW_SECONDS)
CLIPS = 8 * UNIT
CLIP_VIEWS = 2 * CLIPS
REPLICAS = 2


class Job:
    """`label` in a program that joins the cluster."""

    def __init__(self, cluster, footage, work, folder):
        self.cluster, self.work, self.control = cluster, work, folder
        langview.import_(footage, work)
        (folder / "config.yaml").write_text(json.dumps(standin.config(control=folder)))

    @contextlib.contextmanager
    def running(self, status=0, **variables):
        command = [sys.executable, "-m", "tests.support.standin", "label", self.work.uri, "--strict"]
        command += ["--config", self.control / "config.yaml"]
        with subprocess.Popen(command, env=self.cluster.environment(**variables), stderr=subprocess.PIPE) as process:
            self._process = process
            try:
                yield
                self.messages = process.communicate(timeout=400)[1].decode()
            finally:
                process.kill()
        assert process.returncode == status, self.messages
        assert "Traceback" not in self.messages

    def slow_down(self):
        (self.control / "delay").write_text("0.03")

    def wait_until(self, condition):
        while not condition():
            assert self._process.poll() is None, f"the job ended too soon: {self._process.stderr.read()}"
            time.sleep(0.02)

    def answers(self, processes=None):
        """Count the clip-views answered so far, repeats included."""
        authors = [int(line.split()[0]) for line in standin.lines(self.control, "answers")]
        return len(authors) if processes is None else sum(authors.count(process.pid) for process in processes)

    def tables(self):
        return {table: exported(self.work, table) for table in ("scores", "labels", "problems")}


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    return write_take(tmp_path_factory.mktemp("footage") / "long", clips=CLIPS, fps=4)


@pytest.fixture(scope="module")
def undisturbed(cluster, footage, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    job = Job(cluster, footage, Location.of(folder / "work"), folder)
    with job.running():
        pass
    tables = job.tables()
    assert job.answers() == len(tables["scores"]) == CLIP_VIEWS
    return tables


@pytest.fixture
def job(cluster, prefix, footage, tmp_path):
    Location.of(footage).copy_to(prefix / "long")
    job = Job(cluster, prefix / "long", prefix / "work", tmp_path)
    job.slow_down()
    return job


def test_a_job_outlasts_a_store_that_fails_for_a_while(job, gateway, undisturbed):
    with job.running(AWS_ENDPOINT_URL=gateway.url):
        job.wait_until(lambda: job.answers() > UNIT)
        faults = itertools.cycle(FAULTS)
        gateway.fault = lambda method, path: next(faults)
        job.wait_until(lambda: gateway.faults.total() >= 24)
        gateway.fault = lambda method, path: None

    assert job.tables() == undisturbed
    assert job.answers() == CLIP_VIEWS


def test_a_store_that_stays_down_stops_the_job_and_a_rerun_does_the_rest(job, gateway, undisturbed):
    with job.running(status=1, AWS_ENDPOINT_URL=gateway.url, LANGVIEW_STORE_PATIENCE_SECONDS="1"):
        job.wait_until(lambda: job.answers() > 5 * UNIT)
        gateway.fault = lambda method, path: "busy"
    assert job.messages.splitlines()[-1].startswith("error: ")
    assert "s3://" in job.messages.splitlines()[-1]
    assert job.answers() < CLIP_VIEWS

    gateway.fault = lambda method, path: None
    with job.running():
        pass

    assert job.tables() == undisturbed
    assert job.answers() - CLIP_VIEWS <= REPLICAS * UNIT


def test_a_job_outlasts_the_death_of_a_node(job, cluster, undisturbed):
    with job.running():
        job.wait_until(lambda: job.answers(cluster.processes_of_node(-1)) > UNIT + 5)
        cluster.kill_node(-1)
        answered_by_then = job.answers()
    cluster.add_node()  # for the tests that follow

    assert answered_by_then < CLIP_VIEWS - UNIT
    assert job.tables() == undisturbed
    assert job.answers() - CLIP_VIEWS <= UNIT
