"""What `steps train` leaves for `status`. The encoder and the training run in this process."""

import dataclasses

import pytest

import langview
from langview.cli.results import status_summary
from langview.models.steps.card import read_card
from langview.records import Step
from langview.training.trainer import publish
from langview.training.worker import Worker
from langview.workspace import Workspace
from tests.support import here, selectors
from tests.support.steps import BRIEF, config, job_of, toy_features


@pytest.fixture(autouse=True)
def without_ray(monkeypatch):
    monkeypatch.setattr("langview.training.trainer.launch", lambda job, *_: job(Worker()))
    here.without_ray(monkeypatch)


def give_steps(workspace, name, text):
    workspace.save_take(workspace.take(name).model_copy(update={"steps": (Step(start=0, end=2, text=text),)}))


def state(work):
    return langview.status(work).runs["main"].steps


def test_status_follows_the_steps_and_the_selector_that_a_step_model_learnt_from(tmp_path):
    workspace, given = selectors.lamp_workspace(tmp_path, [selectors.TAKES[1], selectors.TAKES[4]])
    work, given = workspace.root, given | {"steps": BRIEF | {"epochs": 1}}
    give_steps(workspace, "b", "chop")
    assert state(work) is None
    langview.steps_train(work, config=given)
    assert "  steps   done" in status_summary(langview.status(work))
    give_steps(workspace, "e", "a test take teaches nothing")
    assert state(work) == "done"
    give_steps(workspace, "b", "fry")
    assert state(work) == "stale"
    assert langview.steps_train(work, config=given).trained
    assert state(work) == "done"
    job = selectors.job_of(workspace, given, tmp_path, epochs=1)
    job(Worker())
    publish(job, workspace.run("main").selector)
    assert state(work) == "stale"


def test_a_swept_step_model_is_kept_and_an_interrupted_training_shows(tmp_path, monkeypatch, caplog):
    features, annotations = toy_features(tmp_path)
    work, files = tmp_path / "work", {"features": features, "annotations": annotations}
    job = job_of(features, annotations, tmp_path / "trial", matcher="hungarian", epochs=1)
    job(Worker())
    folder = Workspace.create(work).run("main").folder
    swept = publish(dataclasses.replace(job, swept={"steps.matcher": "hungarian"}), folder / "steps")
    assert not langview.steps_train(work, **files, config=config(matcher="hungarian", epochs=1)).trained
    assert state(work) == "done"

    monkeypatch.setattr("langview.training.trainer.launch", lambda *_: None)
    for name in ("main", "new"):
        with pytest.raises(langview.RunError, match="left no checkpoint"):
            langview.steps_train(work, **files, name=name, config=config(matcher="softsoda"), overwrite=True)
    assert [run.steps for run in langview.status(work).runs.values()] == ["stale", "left"]
    assert "replaces the step model that a sweep chose (steps.matcher=hungarian)" in caplog.text
    assert read_card(folder / "swept-steps") == swept
