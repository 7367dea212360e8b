"""Several scorers and the cascade, with stand-ins for the captioner, the encoder and the motion model."""

import json
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import langview
from langview.config import load_settings
from langview.errors import InputError
from langview.inference import tasks
from langview.labeling.scorers import label_models
from langview.workspace import Workspace
from tests.support import standin
from tests.support.here import without_ray
from tests.support.videos import write_take

CLIPS, VIEWS = 6, 3
ALL = "likelihood+match+close_up+motion"
CHOSEN = {"label.scorer": ALL}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_take(tmp_path_factory.mktemp("source") / "soup", views="abc", clips=CLIPS).parent


@pytest.fixture(scope="module")
def margin(source, tmp_path_factory):
    """One that leaves half of the clips in doubt, whatever the stand-ins make of this machine's pixels."""
    with pytest.MonkeyPatch.context() as patch:
        standin.for_the_cues(patch)
        without_ray(patch)
        langview.import_(source, work := tmp_path_factory.mktemp("margin"))
        label(work, {"scorer": "match+close_up+motion"})
    ranked = np.sort(stored(work).combined)
    return float(np.median(ranked[:, -1] - ranked[:, -2]))


@pytest.fixture
def work(source, margin, tmp_path, monkeypatch):
    standin.for_the_cues(monkeypatch)
    monkeypatch.setitem(CHOSEN, "label.cascade_margin", margin)
    langview.import_(source, tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def here(monkeypatch):
    without_ray(monkeypatch)


def label(work, settings=(), *, control=None, **options):
    overrides = CHOSEN | {f"label.{key}": value for key, value in dict(settings).items()}
    return langview.label(work, config=standin.config(control=control), overrides=overrides, **options)


def stored(work, run="main", take="soup"):
    return Workspace.open(work).run(run).labels(take)


def assert_same(one, other):
    for field in "spans", "scores", "combined", "best", "confidence":
        np.testing.assert_array_equal(getattr(one, field), getattr(other, field))


def test_the_cheap_scorers_see_every_view_in_one_pass_and_the_captioner_only_some(work, here):
    plan = label(work, dry_run=True)
    assert (plan.left, plan.is_upper_bound) == (dict.fromkeys(["encoder", "motion", "standin"], CLIPS * VIEWS), True)

    result, labels = label(work), stored(work)

    seen = np.isfinite(labels.scores).sum(axis=2)
    assert labels.captioners == ["standin", "match", "close_up", "motion"]
    assert result.computed == {"encoder": CLIPS * VIEWS, "motion": CLIPS * VIEWS, "standin": seen[:, 0].sum()}
    assert (seen[:, 1:] == VIEWS).all() and 1 not in seen[:, 0] and np.count_nonzero(seen[:, 0]) == CLIPS // 2
    assert labels.best.tolist() == (labels.combined == labels.combined.max(axis=1, keepdims=True)).tolist()
    passes = Workspace.open(work).run("main").timings()["label"].passes
    assert [[pool.name for pool in each.pools] for each in passes] == [["motion", "encoder"], ["standin"]]
    assert (result.problems, langview.status(work).runs["main"].label["done"]) == (0, 1)
    assert langview.label(work).stale_takes == 0
    assert label(work, {"cascade": False}, dry_run=True).left["standin"] == CLIPS * VIEWS - seen[:, 0].sum()


def test_the_labels_are_the_same_after_a_trial_with_more_takes_or_with_every_answer_at_hand(work, here, source):
    direct = shutil.copytree(work, work.with_name("direct"))
    label(direct)

    label(work, limit=2)
    label(work)
    assert_same(stored(work), stored(direct))

    label(work, {"cascade": False}, name="all")
    assert np.isfinite(stored(work, "all").scores).all()
    more = shutil.copytree(source, work.with_name("more"))
    write_take(more / "bread", clips=2, first=5000)
    langview.import_(more, work)
    assert label(work, name="later").computed["encoder"] == 4
    assert_same(stored(work, "later"), stored(direct))


@pytest.mark.usefixtures("private_ray")
def test_workers_on_ray_ask_about_just_the_views_that_count(work, tmp_path):
    result = label(work, control=tmp_path / "control")

    asked = len(standin.lines(tmp_path / "control", "answers"))
    assert 0 < asked == np.isfinite(stored(work).scores[:, 0]).sum() < CLIPS * VIEWS == result.computed["motion"]
    assert stored(work).stamp


@pytest.mark.usefixtures("private_ray")
def test_workers_score_a_large_job_as_the_driver_does(work, tmp_path, monkeypatch):
    langview.import_(write_take(tmp_path / "more/tea", views="abc", clips=CLIPS, first=500).parent, work)
    sent, run_tasks = [], tasks.run_tasks
    monkeypatch.setattr(tasks, "run_tasks", lambda call, batches: sent.extend(batches) or run_tasks(call, batches))
    monkeypatch.setattr("langview.labeling.relabel._TAKES_TO_SCORE_HERE", 1)

    assert label(work).labelled == label(work, name="here").labelled == 2 * CLIPS

    assert sent == [[(take, None, []) for take in Workspace.open(work).take_names()]]
    assert_same(stored(work, take="tea"), stored(work, "here", "tea"))


def test_a_contender_that_the_captioner_failed_on_is_tried_again(work, here, tmp_path):
    control = tmp_path / "control"
    control.mkdir()
    (control / "fail").write_text("step 3")
    assert label(work, {"cascade_margin": 100}, control=control).problems == VIEWS
    assert not stored(work).stamp and stored(work).best.any(axis=1).all()

    (control / "fail").unlink()
    assert langview.label(work).computed == {"encoder": 0, "motion": 0, "standin": VIEWS}
    assert stored(work).stamp


def test_stale_labels_are_rebuilt_from_the_stored_outputs(work, here):
    label(work)
    before = stored(work)
    label(work, name="other", refresh=True)
    assert langview.status(work).runs["main"].label["stale"] == 1

    langview.export(work, "labels")

    assert langview.status(work).runs["main"].label["done"] == 1
    assert_same(stored(work), before)


def test_weights_add_and_drop_scorers_and_a_scorer_that_is_named_later_stands_alone(work, here):
    langview.label(work, config=standin.config(), overrides={"label.aggregate": "vote"})
    langview.label(work, overrides={"label.weights.motion": 1e6})
    labels = stored(work)
    assert labels.scorers == ["contrast", "motion"]
    assert labels.best.argmax(axis=1).tolist() == labels.scores[:, 1].argmax(axis=1).tolist()
    assert Workspace.open(work).run("main").settings("label")["label"]["aggregate"] == "auto"

    assert langview.label(work, overrides={"label.scorer": "contrast"}).computed == {"standin": 0}
    assert langview.label(work, overrides={"label.scorer": "match"}).computed == {"encoder": CLIPS * VIEWS}
    label(work, {"weights": {"Close-Up": 0, "likelihood": 0}})
    assert stored(work).scorers == ["match", "motion"]


def test_the_fast_preset_asks_no_captioner_even_of_a_run_that_had_one(work, here):
    label(work)
    assert langview.label(work, config="fast").computed == {"encoder": 0, "motion": 0}
    assert stored(work).scorers == ["match", "close_up", "motion"]
    with pytest.raises(InputError, match="the scorer cider needs a captioner"):
        langview.label(work, overrides={"label.scorer": "cider"})
    with pytest.raises(InputError, match="there is no captioner to fine-tune"):
        langview.finetune(work)


@pytest.mark.parametrize(
    ("preset", "engines"),
    [
        ("cpu", {"image_text": 1, "motion": 1, "transformers": 1}),
        ("fast", {"image_text": 1, "motion": 1}),
        ("gpu", {"image_text": 1, "motion": 1, "vllm": 3}),
        ("gpu-small", {"image_text": 1, "motion": 1, "vllm": 3}),
        ("paper", {"vllm": 3}),
    ],
)
def test_each_preset_has_its_models(preset, engines):
    assert Counter(model.engine for model in label_models(load_settings(preset))) == engines


@pytest.mark.parametrize("written", ["match+motion", "Match, Motion", " match + motion ", ["match", "MOTION", "match"]])
def test_several_scorers_may_be_written_in_several_ways(written):
    assert load_settings("cpu", {"label.scorer": written}).label.scorer == "match+motion"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"label.scorer": "match+"}, "should name a scorer, or several as in match\\+motion"),
        ({"label.weights.moton": 2}, "there is no scorer 'moton'"),
        ({"label.weights.motion": -1}, "`label.weights.motion` is -1, but it should be greater than or equal to 0"),
        ({"label.scorer": "match", "label.weights.match": 0}, "leaves no scorer"),
        ({"label.options.size": 3}, "unknown key `label.options.size`"),
        ({"captioners.0.name": "motion"}, "captioner motion: a scorer's own model has that name"),
    ],
)
def test_a_wrong_choice_of_scorers_is_named(overrides, message):
    with pytest.raises(InputError, match=message):
        label_models(load_settings("cpu", overrides))


def test_the_stand_in_program_asks_only_its_captioners_and_about_every_view(work, tmp_path):
    (file := tmp_path / "config.yaml").write_text(json.dumps({"preset": "cpu", "captioners": [standin.captioner()]}))
    program = [sys.executable, "-m", "tests.support.standin", "label", work, "--config", file, "--dry-run", "--json"]
    assert json.loads(subprocess.check_output(program))["left"] == {"standin": CLIPS * VIEWS}
