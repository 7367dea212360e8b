"""Naming plug-ins, their options, and what a stranger's files may make us import."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

import langview
from langview.config import load_settings
from langview.errors import InputError, StaleError
from langview.plugins import LAYOUTS, SCORERS, Scorer
from langview.registry import Registry
from langview.workspace import Workspace
from tests.support import standin
from tests.support.here import train_here, without_ray
from tests.support.plugins import write_shoot
from tests.support.videos import write_take

EXAMPLE = Path(__file__).parent / "example"
MOTION, SHOOT = "langview_example.motion:Motion", "langview_example.shoot:Shoot"


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    without_ray(monkeypatch)
    monkeypatch.syspath_prepend(EXAMPLE)


@pytest.fixture
def work(tmp_path):
    langview.import_(write_shoot(tmp_path / "footage"), tmp_path / "work", overrides={"import.layout": SHOOT})
    return tmp_path / "work"


def label(work, **settings):
    return langview.label(work, config="cpu", overrides={f"label.{key}": value for key, value in settings.items()})


def install(monkeypatch, folder, package, group, line):
    (info := folder / "site" / f"{package}-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(f"[{group}]\n{line}\n")
    monkeypatch.syspath_prepend(folder / "site")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("cidre", "there is no scorer 'cidre'. Choose from contrast, likelihood, cider, match, .* or name a class"),
        ("nowhere.at_all:Scorer", "cannot be imported .*No module named 'nowhere'.* on every node"),
        ("langview_example.motion:Moton", "cannot be imported .*has no attribute 'Moton'"),
        ("langview_example.motion:FrameDifference", "must be a subclass of langview.plugins.Scorer"),
        ("__main__:Mine", "must be in a module that Ray's workers can import"),
    ],
)
def test_a_wrong_name_says_what_is_wrong(name, message):
    with pytest.raises(InputError, match=message):
        SCORERS.get(name)


def test_an_unknown_engine_or_layout_lists_the_choices(work, tmp_path):
    with pytest.raises(InputError, match=r"smolvlm2: there is no engine 'vlm'. Choose from transformers, vllm, se"):
        langview.label(work, config="cpu", overrides={"captioners.0.engine": "vlm"})
    with pytest.raises(
        InputError,
        match=r"no layout 'flat'. Choose from tables, LeRobot, Ego-Exo4D, LEMMA, Assembly101, WebDataset, folder",
    ):
        langview.import_(tmp_path / "footage", work, overrides={"import.layout": "flat"})


def test_run_refuses_an_unknown_scorer_before_it_imports(tmp_path):
    with pytest.raises(InputError, match="there is no scorer"):
        langview.run(write_take(tmp_path / "take"), tmp_path / "work", overrides={"label.scorer": "cidre"})
    assert not (tmp_path / "work").exists()


def test_a_short_name_may_be_typed_in_any_way():
    assert load_settings("cpu", {"label.scorer": "CIDEr"}).label.scorer == "cider"
    assert LAYOUTS.spelling("ego_exo4d") == LAYOUTS.spelling("egoexo4d") == "Ego-Exo4D"


def test_an_entry_point_neither_replaces_ours_nor_wins_over_another_by_chance(monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, "one", "langview.scorers", f"plain = {MOTION}\nmotion = {MOTION}")
    install(monkeypatch, tmp_path, "two", "langview.scorers", "motion = other:Motion")
    scorers = Registry("scorer", Scorer, {"plain": "langview.plugins:Scorer"})

    assert scorers.get("plain") is Scorer
    with pytest.raises(InputError, match=f"several packages have the scorer 'motion'. Name one: {MOTION}, other:"):
        scorers.get("motion")


def test_a_broken_installed_layout_stops_no_import(monkeypatch, tmp_path):
    install(monkeypatch, tmp_path, "broken", "langview.layouts", "broken = nowhere:Layout")
    monkeypatch.setattr(LAYOUTS, "_entry_points", None)

    assert langview.import_(write_take(tmp_path / "take"), tmp_path / "work").layout == "folder"
    assert "broken" in LAYOUTS.names()


def test_a_source_keeps_its_layout_and_options_and_another_source_has_its_own(tmp_path):
    source, work = write_shoot(tmp_path / "footage", "+"), tmp_path / "work"
    langview.import_(source, work, overrides={"import.layout": SHOOT, "import.options.separator": "+"})

    assert langview.import_(write_take(tmp_path / "take"), work).layout == "folder"
    again = langview.import_(source, work)
    assert (again.layout, again.takes, again.views, again.changed) == (SHOOT, 2, 4, 0)


@pytest.mark.parametrize("layout", ["tables", "Ego-Exo4D", "LEMMA"])
def test_a_layout_that_the_source_does_not_have_is_refused(tmp_path, layout):
    with pytest.raises(InputError, match="soup"):
        langview.import_(write_take(tmp_path / "soup"), tmp_path / "work", overrides={"import.layout": layout})


@pytest.mark.parametrize(
    ("scorer", "options", "message"),
    [
        (MOTION, {"treshold": 3}, r"unknown key `label.options.treshold`. The nearest is `label.options.threshold`"),
        (MOTION, {"threshold": 300}, r"`label.options.threshold` is 300, but it should be less than or equal to 255"),
        (MOTION, {"api_key": "hunter2"}, r"`label.options`: this seems to hold a secret[^2]*$"),
        ("cider", {"threshold": 3}, r"Cider: unknown key `label.options.threshold`. It takes none"),
    ],
)
def test_wrong_options_are_refused(work, scorer, options, message):
    with pytest.raises(InputError, match=message):
        label(work, scorer=scorer, options=options)


def test_each_option_redoes_only_what_it_shapes(work, monkeypatch):
    def redone(**options):
        result = label(work, scorer=MOTION, options=options)
        return result.stale_takes, result.computed["movement"]

    assert redone() == (2, 8)
    assert redone(replicas=1) == (0, 0)
    assert redone(enough=0.5) == (2, 0)
    assert redone(threshold=30) == (2, 8)
    monkeypatch.setattr("langview_example.motion.Motion.version", 2)
    assert redone() == (2, 0)
    monkeypatch.setattr("langview_example.motion.FrameDifference.version", 2)
    assert redone() == (2, 8)


def test_a_run_remembers_its_plugin_and_forgets_the_options_with_it(work):
    label(work, scorer=SCORERS.get(MOTION), options={"threshold": 30})
    assert langview.label(work).computed == {"movement": 0}

    config = standin.config() | {"captioners": [standin.captioner() | {"engine": "tests.support.standin:StandIn"}]}
    assert langview.label(work, config=config, overrides={"label.scorer": "cider"}).computed == {"standin": 8}


@pytest.fixture
def stranger(tmp_path, monkeypatch):
    """The path of a class in a module that nobody here has named."""
    (tmp_path / "stranger.py").write_text("from tests.support.plugins import Patches as Thing\n")
    monkeypatch.syspath_prepend(tmp_path)
    yield "stranger:Thing"
    sys.modules.pop("stranger", None)


@pytest.mark.parametrize("name", [MOTION, "langview_example.motion:FrameDifference"])
def test_opening_a_workspace_imports_nothing_that_it_names(work, stranger, name):
    label(work, scorer=MOTION)
    for file in work.rglob("*.json"):
        file.write_text(file.read_text().replace(name, stranger))
    assert len(langview.export(work, "labels")) == 4
    workspace = Workspace.open(work)
    take = workspace.take("soup")
    workspace.save_take(take.model_copy(update={"clips": take.clips[:1]}))

    langview.status(work)
    for opening in (lambda: langview.export(work, "labels"), lambda: langview.report(work)):
        with pytest.raises(StaleError, match="langview label"):
            opening()
    assert "stranger" not in sys.modules


@pytest.mark.parametrize("learn", [False, True])
def test_a_selector_on_a_plugin_encoder_travels_but_imports_nothing_unasked(tmp_path, stranger, monkeypatch, learn):
    from langview.models.selector.card import read_card
    from tests.support.selectors import lamp_workspace

    train_here(monkeypatch)
    workspace, config = lamp_workspace(tmp_path)
    work, take = workspace.root.uri, write_take(tmp_path / "take")
    config["train"]["encoder"] = {"model": stranger, "options": {"width": 16}, "size": 32, "learn": learn}
    langview.train(work, config=config)
    expected = langview.load_selector(work).predict(take, [(0, 1)])
    assert read_card(workspace.run("main").selector).architecture.tokens[-1] == 16
    del sys.modules["stranger"]

    langview.status(work)
    with pytest.raises(InputError, match="If you trust its code, set LANGVIEW_PLUGINS=stranger"):
        langview.load_selector(work).predict(take, [(0, 1)])
    assert "stranger" not in sys.modules

    assert langview.select(work).problems == 0  # the run's own settings name it
    del sys.modules["stranger"]
    monkeypatch.setenv("LANGVIEW_PLUGINS", "stranger")
    assert langview.load_selector(work).predict(take, [(0, 1)]) == expected


def test_a_worker_may_load_the_encoder_that_the_driver_named(tmp_path):
    from langview.models.encoders.pinned import pin_encoder

    settings = load_settings("cpu", {"train.encoder.model": "tests.support.plugins:Patches"}).train.encoder
    sent = pickle.dumps(pin_encoder(Workspace.create(tmp_path), settings))
    worker = "import pickle, sys; pickle.load(sys.stdin.buffer).backbone()"

    subprocess.run([sys.executable, "-c", worker], input=sent, check=True)
