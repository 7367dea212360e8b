"""What the last release stored opens whole. That release's own code, taken from git, makes it."""

import json
import os
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import save_file

import langview
from benchmarks.peers.race import Unavailable
from benchmarks.peers.release import unpack_release
from langview.models.encoders.egovlp import SpaceTimeTransformer
from tests.support import standin, steps
from tests.support.here import train_here
from tests.support.videos import write_take

pytestmark = pytest.mark.slow

TABLES = ["views", "clips", "steps", "scores", "labels", "selections", "trials", "answers"]
AS_RELEASED = f"""
import json, langview
from langview.studying.store import Answer, Store
from langview.workspace import Workspace
from tests.support import standin, studies

settings = {{"config": "../config.yaml"}}
langview.run("../footage", "../work", **settings)
langview.select("../work", **settings)
langview.sweep("../work", name="swept", overrides={{"train.labels": "main"}}, **settings)
langview.steps_train("../work", **settings)
workspace = Workspace.open("../work")
(comparison,) = studies.draw(workspace, compare="labels vs random")
answer = Answer(judge="a", pair=comparison.pairs[0], left=comparison.pairs[0].view, choice="left", seconds=1)
Store(workspace.run("main")).record(comparison, answer)
found = {{table: langview.export("../work", table).to_pylist() for table in {TABLES}}}
found["trials"] = langview.export("../work", "trials", name="swept").to_pylist()
found["predicted"] = langview.steps_predict("../work", model="../work", **settings).results
json.dump(found, open("../found.json", "w"))
"""


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with `footage`, `config.yaml`, the release's `work`, and what the release `found` in it."""
    folder = tmp_path_factory.mktemp("release")
    (folder / "code").mkdir()
    try:
        unpack_release(folder / "code")
    except Unavailable as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))

    for number, name in enumerate(["bread", "soup", "tea"]):
        take = write_take(folder / "footage" / name, clips=6, first=2000 * number, fps=2)
        (take / "steps.csv").write_text("start,end,text\n0,2,chop\n3,6,stir\n")
    (folder / "footage/splits.csv").write_text("take,split\nbread,train\nsoup,val\ntea,test\n")
    torch.manual_seed(0)
    save_file(SpaceTimeTransformer(2, 32, width=64, depth=1).state_dict(), folder / "encoder.safetensors")
    encoder = {"model": "egovlpv2", "checkpoint": str(folder / "encoder.safetensors"), "frames": 2, "size": 32}
    config = standin.config(control=folder / "control") | {
        "label": {"size": 32, "frames": 2},  # it names no scorer, and today's default is another
        "train": {"epochs": 2, "min_epoch_steps": 2, "batch_size": 4, "precision": "float32"}
        | {"encoder": encoder | {"precision": "float32"}},
        "sweep": {"space": {"pose_bin_degrees": None, "pose_weight": None, "seed": [1, 2]}, "concurrent": 1},
        "steps": steps.BRIEF,
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    environment = os.environ | {"PYTHONPATH": str(folder / "code"), "LANGVIEW_CACHE": str(folder / "cache")}
    subprocess.run([sys.executable, "-c", AS_RELEASED], cwd=folder / "code", env=environment, check=True)
    shutil.copytree(folder / "work", folder / "as-released")
    return folder


@pytest.fixture
def work(made):
    """The workspace as the release left it, in the same place."""
    shutil.rmtree(made / "work")
    return shutil.copytree(made / "as-released", made / "work")


@pytest.fixture
def found(made):
    return json.loads((made / "found.json").read_text())


def table(work, name):
    """Give the rows in the columns that the release had. Newer ones must come after those."""
    exported = langview.export(work, name, name="swept" if name == "trials" else "main")
    columns = list(json.loads((work.parent / "found.json").read_text())[name][0])
    assert exported.column_names[: len(columns)] == columns
    return json.loads(json.dumps(exported.select(columns).to_pylist()))


@pytest.mark.parametrize("name", TABLES)
def test_each_table_has_the_same_columns_and_rows(work, found, name):
    assert table(work, name) == found[name] != []


@pytest.mark.parametrize("names_the_settings", [True, False])
def test_nothing_is_stale_and_no_model_runs_again(made, work, found, names_the_settings):
    settings = {"config": made / "config.yaml"} if names_the_settings else {}
    answers = standin.lines(made / "control", "answers")

    result = langview.run(made / "footage", work, **settings)

    assert (result.label.stale_takes, result.train.trained, result.select.stale_takes) == (0, False, 0)
    assert langview.sweep(work, name="swept", overrides={"train.labels": "main"}, **settings).ran == 0
    assert not langview.steps_train(work, **settings).trained
    assert standin.lines(made / "control", "answers") == answers
    assert all(table(work, name) == found[name] for name in TABLES)
    assert [each.answers for each in langview.study(work, summary=True).comparisons] == [1]


def as_released(made, *arguments):
    environment = os.environ | {"PYTHONPATH": str(made / "code"), "LANGVIEW_CACHE": str(made / "cache")}
    command = [sys.executable, "-m", "langview", *map(str, arguments)]
    return subprocess.run(command, cwd=made / "code", env=environment, capture_output=True, text=True, check=False)


def test_the_release_reads_its_workspace_until_it_is_written_to_and_then_refuses_it(made, work, found):
    langview.status(work)
    langview.export(work, "labels")
    langview.label(work, dry_run=True)
    langview.import_(made / "footage", work, dry_run=True)
    assert as_released(made, "export", work, "labels").returncode == 0

    langview.import_(made / "footage", work)

    refused = as_released(made, "export", work, "labels")
    assert refused.returncode == 2 and "has format 2" in refused.stderr and "Upgrade" in refused.stderr
    assert all(table(work, name) == found[name] for name in TABLES)


def test_the_release_refuses_a_selector_of_today(made, work, tmp_path, monkeypatch):
    train_here(monkeypatch)
    selector = langview.train(work, overrides={"train.epochs": 1}, overwrite=True).path

    refused = as_released(made, "cut", made / "footage/tea", tmp_path / "cut.otio", "--model", selector)

    assert refused.returncode == 2 and "the selector has format 2" in refused.stderr


def test_the_selector_and_the_step_model_answer_as_they_did(made, work, found):
    shutil.rmtree(work / "runs/main/selections")

    assert langview.select(work).encoded == 0
    for row, expected in zip(table(work, "selections"), found["selections"], strict=True):
        assert dict(row.pop("scores")) == pytest.approx(dict(expected.pop("scores")), abs=1e-5)
        assert row == pytest.approx(expected, abs=1e-5)
    assert langview.steps_predict(work, model=work, config=made / "config.yaml").results == found["predicted"]


def test_a_sweep_grows_by_a_seed_and_keeps_its_trials(work, found, monkeypatch):
    train_here(monkeypatch)
    assert langview.export(work, "settings", name="swept")["seeds"].to_pylist() == [2]

    grown = langview.sweep(work, name="swept", overrides={"sweep.seeds": [1, 2, 3]})

    assert grown.ran == 1
    assert [row["metric"] for row in grown.trials[:2]] == [row["metric"] for row in found["trials"]]
