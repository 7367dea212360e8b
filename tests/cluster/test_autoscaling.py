"""Jobs on a head with no worker, under Ray's own autoscaler. The GPUs are only declared, so models run on the CPU."""

import json
import os
import signal
import time

import pytest

import langview
from langview.inference.units import WINDOW_SECONDS
from langview.io import Location
from langview.training.checkpoints import read_checkpoint
from tests.support import standin
from tests.support.label_job import Job, Program
from tests.support.local_cluster import LocalCluster, family_of, kill_family
from tests.support.program import exported
from tests.support.selectors import job_of, lamp_workspace
from tests.support.tiny_captioners import write_model
from tests.support.videos import write_take

pytestmark = pytest.mark.cluster

UNIT = int(WINDOW_SECONDS)
IN_FLIGHT = 2 * UNIT  # a replica is at work on one unit, and holds the next
THREE = ("first", "second", "third")


@pytest.fixture(scope="module")
def cluster(outside):
    with LocalCluster.started(os.environ | outside.variables, "--gpus=0") as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def no_gpu_is_up(cluster):
    scale_to_zero(cluster)


def scale_to_zero(cluster, then_offer=0):
    cluster.offer_gpus(0)
    deadline = time.monotonic() + 180
    while cluster.gpu_nodes():
        assert time.monotonic() < deadline, "the autoscaler keeps its nodes"
        time.sleep(0.2)
    cluster.offer_gpus(then_offer)


def on_gpus(cluster, folder, clips, *captioners, **engine_args):
    footage = write_take(folder / "take", clips=clips, fps=2)
    return Job(cluster, footage, Location.of(folder / "work"), folder, *captioners, gpus=1, **engine_args)


def assert_whole(job, clips, captioners=1):
    tables = job.tables()
    assert len(tables["labels"]) == clips
    assert not tables["problems"]
    assert len({line.split()[1] for line in standin.lines(job.control, "answers")}) == captioners


@pytest.mark.parametrize("gpus", [1, 2])
def test_three_captioners_take_turns_on_fewer_gpus(cluster, tmp_path, gpus):
    job = on_gpus(cluster, tmp_path, 2 * UNIT, *THREE)
    job.slow_down(0.05 * gpus)

    with job.running():
        job.wait_until(lambda: "Waiting for 1 GPU(s) for first" in job.said())
        cluster.offer_gpus(gpus)

    assert_whole(job, 2 * UNIT, captioners=3)
    assert job.answers() == 3 * 4 * UNIT
    assert len(cluster.gpu_nodes()) == gpus
    assert cluster.listening() == {"127.0.0.1"}


def test_a_gpu_that_comes_late_gets_work_and_one_that_leaves_loses_only_the_work_in_flight(cluster, tmp_path):
    cluster.offer_gpus(1)
    clips = 24 * UNIT
    job = on_gpus(cluster, tmp_path, clips)
    job.slow_down(0.1)

    with job.running():
        job.wait_until(job.answers)
        cluster.offer_gpus(2)
        job.wait_until(lambda: len(cluster.gpu_nodes()) == 2)
        first, late = cluster.gpu_nodes()
        job.wait_until(lambda: job.answers(family_of(late)) > 5)
        cluster.offer_gpus(1)  # none comes in its place
        kill_family(first)
        answered_by_then = job.answers()
        job.slow_down(0)

    assert answered_by_then < 2 * clips - IN_FLIGHT
    assert_whole(job, clips)
    assert job.answers() - 2 * clips <= UNIT


def test_a_replica_that_cannot_load_after_another_has_worked_costs_only_a_retry(cluster, tmp_path):
    cluster.offer_gpus(1)
    clips = 24 * UNIT
    job = on_gpus(cluster, tmp_path, clips, concurrency=2)
    job.slow_down(0.2)

    with job.running():
        job.wait_until(job.answers)
        (tmp_path / "refuse").touch()
        cluster.offer_gpus(2)
        job.wait_until(lambda: len(standin.lines(tmp_path, "refusals")) >= 2)
        job.slow_down(0)
        job.wait_until(lambda: job.answers() >= 2 * clips - 8 * UNIT)
        (tmp_path / "refuse").write_text(cluster.newest_gpu_node_name())

    assert "A replica of standin could not load" in job.messages
    assert_whole(job, clips)
    assert job.answers() == 2 * clips


def test_a_cluster_that_never_grows_ends_the_job_with_the_cause(cluster, tmp_path):
    job = on_gpus(cluster, tmp_path, 2)

    job.run(status=1, LANGVIEW_CLUSTER_PATIENCE_SECONDS="4")

    assert "Waiting for 1 GPU(s) for standin" in job.messages
    assert job.messages.splitlines()[-1].startswith("error: waited 4 s for 1 GPU(s) for standin, in vain.")
    assert "no quota or capacity" in job.messages


def test_a_job_whose_last_gpu_leaves_for_good_ends_with_the_cause_and_its_work_kept(cluster, tmp_path):
    cluster.offer_gpus(1)
    job = on_gpus(cluster, tmp_path, 8 * UNIT)
    job.slow_down()

    with job.running(status=1, LANGVIEW_CLUSTER_PATIENCE_SECONDS="45"):
        job.wait_until(lambda: job.answers() > 2 * UNIT)
        cluster.offer_gpus(0)

    assert "in vain" in job.messages.splitlines()[-1]
    left = langview.label(job.work, config=tmp_path / "config.yaml", dry_run=True).left
    assert 0 < left["standin"] <= 14 * UNIT


