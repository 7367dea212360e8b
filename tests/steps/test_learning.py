import json
import shutil

import numpy as np
import pytest
import torch

import langview
from langview import InputError
from langview.config import load_settings
from langview.inference.executor import Executor
from langview.io import Location
from langview.models.steps import examples
from langview.models.steps.card import has_step_model
from langview.models.steps.features import FeatureSpec, TakeEncoder
from langview.models.steps.predicting import steps_of_take
from langview.models.steps.spec import StepSpec
from langview.records import Step
from langview.training.trainer import publish
from langview.training.worker import Worker
from tests.support import selectors, standin
from tests.support.steps import BRIEF, SENTENCES, config, job_of, toy_features

pytestmark = pytest.mark.slow

ONE_EPOCH = {"epochs": 1, "batch_size": 5, "learning_rate": 0.02, "dropout": 0, "augment": False}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return toy_features(tmp_path_factory.mktemp("toy"))


@pytest.fixture(scope="module")
def fitted(toy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fitted")
    job = job_of(*toy, folder, matcher="softsoda", min_epoch_steps=120, **ONE_EPOCH)
    job(Worker())
    publish(job, Location.of(folder / "model"))
    return folder / "model"


@pytest.fixture
def lamps(tmp_path, monkeypatch):
    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
    workspace, settings = selectors.lamp_workspace(tmp_path, [selectors.TAKES[0], selectors.TAKES[3]])
    seeing = {"steps": BRIEF | {"window_seconds": 1.0, "min_seconds": 0.5, "method": "change_points"}}
    return workspace, settings | standin.config(control=tmp_path / "control") | seeing


def test_the_model_fits_the_spans_the_count_and_the_sentences(toy, fitted, tmp_path):
    features, annotations = toy
    found = langview.steps_predict(features, tmp_path / "p.json", model=fitted, annotations=annotations, split="train")
    assert langview.steps_score(tmp_path / "p.json", annotations, split="train", soda_c=False).soda_d.f1 > 80
    for name, steps in found.results.items():
        truth = json.loads(annotations.read_text())["database"][name]["annotations"]
        assert [step["sentence"] for step in steps] == [step["sentence"] for step in truth]
    alone = langview.steps_predict(features / "video0.npy", model=fitted)  # at the rate that it was trained on
    assert alone.results == {"video0": found.results["video0"]}


def test_a_short_training_on_the_soft_loss_alone_finds_the_spans(toy, tmp_path):
    job = job_of(*toy, tmp_path, matcher="softsoda", soft_weight=3, min_epoch_steps=60, **ONE_EPOCH)
    task = job.task(Worker(), torch.device("cpu"))
    assert task.loss_weights["soda_loss"] == 3
    optimizer, overlaps = task.optimizer(), []
    for batch in task.batches(0, 0):
        total, videos = task.network(batch)["soda_loss"]
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        overlaps.append(-(total / videos).item())
    assert overlaps[0] + 0.1 < overlaps[-1] < 1.05
    assert overlaps[-1] > 0.8


def test_what_a_model_cannot_read_is_refused(toy, fitted, tmp_path):
    for array, cause in [
        (np.zeros((9, 4)), "4 wide, and the step model's are 6"),
        (np.zeros(9), "frames x width"),
        (np.array([[0.0] * 6, [np.nan] * 6]), "frame 1 holds NaN"),
        (np.array([[{}]]), "not a whole .npy file of numbers"),
    ]:
        np.save(tmp_path / "bad.npy", array)
        with pytest.raises(InputError, match=f"bad.npy: .*{cause}"):
            langview.steps_predict(tmp_path / "bad.npy", model=fitted)
    copy = shutil.copytree(fitted, tmp_path / "copy")
    (copy / "weights.safetensors").write_bytes(b"")
    with pytest.raises(InputError, match="Copy the folder again"):
        langview.steps_predict(toy[0], model=copy)
    with pytest.raises(InputError, match=r"has 3 steps.*Raise `steps.queries`"):
        langview.steps_train(tmp_path / "work", features=toy[0], annotations=toy[1], config=config(queries=2))


def test_a_video_with_no_features_is_set_aside(toy, tmp_path):
    features = shutil.copytree(toy[0], tmp_path / "features")
    (features / "video1.npy").unlink()
    (features / "video2.npy").rename(features / "v_video2.npy")
    found = job_of(features, toy[1], tmp_path).examples
    assert [problem.take for problem in found.problems] == ["video1"]
    assert len(found.train) == 4


def test_an_interrupted_fit_ends_with_the_same_weights(toy, tmp_path):
    def stop(report):
        if "state" in report:
            raise KeyboardInterrupt

    whole, broken = (job_of(*toy, tmp_path / name, matcher="softsoda") for name in "ab")
    whole(Worker())
    with pytest.raises(KeyboardInterrupt):
        broken(Worker(report=stop))
    broken(Worker())
    torch.testing.assert_close(selectors.kept(broken)[0], selectors.kept(whole)[0], rtol=0, atol=0)


def test_without_a_model_steps_lie_between_changes_and_the_best_view_is_captioned(lamps, tmp_path):
    workspace, settings = lamps
    take, settings = workspace.take("a"), load_settings(settings)
    spans = [clip.span for clip in take.clips]
    lit = np.eye(3)[[selectors.lit_view(clip, 3) for clip in range(5)]]
    assert lit.argmax(1).tolist() == [1, 2, 0, 2, 1]
    steps, problems = steps_of_take(take, settings, scores=(spans, lit))
    assert not problems
    assert [step.start for step in steps] == [0, *(step.end for step in steps[:-1])]
    assert steps[-1].end == 5
    assert all(len(step.text.split()) == 6 for step in steps)
    assert len(standin.lines(tmp_path / "control", "answers")) == len(steps)
    assert steps_of_take(take, settings, scores=(spans, lit)) == (steps, [])
    assert len(standin.lines(tmp_path / "control", "loads")) == 1


def test_a_step_model_keeps_the_selector_that_pooled_its_features(lamps, tmp_path):
    workspace, given = lamps
    run, settings = workspace.run("main"), load_settings(given)
    selecting = selectors.job_of(workspace, given, tmp_path)
    selecting(Worker())
    card = publish(selecting, run.selector)
    steps = (Step(start=0, end=2, text=SENTENCES[0]), Step(start=3, end=9, text=SENTENCES[1]))
    takes = [take.model_copy(update={"steps": steps}) for take in workspace.takes()]
    watcher = TakeEncoder(
        FeatureSpec.of(card, workspace, settings),
        run.selector,
        Executor(workspace.output_cache, in_process=True),
        "cpu",
    )
    found = examples.from_takes(workspace, takes, watcher, run.selector)
    assert [each.name for each in found.train + found.validation] == ["a", "d"]
    assert found.train[0].steps.spans.tolist() == [[0, 0.4], [0.6, 1]]
    assert watcher.features(takes[0]).weights.argmax(1).tolist() == [selectors.lit_view(clip, 3) for clip in range(5)]

    job = StepSpec(settings.steps, settings.train, found, folder=run.folder / "state", logs=run.folder / "logs")
    job(Worker())
    publish(job, run.folder / "steps")
    run.selector.delete_tree()
    assert has_step_model(workspace.root)
    predicted = langview.steps_predict(tmp_path / "a0.mp4", tmp_path / "out.csv", model=workspace.root, config=given)
    assert predicted.trained
    assert all(0 <= step["timestamp"][0] < step["timestamp"][1] <= 5 for step in predicted.results["a0"])
    assert (tmp_path / "out.csv").read_text("utf-8-sig").startswith("take,start,end,text\na0,")
