"""`train`, `select` and `sweep`. Only the tests that take `private_ray` may start Ray."""

import dataclasses
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import langview
from langview.cli.training import sweep_summary
from langview.errors import InputError
from langview.models.selector.artifacts import SelectionsArtifact, SelectorArtifact
from langview.models.selector.card import read_card
from langview.models.selector.sources import selector_in_use
from langview.training.trainer import publish
from langview.training.worker import Worker
from tests.support import here
from tests.support.here import train_here, without_models
from tests.support.selectors import TAKES, add_take, job_of, lamp_workspace, lit_view


@pytest.fixture
def without_ray(tmp_path, monkeypatch):
    """A workspace whose token cache is full, and a launcher that trains in this process."""
    workspace, config = lamp_workspace(tmp_path)
    job_of(workspace, config, tmp_path)
    without_models(monkeypatch)
    monkeypatch.setattr("langview.training.trainer.launch", lambda job, _, report, __: job(Worker(report=report)))
    return workspace, config


def test_train_and_select_on_ray_and_then_do_nothing(private_ray, tmp_path, monkeypatch):
    workspace, config = lamp_workspace(tmp_path)
    first = langview.train(workspace.root, config=config)
    assert (first.trained, first.train_clips, first.validation_clips, first.problems) == (True, 11, 5, 0)
    assert first.encoded == sum(views * clips for _, views, clips, *_ in TAKES)

    take = workspace.take("e")
    from_pixels = langview.load_selector(workspace.root).probabilities(take, [clip.span for clip in take.clips])

    without_models(monkeypatch)
    assert langview.select(workspace.root).selected == 22
    selections = workspace.run("main").selections("e")
    assert selections.chosen() == [f"e{lit_view(clip, 5)}" for clip in range(6)]
    np.testing.assert_allclose(from_pixels, selections.probabilities, atol=1e-4)

    assert langview.train(workspace.root, config=config) == dataclasses.replace(first, trained=False, encoded=0)
    assert langview.select(workspace.root).stale_takes == 0
    endings = {file.suffix for file in workspace.root.walk() if "tfevents" not in file.name}
    assert endings == {".json", ".md", ".parquet", ".safetensors"}


def test_what_is_stale_follows_the_labels_the_takes_and_the_settings(without_ray, tmp_path):
    workspace, config = without_ray
    run, take = workspace.run("main"), workspace.take("a")

    def states():
        return SelectorArtifact(run).state(), SelectionsArtifact(run, take, selector_in_use(run)).state()

    assert states() == ("left", "left")
    langview.train(workspace.root, config=config)
    langview.select(workspace.root, limit=2)
    assert states() == ("done", "left")
    langview.select(workspace.root)
    assert states() == ("done", "done")
    assert langview.select(workspace.root, limit=2).clips == 2
    assert not langview.train(workspace.root, config=config, overrides={"train.memory_gib": 0}).trained
    add_take(workspace, tmp_path, "f", 2, 2, "test", False)
    assert states() == ("done", "done")

    labels = run.labels("a")
    run.save_labels(dataclasses.replace(labels, best=np.roll(labels.best, 1, axis=1)))
    assert states() == ("stale", "done")
    workspace.delete_take("f")
    assert langview.train(workspace.root, config=config).trained
    assert states() == ("done", "stale")
    assert langview.train(workspace.root, config=config, overrides={"train.pose_weight": 0}, overwrite=True).trained


def test_a_named_run_learns_from_its_own_labels_or_else_from_mains(without_ray):
    workspace, config = without_ray
    assert langview.train(workspace.root, name="other", config=config).train_clips == 11
    workspace.run("other").save_labels(workspace.run("main").labels("b"))
    assert langview.train(workspace.root, name="other", config=config).train_clips == 3
    assert langview.train(workspace.root, config=config, overrides={"train.labels": "other"}).train_clips == 3


def test_a_stopped_train_goes_on_from_its_checkpoint(without_ray, monkeypatch):
    workspace, config = without_ray
    langview.train(workspace.root, name="calm", config=config)
    starts = []

    def stops_after_an_epoch(job, *_):
        def report(message):
            if message.get("state") and not message["state"].finished:
                starts.append(message["steps"])
                raise KeyboardInterrupt

        job(Worker(report=report))

    monkeypatch.setattr("langview.training.trainer.launch", stops_after_an_epoch)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            langview.train(workspace.root, config=config)
    langview.train(workspace.root, config=config)
    assert starts == [6, 12]
    assert langview.load_selector(workspace.root).key == langview.load_selector(workspace.root, "calm").key


def test_train_says_that_it_replaces_a_swept_selector_and_keeps_that_one(without_ray, tmp_path, caplog):
    workspace, config = without_ray
    run, best = workspace.run("main"), {"train.pose_weight": 0.1}
    job = job_of(workspace, config, tmp_path, pose_weight=0.1)
    job(Worker())
    swept = publish(dataclasses.replace(job, swept=best), run.selector)
    assert not langview.train(workspace.root, config=config, overrides=best).trained
    for epochs in (1, 2):
        assert langview.train(workspace.root, config=config, overrides={"train.epochs": epochs}, overwrite=True).trained
    aside = run.folder / "swept-selector"
    assert [record.message for record in caplog.records if "replaces" in record.message] == [
        f"This replaces the selector that a sweep chose (train.pose_weight=0.1). That one is kept in {aside}."
    ]
    assert langview.load_selector(aside).key == swept.key != langview.load_selector(workspace.root).key


