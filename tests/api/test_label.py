"""Labeling, with a stand-in captioner that records what it is asked."""

import shutil
import time

import pytest

import langview
from benchmarks import sizing
from langview.runtime.hardware import GIB, Gpu, Hardware, Node
from langview.workspace import Workspace
from tests.support import standin
from tests.support.here import without_ray
from tests.support.videos import write_take

on_ray = pytest.mark.usefixtures("private_ray")


@pytest.fixture
def work(tmp_path):
    write_take(tmp_path / "source" / "soup")
    write_take(tmp_path / "source" / "tyre", views=("a", "b", "c"), first=5000)
    langview.import_(tmp_path / "source", tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def control(tmp_path):
    (tmp_path / "control").mkdir()
    return tmp_path / "control"


def rows(work, table, **options):
    return langview.export(work, table, **options).to_pylist()


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_with_no_measured_rate_a_dry_run_on_gpus_agrees_with_the_sizing_table(work, monkeypatch):
    card = Gpu("NVIDIA H100 80GB HBM3", 80 * GIB, (9, 0))
    monkeypatch.setattr("langview.runtime.current_hardware", lambda *_: Hardware((Node(96, 8, 900 * GIB, card),)))
    monkeypatch.setattr(Workspace, "revision_of", lambda *_: "0" * 40)
    standin.for_the_cues(monkeypatch)
    plan = langview.label(work, config="gpu", dry_run=True)
    hours_for_20_million = float(sizing.table("gpu", 20_000_000, 1)[-1].split("|")[3].split("/")[0].replace(",", ""))
    assert (plan.left["qwen3-vl"], plan.is_by_arithmetic, plan.is_upper_bound) == (20, True, True)
    assert plan.estimated_hours == pytest.approx(hours_for_20_million / 1e6 / 8, rel=1e-3)


def test_labeling_again_does_only_what_is_missing(work, control, tmp_path, monkeypatch):
    without_ray(monkeypatch)
    one, two = standin.config("one", control=control), standin.config("one", "two", control=control)
    untouched = files(work)
    plan = langview.label(work, config=one, dry_run=True)
    assert (plan.left, plan.estimated_hours) == ({"one": 20}, None)
    assert files(work) == untouched

    trial = langview.label(work, config=one, takes="ty*", limit=3)
    assert (trial.labelled, trial.computed) == (3, {"one": 9})
    (measured,) = Workspace.open(work).run("main").timings()["label"].passes
    assert measured.pools[0].clip_views == 9 and measured.decode_cpu_seconds > 0
    assert langview.label(work, config=one, dry_run=True).estimated_hours > measured.start_up_seconds / 3600 > 0
    assert langview.label(work, config=two, dry_run=True).estimated_hours is None
    assert langview.status(work).runs["main"].bottleneck.stage == "label"
    assert langview.label(work, config=one).computed == {"one": 11}
    labels, scores = rows(work, "labels"), rows(work, "scores")
    for label in labels:
        same_clip = [row for row in scores if (row["take"], row["start"]) == (label["take"], label["start"])]
        assert label["best"] == [max(same_clip, key=lambda row: row["score"])["view"]]
    assert (len(labels), len(list((work / "outputs").rglob("*.parquet")))) == (8, 5)

    loads = standin.lines(control, "loads")
    assert langview.label(work, config=one).stale_takes == 0
    langview.label(work, config=one, name="other", overrides={"label.aggregate": "borda", "label.scorer": "likelihood"})
    shutil.move(tmp_path / "source", tmp_path / "moved")
    langview.import_(tmp_path / "moved", work)
    assert langview.label(work, config=one).stale_takes == 0
    assert standin.lines(control, "loads") == loads
    assert rows(work, "scores", name="other") != scores == rows(work, "scores")

    write_take(tmp_path / "moved" / "bread", first=9000)
    langview.import_(tmp_path / "moved", work)
    assert langview.status(work).runs["main"].label == {"done": 2, "stale": 0, "failed": 0, "left": 1}
    assert langview.label(work, config=one).computed == {"one": 8}
    assert [row for row in rows(work, "labels") if row["take"] != "bread"] == labels
    assert langview.label(work, config=two).computed == {"one": 0, "two": 28}
    assert len(standin.lines(control, "answers")) == 56


@on_ray
def test_captioners_that_take_turns_give_the_rows_of_those_that_share_a_decode(work, tmp_path, caplog):
    shutil.copytree(work, tmp_path / "turns")
    most = 0.5 * langview.runtime.current_hardware().nodes[0].memory_bytes / 2**30
    cider = {"label.scorer": "cider"}
    langview.label(work, config=standin.config("one", "two", "three"), overrides=cider)
    assert "take turns" not in caplog.text
    config = standin.config("one", "two", "three")
    for captioner in config["captioners"][:2]:
        captioner["engine_args"] = {"gib": most}
    with caplog.at_level("INFO", "langview"):
        langview.label(tmp_path / "turns", config=config, overrides=cider)
    assert "take turns, in 2 passes" in caplog.text
    assert rows(work, "scores") == rows(tmp_path / "turns", "scores")
    assert len({row["caption"] for row in rows(work, "scores")}) > 50


def test_a_failure_costs_only_its_clips_and_is_tried_again(work, control, tmp_path, monkeypatch):
    without_ray(monkeypatch)
    config = standin.config(control=control) | {"label": {"size": 32, "scorer": "likelihood"}}
    (control / "fail").write_text("step 2 of soup")
    video = tmp_path / "source" / "tyre" / "b.mp4"
    sound = video.read_bytes()
    video.write_bytes(b"no video")
    result = langview.label(work, config=config)
    assert (result.labelled, result.computed) == (7, {"standin": 14})
    problems = {(row["take"], row["view"], row["stage"]): row["reason"] for row in rows(work, "problems")}
    assert set(problems) == {("soup", "left", "model"), ("soup", "right", "model"), ("tyre", "b", "decode")}
    assert problems["soup", "left", "model"] == "the clip from 2 s to 3 s: standin: the prompt is too long"
    assert all("b" not in row["best"] for row in rows(work, "labels"))
    assert langview.status(work).runs["main"].label["failed"] == 2

    (control / "fail").unlink()
    video.write_bytes(sound)
    result = langview.label(work, config=config)
    assert (result.labelled, result.computed, result.problems) == (8, {"standin": 6}, 0)


def _ray_is_idle():
    import ray

    return ray.available_resources().get("CPU") == ray.cluster_resources()["CPU"]


@on_ray
@pytest.mark.parametrize(("order", "cause"), [("refuse", "the weights are unreadable"), ("fail", "prompt is too long")])
def test_a_captioner_that_fails_on_everything_stops_the_job_with_the_cause(tmp_path, control, order, cause):
    write_take(tmp_path / "long", clips=300, fps=2)
    langview.import_(tmp_path / "long", tmp_path / "work")
    (control / order).write_text("")
    with pytest.raises(langview.RunError, match=cause) as raised:
        langview.label(tmp_path / "work", config=standin.config(control=control))
    assert "600" not in str(raised.value)
    assert any(time.sleep(0.2) or _ray_is_idle() for _ in range(300))  # though `raised` still holds the dataset
    assert rows(tmp_path / "work", "labels") == []


@on_ray
def test_a_unit_that_always_ends_its_actor_is_set_aside(tmp_path, control):
    write_take(tmp_path / "long", views=["only"], clips=60, fps=2)
    langview.import_(tmp_path / "long", tmp_path / "work")
    (control / "lose").write_text("step 59 ")
    result = langview.label(
        tmp_path / "work", config=standin.config(control=control), overrides={"label.scorer": "likelihood"}
    )
    assert result.labelled == 30
    assert "a worker died" in rows(tmp_path / "work", "problems")[0]["reason"]
