"""A trial of `label` adds to a run, or stands beside it."""

import dataclasses

import pytest

import langview
from langview.errors import StaleError
from langview.workspace import Workspace
from tests.support import standin
from tests.support.cuts import set_offsets

LEFT, RIGHT = ["left"], ["right"]


@pytest.fixture
def scores(tmp_path):
    def write(name, winner, clips=range(5)):
        rows = [f"soup,{at},{at + 1},{view},{int([view] == winner)}\n" for at in clips for view in LEFT + RIGHT]
        (file := tmp_path / f"{name}.csv").write_text("take,start,end,view,score\n" + "".join(rows))
        return file

    return write


def best(work, name="main"):
    return langview.export(work, "labels", name=name)["best"].to_pylist()


def test_a_trial_of_the_same_file_changes_nothing(kitchen, scores):
    langview.label(kitchen, scores=scores("all", LEFT))
    assert langview.label(kitchen, scores=scores("all", LEFT), limit=6).name == "main"
    assert best(kitchen) == [LEFT] * 5
    assert langview.status(kitchen).runs["main"].label["done"] == 1


def test_a_trial_of_another_file_stands_beside_the_run(kitchen, scores, caplog):
    langview.label(kitchen, scores=scores("all", LEFT))
    assert langview.label(kitchen, scores=scores("other", RIGHT), limit=6).name == "main+trial"
    assert "this goes into the run 'main+trial'" in caplog.text
    assert (best(kitchen), best(kitchen, "main+trial")) == ([LEFT] * 5, [RIGHT])


def test_a_file_with_one_clip_joins_those_of_other_files_unless_it_may_overwrite(kitchen, scores):
    langview.label(kitchen, scores=scores("most", LEFT, [0, 1, 3]))
    langview.label(kitchen, scores=scores("two", RIGHT, [1, 2]))
    assert best(kitchen) == [LEFT, RIGHT, RIGHT, LEFT]
    langview.label(kitchen, scores=scores("one", RIGHT, [4]), overwrite=True)
    assert best(kitchen) == [RIGHT]


@pytest.mark.parametrize("options", [{"limit": 6}, {}])
def test_a_file_with_one_clip_stands_beside_the_captioners_labels(kitchen, scores, options):
    langview.label(kitchen, config=standin.config())
    before = langview.export(kitchen, "scores")
    assert langview.label(kitchen, scores=scores("one", LEFT, [0]), **options).name == "main+trial"
    assert (langview.export(kitchen, "scores"), best(kitchen, "main+trial")) == (before, [LEFT])


@pytest.mark.parametrize("options", [{"limit": 1}, {"takes": "soup"}])
def test_a_trial_with_other_settings_leaves_the_labels_and_the_settings_of_the_run(kitchen, options):
    langview.label(kitchen, config=standin.config())
    before = langview.export(kitchen, "scores")
    assert langview.label(kitchen, overrides={"label.frames": 3}, **options).name == "main+trial"
    assert langview.label(kitchen).stale_takes == 0
    assert langview.export(kitchen, "scores") == before


def test_a_trial_keeps_the_labels_and_the_problem_of_a_take_with_a_broken_camera(kitchen, tmp_path):
    (tmp_path / "source" / "bread" / "left.mp4").unlink()
    langview.label(kitchen, config=standin.config())
    before = langview.export(kitchen, "scores"), langview.export(kitchen, "problems").to_pylist()[0]
    langview.label(kitchen, limit=1)
    assert (langview.export(kitchen, "scores"), langview.export(kitchen, "problems").to_pylist()[0]) == before


def test_a_refresh_that_is_refused_makes_nothing_stale(kitchen):
    langview.label(kitchen, config=standin.config())
    with pytest.raises(langview.InputError, match="stand-out"):
        langview.label(kitchen, refresh=True, overrides={"captioners.0.engine": "stand-out"})
    assert langview.status(kitchen).runs["main"].label["done"] == 2


def test_trials_add_up_and_a_trial_replaces_one_that_it_covers(kitchen):
    langview.label(kitchen, config=standin.config(), limit=2)
    assert langview.label(kitchen, overrides={"label.frames": 3}, limit=2).name == "main"
    assert langview.label(kitchen, takes="soup").name == langview.label(kitchen, limit=1).name == "main"
    assert len(best(kitchen)) == 7


@pytest.mark.parametrize("older_file", [False, True])
def test_the_captioners_replace_a_files_labels_only_with_overwrite(kitchen, scores, older_file):
    langview.label(kitchen, scores=scores("all", LEFT))
    run = Workspace.open(kitchen).run("main")
    if older_file:
        run.save_labels(dataclasses.replace(run.labels("soup"), inputs="", recipe="", given=""))
    assert langview.label(kitchen, config=standin.config()).computed == {"standin": 10}
    assert best(kitchen)[5:] == [LEFT] * 5
    assert langview.label(kitchen, overwrite=True).computed == {"standin": 10}
    assert run.labels("soup").captioners == ["standin"]


def test_stale_labels_from_files_wait_for_their_files(kitchen, scores, tmp_path):
    files = scores("most", LEFT, range(4)), scores("last", RIGHT, [4])
    for file in files:
        langview.label(kitchen, scores=file)
    set_offsets(tmp_path / "source" / "soup", left=0.1)
    langview.import_(tmp_path / "source", kitchen)
    langview.label(kitchen, config=standin.config())
    with pytest.raises(StaleError, match=f"--scores {files[0]}`, and then .*--scores {files[1]}`"):
        best(kitchen)
    for file in files:
        langview.label(kitchen, scores=file)
    assert best(kitchen)[5:] == [LEFT] * 4 + [RIGHT]


def test_the_advice_for_missing_labels_names_where_they_must_come_from(kitchen, scores, caplog):
    langview.label(kitchen, scores=(file := scores("most", LEFT, range(4))), limit=6)
    best(kitchen)
    assert f"`langview label {kitchen} --scores {file}` adds them" in caplog.text
    langview.label(kitchen, scores=file)
    best(kitchen)
    assert "--scores FILE` with rows for the other clips adds them" in caplog.text


def test_a_first_import_with_a_limit_does_not_decide_the_datasets_word_frequencies(kitchen, tmp_path):
    source, tried, config = tmp_path / "source", tmp_path / "tried", standin.config()
    config["label"]["scorer"] = "cider"
    for take, texts in [("bread", ["the person cuts an onion", "stirs a pot"]), ("soup", ["the cook holds a wheel"])]:
        rows = [f"{at},{at + 1},{text}\n" for at, text in enumerate(texts)]
        (source / take / "narrations.csv").write_text("start,end,text\n" + "".join(rows))
    langview.import_(source, tried, limit=1)
    langview.label(tried, config=config)
    of_the_trial = langview.export(tried, "scores")
    for work in (tried, kitchen):
        langview.import_(source, work)
        langview.label(work, config=config)
    assert langview.export(tried, "scores") == langview.export(kitchen, "scores")
    assert langview.export(tried, "scores")[: len(of_the_trial)] != of_the_trial
