"""What the author of a first scorer gets wrong, and what they are told."""

import subprocess
import sys

import numpy as np
import pytest

import langview
from langview.errors import InputError, RunError
from langview.plugins import CaptionerSettings, Engine, Scorer
from tests.support.here import without_ray
from tests.support.videos import write_take


class Meter(Engine):
    def answer(self, requests):
        return [{"light": 1.0} for _ in requests]


class Light(Scorer):
    @classmethod
    def models(cls, options):
        return [CaptionerSettings(name="meter", engine=Meter, model="meter", frames=1, size=32)]

    def queries(self, take):
        return [("light",) for _ in take.clips]

    def score_clip(self, clip, answers):
        return answers["light"]


@pytest.fixture
def work(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    langview.import_(write_take(tmp_path / "soup", clips=2), tmp_path / "work")
    return tmp_path / "work"


def label(work):
    return langview.label(work, config="cpu", overrides={"label.scorer": Light})


@pytest.mark.parametrize("number", [3, np.float32(2.5), np.uint8(200), np.True_])
def test_any_number_is_an_answer(work, monkeypatch, number):
    monkeypatch.setattr(Meter, "answer", lambda _, requests: [{"light": number}] * len(requests))
    label(work)
    assert langview.export(work, "scores")["score"].to_pylist() == [float(number)] * 4


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (1.0, "answered 1.0, and not a dict"),
        ({"lihgt": 1.0}, r"did not answer 'light', only \['lihgt'\]"),
        ({"light": np.float32("nan")}, "nan.*no finite number"),
        ({"light": np.ones(2)}, "array.*no finite number"),
    ],
)
def test_a_wrong_answer_says_what_is_wanted(work, monkeypatch, answer, message):
    monkeypatch.setattr(Meter, "answer", lambda _, requests: [answer] * len(requests))
    with pytest.raises(RunError, match=message):
        label(work)


@pytest.mark.parametrize(
    ("kind", "name", "mistake", "message"),
    [
        (Meter, "answer", lambda *_: None, "one answer for each request, not None"),
        (Meter, "answer", lambda *_: [{"light": 1.0}], "one answer for each request"),
        (Light, "queries", lambda *_: ["light", "light"], "Light.queries must return a tuple of texts"),
        (Light, "queries", lambda *_: [("light",)], "for each of the take's 2 clips"),
        (Light, "score_clip", lambda *_: None, "finite number, not None.* at 0 s of the take 'soup'"),
        (Light, "score_clip", lambda *_: -np.inf, "finite number, not -inf"),
        (Light, "models", lambda self, options: [], "Light.models must be a @classmethod"),
        (Light, "models", classmethod(lambda *_: CaptionerSettings(name="a", model="a")), "must return a list"),
        (Light, "Options", type("Options", (), {}), "must be a subclass of langview.plugins.Section"),
    ],
)
def test_a_method_that_breaks_its_contract_is_named(work, monkeypatch, kind, name, mistake, message):
    monkeypatch.setattr(kind, name, mistake)
    with pytest.raises(InputError, match=message):
        label(work)


class BrokenMeter(Engine):
    def answer(self, requests):
        return requests[0].frame


def test_verbose_shows_where_an_engine_failed(work):
    engine = f"captioners.0.engine={__name__}:BrokenMeter"
    call = ["label", work, "--verbose", "--config", "cpu", "--set", engine, "--set", "captioners.0.size=32"]
    call += ["--set", "label.scorer=likelihood"]
    program = "from langview.cli.main import main; main()"
    ended = subprocess.run([sys.executable, "-c", program, *call], capture_output=True, text=True, check=False)
    assert "no attribute 'frame'" in ended.stderr
    assert "return requests[0].frame" in ended.stderr


def test_a_model_that_lacks_a_setting_is_named(work, monkeypatch):
    monkeypatch.setattr(Light, "models", classmethod(lambda *_: [CaptionerSettings(name="meter", engine=Meter)]))
    with pytest.raises(InputError, match=r"Light.models: in its CaptionerSettings, `model` is needed\."):
        label(work)
