"""The ready selector, training as a correction to it, and applying a selector from elsewhere."""

import json
import shutil

import numpy as np
import pytest

import langview
from langview.cli.training import select_summary, train_summary
from langview.errors import InputError
from langview.models import cues
from langview.models.selector.ready import ReadyCard
from langview.workspace import Workspace
from tests.io.pretrained.test_hub import COMMIT, hub  # noqa: F401
from tests.support.benches import VIEWS, chosen, with_a_lens, write_bench
from tests.support.here import train_here, without_models, without_ray

# For each take: its split, the view that moves in each clip, and the one whose lamp is lit, which never moves.
TAKES = {
    "one": ("train", "abcabcabcabc", "bcacabbcacab"),
    "two": ("train", "cbacbacbacba", "acbbacacbbac"),
    "val": ("val", "aabbcc", "bcacab"),
    "new": ("test", "abca", "cabb"),
}


@pytest.fixture
def config(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    train_here(monkeypatch)
    monkeypatch.setenv("LANGVIEW_CACHE", str(tmp_path / "cache"))
    return with_a_lens(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("benches")
    for seed, (name, (_, moving, lit)) in enumerate(TAKES.items()):
        write_bench(folder / name, moving, lit=lit, narrated=range(len(moving)), seed=seed)
    (folder / "splits.csv").write_text("take,split\n" + "".join(f"{name},{TAKES[name][0]}\n" for name in TAKES))
    return folder


@pytest.fixture(scope="module")
def taught(footage, tmp_path_factory):
    """A workspace whose labels name the lit view, with the ready selector's selections and then a trained selector."""
    folder = tmp_path_factory.mktemp("taught")
    with pytest.MonkeyPatch.context() as patch:
        without_ray(patch)
        train_here(patch)
        work, config = folder / "work", with_a_lens(patch, folder)
        langview.import_(footage, work)
        label(work, {name: lit for name, (_, _, lit) in TAKES.items()}, config=config)
        langview.select(work, config=config)
        result = langview.train(work, config=config)
    return work, result


@pytest.fixture
def work(taught, tmp_path, config):
    config["label"]["encoder"] = str(taught[0].parent / "lens")
    return shutil.copytree(taught[0], tmp_path / "work")


@pytest.fixture
def bare(tmp_path):
    """A workspace with no narrations."""
    write_bench(tmp_path / "bare/like", "abc", lit="cab", seed=7)
    write_bench(tmp_path / "bare/unlike", "abc", lit="cab", wall=(20, 200, 30), seed=8)
    langview.import_(tmp_path / "bare", tmp_path / "other")
    return tmp_path / "other"


def label(work, best, **options):
    rows = [
        f"{take},{2 * clip},{2 * clip + 2},{view},{int(view == winner)}\n"
        for take, winners in best.items()
        for clip, winner in enumerate(winners)
        for view in VIEWS
    ]
    (file := work.parent / "scores.csv").write_text("take,start,end,view,score\n" + "".join(rows))
    langview.label(work, scores=file, **options)


def test_the_ready_logits_add_both_cues_in_their_units():
    card = ReadyCard(encoder="e", identity="i", frames=1, size=32, motion_unit=2, close_up_unit=0.5)
    motion = [{(0, 1, cues.MOTION): 4.0}, {(0, 1, cues.MOTION): 0.0}, {}, {(0, 1, cues.MOTION): 2.0}]
    close = [{(0, 1, cues.CLOSE_UP): value} for value in (0.0, 1.0, 2.0)] + [{}]
    # Motion gives 1, -1, the least of those, and 0. The close-ups give -2, 0 and 2, and the last view was not seen.
    np.testing.assert_allclose(card.logits(motion, close, [(0, 1)]), [[-1, -1, 1, np.nan]])


def test_run_on_footage_with_no_narrations_selects_by_motion_and_close_ups(tmp_path, config, monkeypatch):
    write_bench(tmp_path / "footage/take", "ab--", close="--ca")
    result = langview.run(tmp_path / "footage", work := tmp_path / "work", config=config)
    assert (result.label, result.train, chosen(work, "take")) == (None, None, "abca")
    assert "with the ready selector" in select_summary(result.select)[0]
    assert "the ready selector" in (work / "runs/main/report.html").read_text()
    status = langview.status(work).runs["main"]
    assert (status.selector, status.select["done"], status.train) == ("ready", 1, "left")
    without_models(monkeypatch)
    assert langview.select(work, config=config).stale_takes == 0


def test_labeling_leaves_the_selector_nothing_to_encode(footage, tmp_path, config, monkeypatch):
    langview.import_(footage, work := tmp_path / "work", takes="[no]*")
    langview.label(work, config=config)
    without_models(monkeypatch)
    assert langview.select(work).encoded == 0
    assert chosen(work, "new") == TAKES["new"][1]
    result = langview.train(work, overrides={"train.epochs": 1, "train.min_epoch_steps": 1})
    assert result.encoded == 0 and "Scores by close_up (lens)" in (work / "runs/main/selector/README.md").read_text()


def test_labels_that_the_ready_selector_misses_are_learnt_and_replace_its_selections(taught, work, monkeypatch):
    result = taught[1]
    assert (result.start, result.encoded, result.is_unchanged) == ("ready", 0, False)
    assert (result.measures["validation_start_accuracy"], result.measures["validation_accuracy"]) == (0, 1)
    assert langview.status(work).runs["main"].select["stale"] == len(TAKES)
    without_models(monkeypatch)
    assert chosen(work, "new") == TAKES["new"][2]
    assert not langview.train(work).trained
    assert langview.select(work).selector == "own"


def test_a_correction_that_does_worse_on_validation_is_dropped(work, config):
    label(work, {"val": TAKES["val"][1]}, config=config)
    result = langview.train(work)
    assert (result.is_unchanged, result.measures["validation_accuracy"]) == (True, 1)
    assert "no better than the ready selector" in train_summary(result)[1]
    langview.select(work)
    langview.select(work, name="ready", config=config)
    own, ready = (Workspace.open(work).run(name).selections("new").probabilities for name in ("main", "ready"))
    np.testing.assert_allclose(own, ready)


def test_another_selector_needs_no_narrations_and_corrects_only_footage_like_its_own(work, bare):
    result = langview.select(bare, model=work)
    assert (result.selector, chosen(bare, "like"), chosen(bare, "unlike")) == (str(work), "cab", "abc")
    shutil.rmtree(work)
    shutil.rmtree(bare / "runs/main/selections")
    assert (langview.select(bare).selector, chosen(bare, "like")) == (str(work), "cab")
    assert langview.status(bare).runs["main"].selector == str(work)


def test_another_selector_is_applied_on_ray(private_ray, taught, bare, tmp_path, monkeypatch):
    with_a_lens(monkeypatch, tmp_path)
    assert (langview.select(bare, model=taught[0]).encoded, chosen(bare, "like")) == (18, "cab")


def test_a_trial_of_another_selector_stands_beside_the_selections(work, bare, config):
    langview.select(bare, config=config)
    assert langview.select(bare, model=work / "runs/main/selector", takes="like").name == "main+trial"
    assert (chosen(bare, "like"), chosen(bare, "like", "main+trial")) == ("abc", "cab")


def test_a_run_goes_back_to_its_own_selector(work):
    assert langview.select(work, model="Ready").selector == "ready"
    assert chosen(work, "new") == TAKES["new"][1]
    assert langview.select(work).selector == "own"
    assert chosen(work, "new") == TAKES["new"][2]


def test_a_selector_loads_from_the_hub_and_no_other_file_is_fetched(work, bare, hub):  # noqa: F811
    hub.files = {file.name: file.read_bytes() for file in (work / "runs/main/selector").iterdir()}
    hub.files["model.bin"] = b"a pickle"
    commit = 200, {}, json.dumps({"id": "maker/selector", "sha": COMMIT}).encode()
    hub.refusal = lambda request: commit if "/api/" in request and "/tree/" not in request else None
    assert langview.select(bare, model="maker/selector").selector == "maker/selector"
    assert chosen(bare, "like") == "cab"
    assert langview.load_selector("hf://maker/selector@main").key == langview.load_selector(work).key
    assert not [request for request in hub.requests if "model.bin" in request]
    hub.files = {"config.json": b"{}"}
    with pytest.raises(InputError, match=r"maker/other: this repository .* holds no selector"):
        langview.load_selector("maker/other")


def test_training_goes_on_from_another_selector_and_says_what_taught_both(work, config):
    brief = {"train.epochs": 1, "train.min_epoch_steps": 1, "train.learning_rate": 1e-9}
    result = langview.train(work, model=work, name="more", takes="[ov]*", config=config, overrides=brief)
    assert (result.start, result.measures["validation_accuracy"]) == (str(work), 1)
    assert not langview.train(work, name="more", takes="[ov]*").trained
    lessons = json.loads((work / "runs/more/selector/selector.json").read_text())["taught_by"]
    assert (lessons["start"], lessons["clips"], lessons["earlier"]["clips"]) == ("trained", 12, 24)
    assert "From the ready selector, it learnt 24 clips" in (work / "runs/more/selector/README.md").read_text()
    with pytest.raises(InputError, match="cannot start from itself"):
        langview.train(work, model=work, overwrite=True)


def test_a_persons_correction_outdates_the_selector_and_is_counted(work, tmp_path):
    (tmp_path / "fixes.csv").write_text("take,start,end,best\none,0,2,c\n")
    langview.correct(work, tmp_path / "fixes.csv")
    assert langview.status(work).runs["main"].train == "stale"
    result = langview.train(work)
    assert (result.trained, result.corrected_clips) == (True, 1)
    assert "1 of them corrected by people" in train_summary(result)[0]
