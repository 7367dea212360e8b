"""A trained model or a sweep is replaced only on purpose."""

import pytest
import torch
from safetensors.torch import save_file

import langview
from langview import InputError
from langview.config import load_settings
from langview.evaluation.scope import not_held_out, scope_of
from langview.models.encoders.egovlp import SpaceTimeTransformer
from langview.models.selector.card import read_card
from langview.workspace import Workspace
from langview.workspace.settings import settings_for_run
from tests.support import standin, steps
from tests.support.here import train_here
from tests.support.videos import write_take

REFUSAL = "Give another --name to keep both, or --overwrite to replace it"


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    train_here(monkeypatch)


@pytest.fixture
def work(kitchen, tmp_path):
    """It is labelled, and its run `main` remembers a tiny selector and a sweep of two trials."""
    torch.manual_seed(0)
    save_file(SpaceTimeTransformer(2, 32, width=64, depth=1).state_dict(), file := tmp_path / "encoder.safetensors")
    encoder = {"model": "egovlpv2", "checkpoint": str(file), "frames": 2, "size": 32, "precision": "float32"}
    train = {"epochs": 1, "min_epoch_steps": 1, "precision": "float32", "encoder": encoder}
    space = {"pose_weight": None, "pose_bin_degrees": None, "learning_rate": [0.01, 0.02]}
    langview.label(kitchen, config=standin.config() | {"train": train, "sweep": {"space": space}})
    return kitchen


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def finished(work):
    """Give the bytes of all models, checkpoints and tables of `main`."""
    found = contents(work / "runs/main")
    return {path: data for path, data in found.items() if path.suffix in (".safetensors", ".parquet")}


@pytest.mark.parametrize("verb", [langview.train, langview.sweep])
def test_a_trial_stands_beside_the_selector_and_leaves_the_runs_settings(work, verb):
    langview.train(work)
    before = finished(work)
    assert verb(work, takes="soup", overrides={"train.seed": 1}).name == "main+trial"
    assert finished(work) == before
    assert not langview.train(work).trained
    assert langview.select(work, name="main+trial").selected == 10


def test_a_trials_selector_gives_way_to_a_whole_one(work):
    assert langview.train(work, limit=2).name == "main"
    whole = langview.train(work, overrides={"train.epochs": 2})
    assert (whole.name, whole.train_clips) == ("main", 8)
    assert langview.train(work, limit=2).name == "main+trial"
    assert langview.train(work, limit=2, overwrite=True).name == "main"


@pytest.mark.parametrize("verb", [langview.train, langview.sweep])
def test_other_settings_need_another_name_or_overwrite(work, verb):
    langview.train(work)
    before = contents(work / "runs")
    with pytest.raises(InputError, match=rf"changes train\.epochs from 1 to 2\. {REFUSAL}"):
        verb(work, overrides={"train.epochs": 2})
    assert contents(work / "runs") == before
    verb(work, overrides={"train.epochs": 2}, overwrite=True)
    again = langview.train(work)
    assert (again.trained, again.epochs) == (False, 2)


def test_a_label_trial_does_not_become_all_that_a_trained_run_learns_from(work):
    settings = settings_for_run(Workspace.open(work).run("main"), None, None)
    langview.train(work, name="other", config=settings)
    assert langview.label(work, name="other", limit=2).name == "other+trial"
    assert not langview.train(work, name="other").trained


def test_a_trial_of_select_keeps_the_other_selections(work):
    langview.train(work)
    langview.select(work)
    langview.train(work, overrides={"train.seed": 1}, overwrite=True)
    langview.select(work, limit=1)
    assert len(langview.export(work, "selections")) == 10


def test_run_after_a_sweep_keeps_the_winner_and_trains_on_new_takes_by_its_settings(work, tmp_path):
    best = langview.sweep(work).best["train.learning_rate"]
    winner = langview.load_selector(work).key
    assert not langview.run(tmp_path / "source", work, config="cpu").train.trained
    assert langview.sweep(work).ran == 0
    write_take(tmp_path / "source" / "tea", first=9000)
    assert langview.run(tmp_path / "source", work).train.trained
    assert langview.load_selector(work / "runs/main/swept-selector").key == winner
    assert f'"learning_rate": {best},' in (work / "runs/main/selector/selector.json").read_text()


@pytest.mark.parametrize("overrides", [{"label.frames": 3}, {"train.seed": 1}])
def test_run_with_other_settings_is_refused_before_any_model_runs_and_its_trial_stands_beside(
    work, tmp_path, overrides
):
    langview.train(work)
    before, outputs = finished(work), contents(work / "outputs")
    with pytest.raises(InputError, match=REFUSAL):
        langview.run(tmp_path / "source", work, overrides=overrides)
    assert contents(work / "outputs") == outputs
    trial = langview.run(tmp_path / "source", work, limit=2, overrides=overrides)
    assert (trial.train.name, trial.train.train_clips, finished(work)) == ("main+trial", 2, before)


