"""A node dies, or the store fails, in the middle of a job. The captioner is the deterministic stand-in."""

import itertools

import pytest

from langview.inference.units import WINDOW_SECONDS
from langview.io import Location
from tests.support.gateway import FAULTS
from tests.support.label_job import Job
from tests.support.videos import write_take

pytestmark = pytest.mark.cluster

# One long take, with a clip each second.
UNIT = int(WINDOW_SECONDS)
CLIPS = 8 * UNIT
CLIP_VIEWS = 2 * CLIPS
REPLICAS = 2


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
