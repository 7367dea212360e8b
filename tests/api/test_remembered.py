"""A run remembers its settings."""

import json

import pytest

import langview
from langview.config import load_settings
from langview.workspace import Workspace
from langview.workspace.settings import resolve, settings_for_run
from tests.support import standin
from tests.support.here import without_ray
from tests.support.videos import write_take

LIKELIHOOD = {"label.scorer": "likelihood"}


@pytest.fixture
def run(tmp_path):
    return Workspace.create(tmp_path / "empty").run("main")


def remember(run, config, overrides=None, stage="label"):
    resolve(run, stage, config, overrides).save(run)


@pytest.mark.parametrize("config", [None, "cpu"])
@pytest.mark.parametrize("older_run", [False, True])
def test_a_forgotten_flag_relabels_nothing_and_new_takes_get_the_same_settings(kitchen, tmp_path, config, older_run):
    langview.label(kitchen, name="lik", config=standin.config(), overrides=LIKELIHOOD)
    if older_run:
        (kitchen / "runs/lik/settings.json").unlink()
    assert langview.label(kitchen, name="lik", config=config).stale_takes == 0
    write_take(tmp_path / "source" / "tea", first=9000)
    langview.import_(tmp_path / "source", kitchen)
    assert langview.label(kitchen, name="lik", config=config).computed == {"standin": 8}
    langview.label(kitchen, name="named", config=standin.config(), overrides=LIKELIHOOD)
    assert langview.export(kitchen, "scores", name="lik") == langview.export(kitchen, "scores", name="named")


def test_a_dry_run_does_not_say_that_it_changes_a_setting(kitchen, caplog, monkeypatch):
    without_ray(monkeypatch)
    langview.label(kitchen, config=standin.config(), overrides=LIKELIHOOD)
    langview.label(kitchen, overrides={"label.frames": 3}, dry_run=True)
    assert caplog.messages == ["This would change the settings that the run remembers: label.frames from 2 to 3."]


@pytest.mark.parametrize("older_run", [False, True])
def test_what_is_named_overrides_and_is_said(kitchen, caplog, older_run):
    langview.label(kitchen, config=standin.config(), overrides=LIKELIHOOD)
    if older_run:
        (kitchen / "runs/main/settings.json").unlink()
    assert langview.label(kitchen, overrides={"label.frames": 3}).computed == {"standin": 20}
    assert caplog.messages == ["This changes the settings that the run remembers: label.frames from 2 to 3."]
    label = settings_for_run(Workspace.open(kitchen).run("main"), None, None).label
    assert (label.frames, label.size, label.scorer) == (3, 32, "likelihood")


def test_a_dry_run_and_a_change_that_fails_are_not_remembered(kitchen, tmp_path):
    langview.label(kitchen, config=standin.config(control=tmp_path))
    assert langview.label(kitchen, overrides={"label.frames": 3}, dry_run=True).left == {"standin": 20}
    (tmp_path / "refuse").touch()
    with pytest.raises(langview.RunError):
        langview.label(kitchen, overrides={"label.frames": 4})
    assert langview.label(kitchen).stale_takes == 0


def test_an_interrupted_call_goes_on_with_nothing_named(kitchen, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("langview.inference.executor.Executor.run", interrupt)
        langview.label(kitchen, config=standin.config("mine"))
    assert langview.label(kitchen).computed == {"mine": 20}


@pytest.mark.parametrize("stage", ["label", "train", "steps"])
def test_the_preset_is_remembered_by_every_stage_whatever_the_hardware(run, stage):
    remember(run, "paper", {"train.epochs": 7})
    assert settings_for_run(run, None, None, stage=stage) == load_settings("paper", {"train.epochs": 7})
    assert settings_for_run(run, "paper", None, stage=stage) == load_settings("paper", {"train.epochs": 7})


def test_another_preset_changes_its_own_keys_and_leaves_the_users(run):
    remember(run, "paper", {"label.aggregate": "borda", "label.size": 64})
    assert settings_for_run(run, "gpu", None) == load_settings("gpu", {"label.aggregate": "borda"})


def test_labels_from_a_file_settle_no_preset(kitchen, tmp_path, monkeypatch):
    (file := tmp_path / "s.csv").write_text("take,start,end,view,score\nsoup,0,1,left,1\n")
    langview.label(kitchen, scores=file, overrides={"label.aggregate": "borda"})
    monkeypatch.setattr("langview.workspace.settings.preset_for_hardware", lambda: "gpu")
    found = settings_for_run(Workspace.open(kitchen).run("main"), None, None, stage="train")
    assert found == load_settings("gpu", {"label.aggregate": "borda"})


def test_a_key_is_remembered_only_for_the_server_that_it_was_named_with(run):
    server = {"name": "remote", "engine": "server", "model": "m", "url": "http://127.0.0.1:1/v1"}
    remember(run, {"preset": "cpu", "captioners": [server | {"api_key_env": "OPENAI_API_KEY"}]})

    def variable(**changes):
        overrides = {f"captioners.remote.{key}": value for key, value in changes.items()}
        return settings_for_run(run, None, overrides).captioners[0].key_variable

    assert variable() == variable(model="other") == "OPENAI_API_KEY"
    assert variable(url="http://127.0.0.1:2/v1") is None
    assert variable(url="http://127.0.0.1:2/v1", api_key_env="OPENAI_API_KEY") == "OPENAI_API_KEY"


def test_a_wrong_key_is_blamed_on_the_file_that_holds_it(run, tmp_path):
    remember(run, "cpu")
    (file := tmp_path / "my.yaml").write_text(json.dumps({"label": {"frmes": 2}}))
    with pytest.raises(langview.InputError, match=r"my\.yaml: unknown key `label\.frmes`"):
        settings_for_run(run, file, None)
