"""Real footage and real models, from the bucket to the bucket, through `ray job submit`."""

import httpx
import pytest

import langview
from langview.io import Location
from tests.support import program
from tests.support.plugins import write_shoot
from tests.support.program import exported
from tests.support.videos import write_take

pytestmark = pytest.mark.cluster

# In nats. Scores in bfloat16 move a little with the number of threads and with the CPU.
TOLERANCE = 0.1
EVERY_VIEW = ["--set", "label.cascade_margin=100"]
QUICK_TRAINING = ["--set", "train.epochs=2", "--set", "train.min_epoch_steps=4"]


def rows(work, table):
    return {(row["take"], row["start"], row.get("view"), row.get("captioner")): row for row in exported(work, table)}


def test_jobs_label_and_train_from_the_bucket_and_the_scores_are_those_of_a_local_run(
    cluster, prefix, sample_data, models_downloaded, outside, tmp_path
):
    footage, work, local_work = tmp_path / "desk", prefix / "work", tmp_path / "work"
    footage.mkdir()
    for file in (sample_data / "footage/desk").iterdir():  # with two of its narrations, since the model is slow
        is_text = file.suffix == ".srt"
        (footage / file.name).write_bytes(
            b"\n\n".join(file.read_bytes().split(b"\n\n")[:2]) if is_text else file.read_bytes()
        )
    Location.of(footage).copy_to(prefix / "desk")
    langview.import_(prefix / "desk", work)
    langview.import_(footage, local_work)

    log = cluster.submit("jobs/label.py", work, "--strict", *EVERY_VIEW)
    program.langview("label", local_work, "--config", "cpu", "--strict", *EVERY_VIEW)

    scores, expected = rows(work, "scores"), rows(local_work, "scores")
    assert scores.keys() == expected.keys()
    difference = max(abs(scores[key]["score"] - expected[key]["score"]) for key in scores)
    print(f"\n{len(scores)} scores differ by at most {difference:.5f}")
    assert difference < TOLERANCE
    assert f"Labels: {work}" in log
    assert cluster.variables["AWS_SECRET_ACCESS_KEY"] not in log

    cluster.submit("jobs/train.py", work, *QUICK_TRAINING, "--set", "train.workers=2")
    langview.select(work, config="cpu")
    langview.report(work)
    langview.cut(prefix / "desk", prefix / "desk.mp4", model=work, config="cpu", overrides={"cut.window_seconds": 8})

    assert len(rows(work, "selections")) == len(rows(work, "labels")) == len(rows(local_work, "clips"))
    assert b"<html" in (work / "runs/main/report.html").read_bytes()
    assert (prefix / "desk.mp4").read_range(4, 8) == b"ftyp"
    assert outside.asked == []


def test_a_job_labels_with_plugins_that_only_its_working_folder_has(cluster, prefix, tmp_path):
    package, work = "tests.plugins.example.langview_example", prefix / "work"
    Location.of(write_shoot(tmp_path / "footage")).copy_to(prefix / "footage")
    langview.import_(prefix / "footage", work, overrides={"import.layout": f"{package}.shoot:Shoot"})

    cluster.submit("jobs/label.py", work, "--strict", "--set", f"label.scorer={package}.motion:Motion")

    assert [row["best"] for row in exported(work, "labels")] == [["moving"]] * 4


def test_a_job_sweeps_in_the_bucket(cluster, prefix, models_downloaded, tmp_path):
    Location.of(write_take(tmp_path / "take", clips=10)).copy_to(prefix / "take")
    scores = [f"take,{start},{start + 1},{view},{len(view)}" for start in range(10) for view in ("left", "right")]
    (prefix / "scores.csv").write_bytes("\n".join(["take,start,end,view,score", *scores]).encode())
    langview.import_(prefix / "take", prefix / "work")
    langview.label(prefix / "work", scores=prefix / "scores.csv")

    space = "sweep.space={pose_weight: null, pose_bin_degrees: null, seed: [1, 2]}"
    cluster.submit("jobs/sweep.py", prefix / "work", *QUICK_TRAINING, "--set", space)

    trials = exported(prefix / "work", "trials")
    assert len(trials) == 2
    assert all(0 <= trial["metric"] <= 1 for trial in trials)


def test_the_cluster_listens_on_loopback_alone_and_wants_its_token_and_keys(cluster):
    assert cluster.listening() == {"127.0.0.1"}
    assert httpx.get(f"{cluster.variables['RAY_API_SERVER_ADDRESS']}/api/jobs/", trust_env=False).status_code == 401
    assert httpx.get(f"{cluster.variables['AWS_ENDPOINT_URL']}/langview", trust_env=False).status_code == 403
