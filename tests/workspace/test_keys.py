"""Workspaces hold these keys. Each value is what LangView stored before, so a change here outdates users' work."""

from types import SimpleNamespace

import numpy as np
import pytest

from langview.config import load_settings
from langview.config.captioners import CaptionerSettings
from langview.editing.jobs import CutArtifact, Job
from langview.editing.scores import Scores
from langview.keys import digest
from langview.labeling.labels import LabelRecipe, LabelsArtifact, take_labels
from langview.models.captioners.engines import output_key
from langview.models.selector.artifacts import selection_stamp
from langview.records import Clip, Footage, Take, View
from langview.workspace import Workspace

TAKE = Take(
    name="soup",
    views=tuple(
        View(name=name, files=(Footage(uri=f"/{name}.mp4", fingerprint=name, duration=9),), width=64, height=48, fps=5)
        for name in ("left", "right")
    ),
    clips=(Clip(start=0, end=2, narrations=("peel",)), Clip(start=2, end=4)),
)


@pytest.mark.parametrize(
    ("preset", "train", "finetune", "steps"),
    [
        ("cpu", "de3dc8828cf6d77d9e87e0a9", "61d410ca5a6911994a509c3b", "441cef3b7494202e3c576cf3"),
        ("gpu", "f6cda6057ada6eae4d1bc083", "21d2634f04f8df2571a09f39", "8f151758a7c06d6acf176528"),
        ("paper", "8167a7fb1b3d120dde93a4e0", "80ef93eef909948b476bf244", "fbe2855e1b21404ea4ac5698"),
    ],
)
def test_a_trained_model_keeps_its_recipe(preset, train, finetune, steps):
    encoders = {"cpu": {"model": "facebook/dinov2-small"}, "gpu": {"model": "facebook/dinov2-small", "frames": 4}}
    settings = load_settings(preset, {"train.encoder": encoders.get(preset, {})})  # as such a run remembers it
    assert [digest(each.recipe()) for each in (settings.train, settings.finetune, settings.steps)] == [
        train,
        finetune,
        steps,
    ]


@pytest.mark.parametrize(
    ("scorer", "key"),
    [
        ("cider", "1738b9d2b3c3e8cf8f91e758"),
        ("likelihood", "39b426adefd9a5989bc26905"),
        ("contrast", "d920674635bd3e1a8b06a8d9"),
    ],
)
def test_a_scorer_keeps_its_recipe(scorer, key):
    assert digest(load_settings("cpu", {"label.scorer": scorer}).label.recipe(scorer)) == key


def test_sweeps_keep_their_recipes():
    sweep = load_settings("cpu").sweep
    assert digest(sweep.recipe("selector")) == "bf8ec271cc105c3e255a88e4"
    assert digest(sweep.recipe()) == "61983e03f342ecf0f1b79a36"


def test_a_captioners_outputs_keep_their_key():
    shaping = {"engine": "server", "model": "m", "revision": "r", "adapter": "a", "precision": "float16"}
    shaping |= {"quantization": "awq", "engine_args": {"seed": 1}, "prompt": "p", "frames": 2, "size": 32}
    shaping |= {"fit": "keep", "video": True, "max_caption_tokens": 9}
    placing = {"replicas": 2, "gpus": 1, "cpus": 2, "concurrency": 3, "url": "http://127.0.0.1:1/v1"}
    placing |= {"api_key_env": "KEY", "timeout_seconds": 5, "retries": 1}
    assert output_key(CaptionerSettings(name="a", **shaping, **placing)) == "05fb0fb65caf7648c46f50f7"
    assert output_key(CaptionerSettings(name="b", engine="server", model="m")) == "26ce22538dad8f5c0c80d1d7"


@pytest.mark.parametrize(
    ("given", "recipe"),
    [("", "00c4f39652a26b478d4ad5fc"), ("--captions c.csv", "95cb9b4f84ceff132cc7a875"), ("--scores s.csv", "")],
)
def test_labels_keep_their_stamps(tmp_path, given, recipe):
    labels = take_labels(TAKE, ["a"], (np.ones((2, 1, 2)), None), "vote")
    workspace = Workspace.create(tmp_path)
    run = workspace.run("main")
    LabelsArtifact(run, TAKE, LabelRecipe.of(workspace, "recipe")).save(labels, whole=True, given=given)
    marked = run.labels("soup")
    assert (marked.stamp, marked.inputs, marked.recipe) == (
        "bdd47235b0ee9ca410b9c074",
        "541d37709cc482c30b531ee1",
        recipe,
    )


def test_selections_keep_their_stamp():
    assert selection_stamp(SimpleNamespace(key="selector"), TAKE) == "4119d7df549bb3fb514c30c3"


def test_a_cut_keeps_its_stamp():
    scores = Scores([(0.0, 2.0)], np.array([[1.0, 0.0]]))
    assert (
        CutArtifact(Job(None, "soup", None, scores, None, load_settings("cpu"), ()), TAKE).inputs()
        == "fcd8d10c9408f9cded1635c8"
    )
