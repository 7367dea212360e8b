import pytest
import torch
from safetensors.torch import load_file

import langview
from langview import InputError
from langview.cli.training import sweep_summary
from langview.io import Location
from langview.models.steps.card import read_card
from langview.training.worker import Worker
from tests.support import selectors, standin
from tests.support.here import train_here
from tests.support.steps import config, job_of, toy_features


@pytest.fixture
def files(tmp_path):
    features, annotations = toy_features(tmp_path)
    return {"features": features, "annotations": annotations}


@pytest.mark.ddp
def test_two_workers_learn_what_one_does_and_a_second_call_does_nothing(private_ray, files, tmp_path):
    """Five videos in batches of three leave the second worker none in every other update."""
    own = {"matcher": "softsoda", "dropout": 0, "learning_rate": 1e-4}
    options = files | {"config": config(**own), "overrides": {"train.workers": 2}}
    result = langview.steps_train(tmp_path / "work", **options)
    assert (result.trained, result.train_videos, result.validation_videos) == (True, 5, 2)
    alone = job_of(*files.values(), tmp_path / "alone", **own)
    alone(Worker())
    weights, history = selectors.kept(alone)
    for name in ("train_loss", "validation_loss", "validation_soda_d"):
        assert result.measures[name] == pytest.approx(history[-1][name], rel=1e-3)
    together = load_file(f"{result.path}/weights.safetensors")
    torch.testing.assert_close(together["anchors"], weights["model.anchors"], rtol=0, atol=2e-5)
    assert not langview.steps_train(tmp_path / "work", **options).trained


def test_a_sweep_tries_the_matchers_and_keeps_the_best(files, tmp_path, monkeypatch):
    train_here(monkeypatch)
    options = files | {"config": config(), "overrides": {"sweep.concurrent": 1, "steps.space.gamma": [0.01, 1]}}
    result = langview.steps_sweep(tmp_path / "work", **options)
    assert sorted(row["matcher"] for row in result.trials) == ["hungarian", "soda", "softsoda", "softsoda"]
    assert result.trials[result.best_trial]["metric"] == max(row["metric"] for row in result.trials)
    assert f"--set steps.matcher={result.best['steps.matcher']}" in sweep_summary(result)[-3]
    assert not langview.steps_train(tmp_path / "work", **files, config=config(), overrides=result.best).trained
    assert read_card(Location.of(result.path)).swept == result.best
    assert langview.steps_sweep(tmp_path / "work", **options).ran == 0


def test_a_sweep_refuses_to_search_what_shapes_the_features(files, tmp_path):
    with pytest.raises(InputError, match=r"steps\.space: `window_seconds` cannot be searched"):
        langview.steps_sweep(tmp_path / "work", **files, config=config(space={"window_seconds": [1, 2]}))


def test_a_workspaces_takes_are_summarised_on_ray_and_a_lost_view_is_named(private_ray, tmp_path):
    workspace, settings = selectors.lamp_workspace(tmp_path, [selectors.TAKES[0]])
    (tmp_path / "a2.mp4").unlink()
    result = langview.steps_predict(workspace.root, config=settings | standin.config())
    assert all(len(step["sentence"].split()) == 6 for step in result.results["a"])
    assert {(problem.take, problem.view) for problem in result.set_aside} == {("a", "a2")}
