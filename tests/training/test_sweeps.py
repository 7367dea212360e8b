"""Seeds, growth and half-done sweeps, with real training in this process."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import langview
from langview import InputError
from langview.cli.training import sweep_summary
from langview.io import Location
from langview.training import sweep as sweeping
from langview.training.ranking import Ranking
from langview.training.search import read_trials, write_trials
from langview.workspace import Workspace
from tests.support import steps
from tests.support.here import train_here, without_models
from tests.support.selectors import job_of, lamp_workspace, lit_view

RATES = [1e-9, 3e-3]


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweeps")
    workspace, config = lamp_workspace(folder)
    job_of(workspace, config, folder)
    return folder / "work", config


@pytest.fixture
def work(cached, tmp_path, monkeypatch):
    train_here(monkeypatch)
    without_models(monkeypatch)
    monkeypatch.setattr("gc.collect", lambda: 0)  # it takes as long as a trial here
    return shutil.copytree(cached[0], tmp_path / "work")


@pytest.fixture
def sweep(work, cached, monkeypatch):
    """Sweep briefly over the keys given, and draw nothing."""
    monkeypatch.setattr("langview.training.artifacts.sweep_png", lambda *_: b"")

    def call(seeds=None, name="main", dry_run=False, how=None, **space):
        search = {"space": {"pose_weight": None, "pose_bin_degrees": None} | space, "metric": "probability"}
        config = cached[1] | {"sweep": search | {"seeds": seeds} | (how or {})}
        brief = {"train.epochs": 1, "train.min_epoch_steps": 1}
        return langview.sweep(work, name=name, dry_run=dry_run, config=config, overrides=brief)

    return call


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def unnumbered(rows):
    return sorted(({key: row[key] for key in row if key not in ("trial", "trials")} for row in rows), key=str)


def test_a_sweep_grown_by_a_seed_a_value_and_a_key_runs_only_the_new_trials_and_equals_a_whole_one(sweep, work):
    stages = [
        ({"learning_rate": [1e-3]}, 1),
        ({"seeds": [0, 1], "learning_rate": [1e-3]}, 1),
        ({"seeds": [0, 1], "learning_rate": [3e-3, 1e-3]}, 2),
        ({"seeds": [0, 1], "learning_rate": [3e-3, 1e-3], "dropout": [0, 0.1]}, 4),
    ]
    names, logs = [], {}
    for search, new in stages:
        grown = sweep(**search)
        assert grown.ran == new
        now = [(row["trial"], row["learning_rate"], row["seed"], row["metric"]) for row in grown.trials]
        assert now[: len(names)] == names and logs.items() <= files(work / "runs/main/logs").items()
        names, logs = now, files(work / "runs/main/logs")

    whole = sweep(name="whole", **search)
    assert whole.ran == 8 and len({row["metric"] for row in whole.trials}) == 8
    assert unnumbered(grown.trials) == unnumbered(whole.trials)
    assert unnumbered(grown.settings) == unnumbered(whole.settings)
    assert (grown.best, grown.verdict) == (whole.best, whole.verdict)
    assert langview.load_selector(work).key == langview.load_selector(work, "whole").key


def test_a_planted_setting_is_found_an_idle_key_has_no_effect_and_the_winner_is_tested_once(work, cached, monkeypatch):
    space = {"learning_rate": RATES, "encoder_learning_rate": [1e-5, 1e-2]}  # the encoder is frozen
    search = {"space": {"pose_weight": None, "pose_bin_degrees": None} | space, "metric": "probability"}
    result = langview.sweep(work, config=cached[1] | {"sweep": search | {"seeds": [0, 1, 2]}})

    assert result.best == {"train.learning_rate": 3e-3, "train.encoder_learning_rate": 1e-5}
    assert [(row["learning_rate"], row["tied_with_best"]) for row in result.settings] == [
        *[(3e-3, True)] * 2,
        *[(1e-9, False)] * 2,
    ]
    assert result.effects["learning_rate"] < 0.001 < 0.5 < result.effects["encoder_learning_rate"]
    said = "\n".join(sweep_summary(result))
    assert "encoder_learning_rate has no effect" in said and "On 1 test take," in said and "train.seed" not in said
    assert (work / "runs/main/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert langview.export(work, "settings").to_pylist() == result.settings

    langview.select(work)
    chosen = langview.export(work, "selections").to_pylist(maps_as_pydicts="strict")
    right = [row["scores"][f"e{lit_view(int(row['start']), 5)}"] for row in chosen if row["take"] == "e"]
    stored = Ranking.read(Workspace.open(work).run("main"), "sweep").notes.test
    assert stored.values[result.trials[result.best_trial]["seed"]] == pytest.approx(np.mean(right), abs=1e-4)
    assert [row["test_mean"] for row in result.settings] == [pytest.approx(np.mean(stored.values)), None, None, None]

    monkeypatch.setattr("langview.training.artifacts.measure", lambda *_: pytest.fail("it was tested again"))
    again = langview.sweep(work)
    assert (again.ran, again.settings) == (0, result.settings)


def test_a_half_done_sweep_shows_and_a_dry_run_lists_what_is_left_and_writes_nothing(sweep, work, monkeypatch):
    search, before = {"seeds": [0, 1], "learning_rate": RATES}, files(work)
    assert sweep_summary(sweep(dry_run=True, **search))[-1] == "Would run 4 trials, and keep 0."
    assert files(work) == before

    def interrupted(job, trials):
        run_all(job, trials[:3])
        raise KeyboardInterrupt

    run_all = sweeping.run_sweep
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            sweeping, "run_sweep", lambda job, trials: interrupted(dataclasses.replace(job, trials=3), trials)
        )
        sweep(**search)

    assert langview.status(work).runs["main"].sweeps == {"sweep": {"done": 3, "failed": 0, "left": 1}}
    assert langview.export(work, "trials")["status"].to_pylist() == [*["finished"] * 3, "unfinished"]
    assert sorted(langview.export(work, "settings")["seeds"].to_pylist()) == [1, 2]
    before = files(work)
    listed = sweep_summary(sweep(dry_run=True, **search | {"seeds": [0, 1, 2]}))
    assert [line.split() for line in listed[4:6]] == [
        ["3", "0.003", "1", "to", "run"],
        ["4", "1e-09", "2", "to", "run"],
    ]
    assert listed[-1] == "Would run 3 trials, and keep 3." and files(work) == before
    assert langview.sweep(work).ran == 1


def test_fewer_seeds_are_another_sweep_and_are_refused(sweep):
    sweep([0, 1], learning_rate=[1e-3])
    with pytest.raises(InputError, match=r"changes sweep\.seeds from \[0, 1\] to \[1, 2\]\. Give another --name"):
        sweep([1, 2], learning_rate=[1e-3])


def test_seeds_in_the_space_are_repeats_and_grow_by_sweep_seeds(sweep):
    first = sweep(seed=[1, 2])
    assert (first.best, [row["seeds"] for row in first.settings]) == ({}, [2])
    assert sweep([1, 2, 3], seed=None).ran == 1


def test_a_trial_that_was_stopped_early_goes_on_once_it_is_one_of_several_seeds(sweep, work):
    sweep(learning_rate=RATES)
    [record] = map(Location.of, (work / "runs/main/sweep").glob("*.json"))
    first, second = read_trials(record)
    write_trials(record, [first.model_copy(update={"status": "stopped"}), second])
    assert sweep(learning_rate=RATES).ran == 0
    assert [row["status"] for row in sweep([0, 1], learning_rate=RATES).trials] == ["finished"] * 4


def test_optuna_repeats_each_setting_that_it_proposes_and_a_wider_range_keeps_them(sweep):
    first = sweep([0, 1], how={"search": "optuna", "trials": 1}, dropout={"low": 0, "high": 0.2})
    wider = sweep([0, 1], how={"search": "optuna", "trials": 2}, dropout={"low": 0, "high": 0.5})
    assert (first.ran, wider.ran, [row["seeds"] for row in wider.settings]) == (2, 2, [2, 2])
    assert wider.trials[0]["dropout"] == first.trials[0]["dropout"]


def test_a_sweep_of_step_models_grows_and_is_scored_on_the_test_videos(work, tmp_path, monkeypatch):
    features, annotations = steps.toy_features(tmp_path, train=3, validation=4)
    videos = json.loads(annotations.read_text())
    for name in ("video5", "video6"):
        videos["database"][name]["subset"] = "testing"
    steps.write_json(annotations, videos)
    monkeypatch.setattr("langview.training.artifacts.sweep_png", lambda *_: b"")
    given = {"features": features, "annotations": annotations}
    config = steps.config(epochs=1, space={"matcher": ["hungarian"]})

    langview.steps_sweep(work, **given, config=config)
    assert langview.steps_sweep(work, **given, overrides={"sweep.seeds": "0,1"}, dry_run=True).left == 1
    result = langview.steps_sweep(work, **given, overrides={"sweep.seeds": "0,1"})

    assert (result.ran, [row["seed"] for row in result.trials]) == (1, [0, 1])
    assert result.verdict[-1].startswith("On 2 test takes")
    predicted = tmp_path / "predicted.json"
    langview.steps_predict(features, predicted, model=work, annotations=annotations, split="test")
    tested = Ranking.read(Workspace.open(work).run("main"), "step-sweep").notes.test
    scored = langview.steps_score(predicted, annotations, split="test", soda_c=False)
    assert tested.values[result.best_trial] == pytest.approx(scored.soda_d.f1, abs=0.01)
    assert langview.export(work, "step-settings").to_pylist() == result.settings