def test_one_clip_with_no_validation_is_enough(without_ray):
    workspace, config = without_ray
    result = langview.train(workspace.root, takes="b", limit=1, config=config)
    assert (result.train_clips, result.validation_clips, result.kept_epoch) == (1, 0, 3)


def test_the_papers_head_sets_aside_a_take_with_too_many_views(without_ray):
    workspace, config = without_ray
    langview.train(workspace.root, config=config, overrides={"train.head": "paper", "train.epochs": 1})
    result = langview.select(workspace.root)
    assert (result.clips, result.selected, result.problems) == (22, 16, 1)


@pytest.mark.parametrize(
    ("verb", "arguments", "message"),
    [
        ("train", {"overrides": {"train.labels": "nobody"}}, "the run 'nobody' has no labels"),
        ("train", {"takes": "e"}, "none of the chosen clips is both labelled and in the train split"),
        ("train", {"overrides": {"train.cpus": 4096}}, "cannot be placed"),
        ("train", {"overrides": {"train.encoder.checkpoint": "/no/file"}}, "/no/file: there is no checkpoint"),
        ("select", {"model": "/no/folder"}, "neither a workspace nor a selector's folder"),
        ("sweep", {"takes": "a"}, "ranks its trials on validation clips"),
        (
            "sweep",
            {"overrides": {"sweep.space.dropuot": [0]}},
            "unknown key `train.dropuot`. The nearest is `train.dropout`",
        ),
        ("sweep", {"overrides": {"sweep.space.pose_weight": [1, -1]}}, "`train.pose_weight` is -1"),
        ("sweep", {"overrides": {"sweep.space.workers": [1, 2]}}, "`workers` cannot be searched"),
        ("sweep", {"overrides": {"sweep.space.dropout": {"low": 0, "high": 0.5}}}, "`dropout` needs a list"),
    ],
)
def test_a_wrong_call_is_refused_before_ray_starts(lamps, monkeypatch, verb, arguments, message):
    without_models(monkeypatch)
    with pytest.raises(InputError, match=message):
        getattr(langview, verb)(lamps[0].root, config=lamps[1], **arguments)


def test_a_sweep_resumes_stops_poor_trials_and_leaves_the_best_selector(private_ray, tmp_path, monkeypatch):
    workspace, config = lamp_workspace(tmp_path)
    job_of(workspace, config, tmp_path)
    # In the grid's order: a sound rate, one that learns nothing, one that runs away, and the sound one again.
    space = {"pose_bin_degrees": [30, 50], "pose_weight": [0, 0.5], "learning_rate": [3e-3, 1e-9, 1e20]}
    config = config | {"sweep": {"space": space, "grace_epochs": 1, "metric": "probability", "concurrent": 1}}

    assert langview.sweep(workspace.root, config=config, overrides={"sweep.trials": 1}).ran == 1
    result = langview.sweep(workspace.root, config=config, overrides={"sweep.trials": 4})
    rows = pq.read_table(tmp_path / "work/runs/main/trials.parquet").to_pylist()
    assert rows == result.trials and (result.ran, result.failed) == (2, 1)
    assert [(row["status"], row["epochs_run"]) for row in rows[:3]] == [("finished", 3), ("stopped", 1), ("failed", 0)]
    assert {row["pose_weight"] for row in rows} == {0, 0.5} and {row["pose_bin_degrees"] for row in rows} == {30, 50}
    assert result.best_trial in (0, 3) and rows[result.best_trial]["metric"] == max(row["metric"] or 0 for row in rows)
    assert (tmp_path / "work/runs/main/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert "--set train.learning_rate=0.003" in sweep_summary(result)[-3]

    without_models(monkeypatch)
    card = json.loads((tmp_path / "work/runs/main/selector/selector.json").read_text())
    assert card["measures"]["validation_probability"] == rows[result.best_trial]["metric"]
    assert card["swept"] == result.best
    assert SelectorArtifact(workspace.run("main")).state() == "done"
    assert not langview.train(workspace.root, config=config, overrides=result.best).trained
    assert langview.select(workspace.root).selected == 22
    assert not [file for file in workspace.root.walk() if file.suffix in (".pkl", ".pt")]


def test_optuna_searches_a_range(lamps, tmp_path, monkeypatch):
    train_here(monkeypatch)
    workspace, config = lamps
    job_of(workspace, config, tmp_path)
    search = {"search": "optuna", "trials": 2, "concurrent": 1, "space": {"pose_weight": {"low": 0.1, "high": 1}}}
    rows = langview.sweep(workspace.root, name="optuna", config=config | {"sweep": search}).trials
    assert len({row["pose_weight"] for row in rows}) == 2
    assert all(0.1 <= row["pose_weight"] <= 1 and row["metric"] == 1 for row in rows)


@pytest.mark.parametrize("changes", [{}, {"train.encoder.learn": True}, {"train.head": "paper"}])
def test_training_from_a_selector_takes_its_encoder_from_its_folder(tmp_path, monkeypatch, changes):
    workspace, config = lamp_workspace(tmp_path, [TAKES[0], TAKES[3]])
    here.without_ray(monkeypatch)
    train_here(monkeypatch)
    brief = {"train.epochs": 1, "train.min_epoch_steps": 1}
    langview.train(workspace.root, config=config, overrides=brief | changes)
    (tmp_path / "encoder.safetensors").unlink()
    workspace.output_cache.delete_tree()

    result = langview.train(workspace.root, name="more", model=workspace.root, overrides=brief)

    first = read_card(workspace.run("main").selector)
    assert result.measures["validation_start_accuracy"] == first.measures["validation_accuracy"]
    assert langview.select(workspace.root, name="more").selected == 10
