"""Stale labels are rebuilt or refused, never used."""

import dataclasses

import pytest

import langview
from langview.errors import StaleError
from langview.labeling.current import make_current
from langview.workspace import Workspace
from tests.support import standin
from tests.support.cuts import set_offsets
from tests.support.here import without_ray
from tests.support.videos import write_take


@pytest.fixture
def soup(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    write_take(tmp_path / "soup")
    langview.import_(tmp_path / "soup", tmp_path / "work")
    return tmp_path / "soup"


@pytest.fixture
def workspace(soup):
    return Workspace.open(soup.parent / "work")


def swap_cameras(soup):
    for old, new in (("left", "x"), ("right", "left"), ("x", "right")):
        (soup / f"{old}.mp4").rename(soup / f"{new}.mp4")
    langview.import_(soup, soup.parent / "work")


@pytest.mark.parametrize("older_file", [False, True])
@pytest.mark.parametrize("limit", [None, 2])
def test_labels_follow_renamed_cameras_with_no_model(soup, workspace, tmp_path, limit, older_file):
    run = workspace.run("main")
    langview.label(workspace.root, config=standin.config(control=tmp_path), limit=limit)
    before, loads = run.labels("soup"), standin.lines(tmp_path, "loads")
    if older_file:
        run.save_labels(dataclasses.replace(before, inputs="", recipe=""))
    swap_cameras(soup)
    assert make_current(workspace, run).labels == ({"soup"} if limit else set())
    assert run.labels("soup").best.tolist() == before.best[:, ::-1].tolist() != before.best.tolist()
    assert standin.lines(tmp_path, "loads") == loads


@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("verb", [langview.train, langview.sweep, langview.report])
def test_labels_that_need_a_model_are_refused_with_the_command(soup, workspace, verb, limit):
    langview.label(workspace.root, config=standin.config(), name="one", limit=limit)
    set_offsets(soup, left=0.1)
    langview.import_(soup, workspace.root)
    with pytest.raises(StaleError, match=f"'soup' are stale.*`langview label {workspace.root} --name one`"):
        verb(workspace.root, name="one", config="cpu")


def test_a_secret_that_an_earlier_release_stored_is_not_quoted_when_labels_go_stale(soup, workspace):
    run = workspace.run("main")
    langview.label(workspace.root, config=standin.config())
    stored = run.settings("label")
    stored["captioners"][0]["engine_args"] = {"extra_headers": {"Authorization": "Bearer made-up"}}
    run.save_settings("label", stored)
    set_offsets(soup, left=0.1)
    langview.import_(soup, workspace.root)
    with pytest.raises(StaleError) as caught:
        make_current(workspace, run)
    assert "made-up" not in str(caught.value)


def test_a_trial_on_a_stale_take_labels_no_clip_by_half_of_its_views(soup, workspace):
    langview.label(workspace.root, config=standin.config())
    set_offsets(soup, left=0.1)
    langview.import_(soup, workspace.root)
    langview.label(workspace.root, config=standin.config(), limit=1)
    assert workspace.run("main").labels("soup").spans == [(0, 1)]


def test_scores_from_a_file_are_refused_once_the_cameras_are_renamed(soup, workspace, tmp_path):
    (file := tmp_path / "s.csv").write_text("take,start,end,view,score\nsoup,0,1,left,1\nsoup,0,1,right,0\n")
    langview.label(workspace.root, scores=file)
    assert make_current(workspace, workspace.run("main")).labels == {"soup"}
    swap_cameras(soup)
    with pytest.raises(StaleError, match=f"--scores {file}`"):
        make_current(workspace, workspace.run("main"))


def test_labels_made_while_a_camera_was_away_are_stale_once_it_is_back(kitchen, tmp_path):
    video = tmp_path / "source" / "bread" / "left.mp4"
    away = video.rename(tmp_path / "away")
    langview.label(kitchen, config=standin.config())
    assert len(langview.export(kitchen, "scores")) == 15
    away.rename(video)
    with pytest.raises(StaleError, match=r"the take 'bread' are stale.*Run `langview label"):
        langview.export(kitchen, "labels")
    assert langview.label(kitchen).computed == {"standin": 5}
    assert len(langview.export(kitchen, "scores")) == 20