@pytest.fixture
def lamps(cluster, tmp_path):
    """Give a function that makes a command on a labelled workspace, with tiny models in the `gpu` preset."""
    workspace, config = lamp_workspace(tmp_path)
    tiny = {"name": "tiny", "model": str(write_model("qwen3-vl", tmp_path / "tiny")), "precision": "float32"}
    config |= {
        "preset": "gpu",
        "captioners": [tiny],
        "label": {"frames": 2, "size": 56, "scorer": "likelihood"},
        "finetune": {"epochs": 1, "max_steps": 2, "batch_size": 1},
        "sweep": {"space": {"pose_bin_degrees": None, "pose_weight": [0, 0.5]}},
        "evaluate": {"judges": [standin.captioner(gpus=1)], "metrics": ["cider_paper"], "detector_baselines": []},
    }
    (tmp_path / "config.yaml").write_text(json.dumps(config))

    def command(verb, *options):
        return Program(cluster, verb, workspace.root, "--config", tmp_path / "config.yaml", *options)

    command.workspace, command.config = workspace, config
    return command


def test_each_verb_asks_for_a_gpu_and_runs_once_it_is_there(cluster, lamps, tmp_path):
    job_of(lamps.workspace, lamps.config, tmp_path, takes="[a-d]")

    for verb in ["sweep", "finetune", "evaluate"]:
        scale_to_zero(cluster)
        command = lamps(verb)
        with command.running():
            command.wait_until(lambda command=command: "Waiting for 1 GPU(s)" in command.said())
            cluster.offer_gpus(1)

    assert [trial["status"] for trial in exported(lamps.workspace.root, "trials")] == ["finished"] * 2


def test_training_takes_a_gpu_that_comes_and_goes_on_without_one_that_leaves(cluster, lamps, tmp_path):
    cluster.offer_gpus(1)
    endless = ["encoder.learn=true", "epochs=10000", "patience=null", "min_epoch_steps=1"]
    train = lamps("train", *(f"--set=train.{setting}" for setting in endless))

    def epochs():
        files = (tmp_path / "work/runs/main/checkpoints").glob("*.safetensors")
        return max((len(read_checkpoint(Location.of(file))[0].history) for file in files), default=0)

    def goes_on_after(message):
        train.wait_until(lambda: message in train.said())
        before = epochs()
        train.wait_until(lambda: epochs() > before)

    with train.running(status=128 + signal.SIGINT):
        train.wait_until(epochs)
        cluster.offer_gpus(2)
        goes_on_after("More GPUs have come")
        cluster.offer_gpus(1)
        goes_on_after("A training worker was lost")
        train.interrupt()


def test_the_owners_job_from_no_worker_to_selections_in_the_bucket(
    cluster, prefix, sample_data, models_downloaded, outside, tmp_path
):
    nodes_before = set(cluster.folder.iterdir())
    cluster.offer_gpus(1)
    footage, work, local = sample_data / "footage", prefix / "work", tmp_path / "work"
    Location.of(footage).copy_to(prefix / "footage")
    # No preset is named. These stand for the parts of `gpu` that cannot be downloaded, or would take hours on a CPU.
    small = {
        "label": {"frames": 1, "size": 512, "fit": "squash", "scorer": "likelihood"},
        "train": {"epochs": 2, "min_epoch_steps": 4, "precision": "float32"}
        | {"encoder": {"model": "facebook/dinov2-small", "frames": 1}},
    }
    real = {"name": "smolvlm2", "model": "HuggingFaceTB/SmolVLM2-256M-Video-Instruct", "precision": "float32"}
    for name, captioner in {"standin": standin.captioner(gpus=1), "real": real}.items():
        (prefix / f"{name}.yaml").write_bytes(json.dumps(small | {"captioners": [captioner]}).encode())
    trial = {"name": "real", "takes": "desk", "limit": 2}

    log = cluster.submit(
        "-m", "tests.support.standin", "run", prefix / "footage", work, "--config", prefix / "standin.yaml"
    )
    cluster.submit(
        "jobs/label.py", work, "--config", prefix / "real.yaml", *(f"--{key}={value}" for key, value in trial.items())
    )
    langview.run(footage, local, config=small | {"preset": "gpu", "captioners": [standin.captioner()]})
    langview.label(local, **trial, config=small | {"preset": "gpu", "captioners": [real]})

    assert (cluster.folder / cluster.newest_gpu_node_name()) not in nodes_before
    assert "Preset: gpu (" in log
    assert len(exported(work, "labels")) == len(exported(work, "selections")) == 15
    for table, run in [("labels", "main"), ("scores", "main"), ("selections", "main"), ("scores", "real")]:
        rows, expected = (flat(exported(each, table, "--name", run)) for each in (work, local))
        assert rows == pytest.approx(expected, abs=1e-3)
    assert len(exported(work, "scores", "--name", "real")) == 4
    assert outside.asked == []


def flat(value):
    """List the leaves, so that those which are numbers can be compared within a tolerance."""
    if isinstance(value, dict | list):
        return [leaf for item in (value.values() if isinstance(value, dict) else value) for leaf in flat(item)]
    return [value]