def test_a_changed_sweep_keeps_the_last_ones_checkpoints_unless_it_may_overwrite(work, tmp_path):
    langview.sweep(work)
    first, other = contents(work / "runs/main/sweep"), {"sweep.space.learning_rate": [0.03]}
    with pytest.raises(InputError, match=rf"sweep\.space\.learning_rate from \[0\.01, 0\.02\] to \[0\.03\]. {REFUSAL}"):
        langview.sweep(work, overrides=other)
    write_take(tmp_path / "source" / "tea", first=9000)
    langview.import_(tmp_path / "source", work)
    langview.label(work)
    assert langview.sweep(work).ran == 2
    assert first.items() < contents(work / "runs/main/sweep").items()
    langview.sweep(work, overrides=other, overwrite=True)
    assert len(list((work / "runs/main/sweep").glob("*.safetensors"))) == 1


def test_a_sweep_keeps_the_selector_that_train_made(work):
    langview.train(work)
    plain = langview.load_selector(work).key
    langview.sweep(work)
    assert langview.load_selector(work / "runs/main/unswept-selector").key == plain != langview.load_selector(work).key


@pytest.mark.parametrize("verb", [langview.steps_train, langview.steps_sweep])
def test_a_step_model_is_kept_from_trials_other_settings_and_other_files(tmp_path, verb):
    work, (features, annotations) = tmp_path / "work", steps.toy_features(tmp_path)
    files = {"features": features, "annotations": annotations}
    verb(work, **files, config=steps.config(epochs=1, space={"matcher": ["hungarian", "soda"]}))
    before = finished(work)
    assert not langview.steps_train(work, **files).trained
    assert verb(work, **files, limit=2).name == "main+trial"
    with pytest.raises(InputError, match=rf"steps\.epochs from 1 to 2\. {REFUSAL}"):
        verb(work, **files, overrides={"steps.epochs": 2})
    features, annotations = steps.toy_features(tmp_path / "other", train=3)
    with pytest.raises(InputError, match="changes --features from"):
        verb(work, features=features, annotations=annotations)
    assert finished(work) == before
    verb(work, features=features, annotations=annotations, overwrite=True)
    assert finished(work) != before


def test_renaming_takes_trains_nothing_and_the_selector_still_knows_which_it_learnt_from(work, tmp_path):
    source = tmp_path / "source"
    langview.train(work)
    (source / "bread").rename(source / "toast")
    assert not langview.run(source, work).train.trained
    assert langview.status(work).runs["main"].train == "done"

    write_take(source / "bread", first=9000)
    (source / "splits.csv").write_text("take,split\ntoast,test\nbread,test\n")
    langview.import_(source, work)
    workspace = Workspace.open(work)
    scope = scope_of(workspace, None, None, load_settings().evaluate)
    found = not_held_out(workspace, scope, {"main": read_card(workspace.run("main").selector)})
    assert found == {"selector:main": "The selector of main was trained on footage of the evaluated toast."}


@pytest.mark.parametrize("verb", [langview.train, langview.sweep])
def test_an_encoder_that_learnt_without_a_video_learns_again_and_is_then_kept_from_its_loss(work, tmp_path, verb):
    video, away = tmp_path / "source/soup/left.mp4", tmp_path / "away"
    video.rename(away)
    assert verb(work, overrides={"train.encoder.learn": True}).problems
    partial = langview.load_selector(work).key
    assert verb(work).problems and langview.load_selector(work).key == partial
    away.rename(video)
    assert not verb(work).problems and langview.load_selector(work).key != partial

    write_take(tmp_path / "source" / "tea", first=9000)
    langview.import_(tmp_path / "source", work)
    langview.label(work)
    video.rename(away)
    before = finished(work)
    with pytest.raises(InputError, match=r"left\.mp4: the file is not there\. Without it, this would replace the sel"):
        verb(work)
    assert finished(work) == before


def test_deleting_a_runs_damaged_file_as_advised_gives_the_same_results_back(work, tmp_path):
    def results():
        ran = langview.run(tmp_path / "source", work)
        assert not any(ran.label.computed.values())
        return langview.export(work, "scores"), langview.export(work, "selections")

    expected = results()
    for name in [
        *("settings.json", "origins.json", "label.json", "train.json", "timings/label.json"),
        *("labels/soup.parquet", "selections/soup.parquet", "selector/selector.json"),
    ]:
        (file := work / "runs/main" / name).write_bytes(b"")
        try:
            langview.status(work)
            found = results()
        except InputError as error:
            assert str(error).startswith(f"{file}: this file of the workspace is damaged. Delete it")
            file.unlink()
            found = results()
        assert found == expected, name
