"""`evaluate` on a workspace whose judge has already answered, so that no model runs."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import langview
from langview import runtime
from langview.config import load_settings
from langview.config.settings import PRESET_NAMES
from langview.errors import InputError, RunError, StaleError
from langview.evaluation.methods import chosen_views, method_names
from langview.evaluation.record import last_evaluation
from langview.evaluation.scope import choose_judge
from langview.evaluation.training_text import TrainingText
from langview.keys import digest
from langview.metrics import resources
from langview.models.captioners.chat import CAPTION
from langview.models.captioners.engines import output_key, resolve
from langview.training.worker import Worker
from langview.workspace import TakeLabels, TakeSelections
from tests.support import standin
from tests.support.here import without_models, without_ray
from tests.support.resources import hide_resources, need_resources
from tests.support.selectors import job_of, lamp_workspace, lit_view
from tests.support.workspaces import paper_take, workspace_of

VIEWS = ["head", "left", "right"]
NARRATIONS = ["she stirs a pot", "he turns the wheel"]
QUICK = {"judges": [standin.captioner("first"), standin.captioner("second")]}
QUICK |= {"metrics": ["cider_paper"], "detector_baselines": [], "resamples": 200}
CONFIG = standin.config("first", "second") | {"evaluate": QUICK}


@pytest.fixture(autouse=True)
def no_ray(monkeypatch):
    without_ray(monkeypatch)


def with_clips(take, **changes):
    return take.model_copy(update={"clips": tuple(clip.model_copy(update=changes) for clip in take.clips)})


def caption(workspace, take, text_of):
    settings = load_settings(CONFIG)
    for captioner in settings.captioners:
        outputs = workspace.outputs(
            output_key(resolve(captioner, settings.label, workspace, runtime.current_hardware()))
        )
        for place, view in enumerate(take.views):
            answers = {(*clip.span, CAPTION): text_of(index, place) for index, clip in enumerate(take.clips)}
            outputs.write(outputs.part(view.key, 0, "test"), answers)


@pytest.fixture
def work(tmp_path, monkeypatch):
    """Two test takes. In clip i the view i has the perfect caption, and `right` always has a long and wrong one."""
    without_models(monkeypatch)
    workspace = workspace_of(tmp_path / "work")
    for name in "ab":
        take = with_clips(paper_take(name, NARRATIONS, VIEWS), split="test", best_exo=("left", "left", "right"))
        views = tuple(view.model_copy(update={"ego": view.name == "head"}) for view in take.views)
        clips = take.clips[0], take.clips[1].model_copy(update={"ego_visible": False})
        workspace.save_take(take := take.model_copy(update={"views": views, "clips": clips}))
        caption(workspace, take, lambda clip, view: NARRATIONS[clip] if clip == view else "no " * 3 * view)
        spans, shares = [clip.span for clip in clips], np.array([[0.5, 0.2, 0.3], [0.3, 0.1, 0.6]])
        workspace.run("main").save_selections(TakeSelections(name, spans, VIEWS, shares, "x"))
        best = np.eye(3, dtype=bool)[:2]
        labels = TakeLabels(name, spans, VIEWS, ["first"], best[:, None] * 1.0, None, best, np.ones(2), "x")
        workspace.run("other").save_labels(labels)
    return workspace


def evaluated(workspace, name="main", **settings):
    overrides = {f"evaluate.{key}": value for key, value in settings.items()}
    return langview.evaluate(workspace.root, name=name, config=CONFIG, overrides=overrides)


def column(table, metric="cider_paper"):
    return {name: row[metric] for name, row in table.methods.items() if metric in row}


def test_each_run_and_baseline_has_a_row_and_the_table_is_kept(work):
    table = evaluated(work)
    assert column(table) == pytest.approx(
        {"ego": 1 / 2, "random": 1 / 3, "random_exo": 1 / 4, "longest_caption": 0, "best_fixed": 0}
        | {"selector:main": 1 / 2, "selector:main:second": 0, "selector:main:worst": 1 / 2}
        | {"labels:other": 1, "oracle": 1, "worst": 0}
    )
    assert table.differences["labels:other"]["cider_paper"].mean == pytest.approx(-1 / 2)
    assert last_evaluation(work) == table
    assert evaluated(work, "other").under_test == "labels:other"


def test_the_datasets_best_exo_view_is_a_baseline_that_tells_of_its_arbitrary_ties(work):
    for name, best in {"a": "left", "b": "right"}.items():
        work.save_take(work.take(name).model_copy(update={"best_exo": best}))
    table = evaluated(work)
    assert column(table)["best_exo"] == pytest.approx(1 / 4)  # only `left` has a perfect caption, in one clip of two
    assert "broke ties arbitrarily" in table.descriptions["best_exo"]
    assert chosen_views(work, work.take("b"), "best_exo") == ["right", "right"]


def test_agreement_with_people(work):
    table = evaluated(work)
    best_exo, avoids = column(table, "best_exo"), column(table, "ego_hidden")
    assert (best_exo["selector:main"], best_exo["random"]) == pytest.approx((1 / 3, 1 / 2))
    assert "ego" not in best_exo
    assert (avoids["ego"], avoids["random"], avoids["selector:main"]) == pytest.approx((0, 2 / 3, 1))


def test_it_warns_where_the_judge_made_the_labels_and_only_there(work):
    def warned(judge):
        return [line for line in evaluated(work, judge=judge).warnings if "also made the labels of other," in line]

    assert warned("first")
    assert not warned("second")
    work.run("other").save_settings("label", {"captioners": [{"name": "renamed", "model": "second"}]})
    assert warned("second")
    assert not warned("first")


def test_the_default_judge_is_the_first_that_made_no_runs_labels(work):
    table = evaluated(work)
    assert "Judge: second" in table.notes[0] and not any("made the labels" in line for line in table.warnings)
    work.run("main").save_settings("label", {"captioners": [{"name": "renamed", "model": "second"}]})
    with pytest.raises(InputError, match="has no model that made no labels"):
        evaluated(work)


@pytest.mark.parametrize("preset", PRESET_NAMES)
def test_each_preset_has_a_judge_that_is_none_of_its_captioners(preset):
    settings = load_settings(preset)
    assert choose_judge(settings).model not in {captioner.model for captioner in settings.captioners}
    assert choose_judge(settings).engine == (settings.captioners or load_settings("cpu").captioners)[0].engine


def test_a_methods_views_are_known_without_a_model(work):
    take = work.take("a")
    with pytest.raises(InputError, match=r"no method 'longest_caption'. Choose from ego, random"):
        chosen_views(work, take, "longest_caption")
    evaluated(work)
    expected = {"selector": ["head", "right"], "labels:other": ["head", "left"], "longest_caption": ["right"] * 2}
    assert {name: chosen_views(work, take, name) for name in expected} == expected
    assert {"labels:other:worst", "selector:main:second"} < set(method_names(work))
    draws = [chosen_views(work, take, "random_exo", seed)[0] for seed in [*range(12), 0]]
    assert set(draws) == {"left", "right"} and draws[0] == draws[-1]


def test_a_corrected_narration_is_measured_again(work):
    evaluated(work)
    work.save_take(with_clips(work.take("b"), narrations=("something else entirely",)))
    assert column(evaluated(work))["oracle"] == pytest.approx(1 / 2)


def test_validation_clips_serve_where_there_are_no_test_clips(work):
    for take in list(work.takes()):
        work.save_take(with_clips(take, split="val"))
    assert evaluated(work).notes[0].startswith("Split: val.")
    with pytest.raises(InputError, match="no narrated clip of the chosen takes is in the test split"):
        evaluated(work, split="test")
    with pytest.raises(InputError, match=r"`evaluate.judge` is 'third'. Choose from first, second"):
        evaluated(work, judge="third")


def test_a_detector_that_cannot_be_had_costs_only_its_baselines(work, monkeypatch):
    def unreachable(model, revision=None):
        raise RunError(f"{model}: could not be downloaded.")

    monkeypatch.setattr("langview.io.pretrained.identify", unreachable)
    table = evaluated(work, detector_baselines="body_area,joint_count", objects="some/detector")
    assert "No body_area, joint_count: some/detector: could not be downloaded." in table.warnings
    assert "longest_caption" in table.methods


def test_without_mediapipe_nothing_is_installed_and_its_baselines_name_the_command(work, tmp_path, monkeypatch):
    hide_resources(monkeypatch, tmp_path / "empty")
    (tmp_path / "boxes").mkdir()
    (tmp_path / "boxes" / "config.json").write_text("{}")
    table = evaluated(work, detector_baselines="body_area,joint_count", objects=str(tmp_path / "boxes"))
    (warning,) = [line for line in table.warnings if line.startswith("No body_area, joint_count: MediaPipe is missing")]
    assert "`make metrics`" in warning and "longest_caption" in table.methods
    assert not (tmp_path / "empty" / "resources").exists()


@pytest.mark.slow
def test_the_training_narrations_give_the_things_to_detect_and_figure_8(work, tmp_path, monkeypatch):
    need_resources(resources.find_spacy_model)
    work.save_take(
        paper_take("c", ["The man stirs the pots.", "She stirs a pot with her left hand.", "He lifts a wheel."])
    )
    assert TrainingText(work).vocabulary() == (("pot", "wheel"), [])

    found = evaluated(work).frequency["noun"]

    # The selector and ego, the best baseline, are both right about the pot and wrong about the wheel.
    assert (found.over, [(each.most, each.clips, each.gain) for each in found.bins]) == ("ego", [(2, 2, 0), (1, 2, 0)])
    work.frozen.thaw("evaluate")
    hide_resources(monkeypatch, tmp_path)
    things, (warning,) = TrainingText(work).vocabulary()
    assert things[0] == "stirs" and "`make metrics`" in warning


@pytest.mark.slow
def test_a_real_selector_chooses_by_itself_among_pairs_too_and_its_training_takes_are_remembered(tmp_path, monkeypatch):
    workspace, config = lamp_workspace(tmp_path)
    job_of(workspace, config, tmp_path)
    monkeypatch.setattr("langview.training.trainer.launch", lambda job, _, report, __: job(Worker(report=report)))
    monkeypatch.setattr(TrainingText, "narrations", [])
    langview.train(workspace.root, config=config)

    def make_test_take(name):
        take = with_clips(workspace.take(name), split="test")
        clips = [clip.model_copy(update={"narrations": (NARRATIONS[at % 2],)}) for at, clip in enumerate(take.clips)]
        workspace.save_take(take.model_copy(update={"clips": tuple(clips)}))
        caption(workspace, take, lambda clip, view: NARRATIONS[clip % 2] * (view == lit_view(clip, len(take.views))))

    make_test_take("e")
    table = evaluated(workspace)
    assert (column(table)["selector:main"], column(table)["random"]) == pytest.approx((1, 1 / 5))
    assert "first stands in" in table.descriptions["ego"]
    assert not any("trained on" in line for line in table.warnings)
    pairs = column(evaluated(workspace, protocol="single_exo"))
    assert pairs["selector:main"] == pytest.approx(pairs["oracle"]) and pairs["oracle"] < 1

    assert last_evaluation(workspace) is not None
    langview.train(workspace.root, config=config, overrides={"train.epochs": 1}, overwrite=True)
    assert last_evaluation(workspace) is None

    make_test_take("a")
    seen = "The selector of main was trained on footage of the evaluated a."
    table = evaluated(workspace)
    assert "selector:main" not in table.methods and table.warnings[0].startswith(f"No selector:main: {seen}")
    table = evaluated(workspace, split="test")
    assert "selector:main" in table.methods and seen in table.warnings

    workspace.save_take(with_clips(workspace.take("e"), split="val"))
    table = langview.evaluate(workspace.root, takes="e", config=CONFIG)
    assert "selector:main" not in table.methods and "epoch" in table.warnings[0]


def test_clips_that_chose_an_epoch_rank_nothing_unless_their_split_is_named(work, monkeypatch):
    for take in list(work.takes()):
        work.save_take(with_clips(take, split="val"))
    work.run("other").save_settings("finetune", {"tuned": {"first": {"base": "a", "key": "b"}}})
    card = SimpleNamespace(key="k", trained_on=("another",), validated_on=(), settings={})
    cards = {work.run("main").selector: card}
    monkeypatch.setattr("langview.models.selector.sources.read_card", cards.get)
    monkeypatch.setattr("langview.evaluation.judging.update_selections", lambda *_: None)
    assert [row for row in evaluated(work).methods if ":" in row] == []
    assert {"selector:main", "labels:other"} < set(evaluated(work, split="val").methods)


def test_a_take_that_chose_the_epoch_ranks_nothing_after_it_is_made_a_test_take(work, monkeypatch):
    card = SimpleNamespace(key="k", trained_on=("another",), validated_on=(digest("a"),), settings={})
    monkeypatch.setattr("langview.models.selector.sources.read_card", {work.run("main").selector: card}.get)
    table = evaluated(work)
    assert "selector:main" not in table.methods and "validated on footage of the evaluated a" in table.warnings[0]


def test_stale_labels_are_refused_in_the_run_under_test_and_have_no_row_in_another(work):
    run = work.run("other")
    run.save_labels(replace(run.labels("a"), inputs="of other cameras"))
    table = evaluated(work)
    assert "labels:other" not in table.methods and "langview label" in table.warnings[0]
    with pytest.raises(StaleError, match=r"langview label .* --name other"):
        evaluated(work, "other")


def test_a_trials_labels_have_a_row_only_where_they_cover_the_evaluated_clips(work):
    work.run("other").label_files.delete("b")
    assert "labels:other" not in evaluated(work).methods
    assert "labels:other" in langview.evaluate(work.root, takes="a", config=CONFIG).methods


def test_the_kept_table_outlives_a_trial_but_not_its_labels_or_its_takes(work):
    whole = evaluated(work)
    langview.evaluate(work.root, limit=1, config=CONFIG)
    assert last_evaluation(work) == whole
    labels = work.run("other").labels("a")
    work.run("other").save_labels(replace(labels, best=labels.best[::-1]))
    assert last_evaluation(work) is None
    evaluated(work)
    work.save_take(with_clips(work.take("b"), narrations=("something else entirely",)))
    assert last_evaluation(work) is None
