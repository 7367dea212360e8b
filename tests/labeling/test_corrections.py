from pathlib import Path

import pytest

import langview
from langview import InputError
from langview.models.selector.examples import collect_examples
from langview.records import Clip
from langview.workspace import Workspace
from langview.workspace.clip_ids import clip_id, parse_clip_id
from langview.workspace.corrections import corrected_labels
from langview.workspace.judgements import Judgement
from tests.support.judged import VIEWS, label, labelled, saved
from tests.support.timelines import read_timeline
from tests.support.videos import write_take
from tests.support.workspaces import paper_take, workspace_of

ONE = "take,start,end,best\nsoup,0,1,left right\n"


@pytest.fixture
def work(tmp_path):
    return labelled(tmp_path / "work")


def corrected(work, name="main"):
    rows = langview.export(work, "labels", name=name).to_pylist()
    return {row["clip_id"]: row["best"] for row in rows if row["source"] == "correction"}


def test_a_correction_overrides_every_run_and_outlasts_labeling(work):
    scores = langview.export(work, "scores")
    assert langview.correct(work, saved(work, ONE + "tea,1,2,ego\n")).corrected == 2
    label(work)
    label(work, "other")

    assert corrected(work) == corrected(work, "other") == {"soup_0-1": ["left", "right"], "tea_1-2": ["ego"]}
    assert langview.export(work, "scores") == scores
    assert [row["model_best"] for row in langview.export(work, "labels").to_pylist()][::4] == [["ego"], []]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "clip_id,best\nsoup_0-1,right left\n"),
        ("a.csv", "My corrections\n\nTake;Start;End;Best\nSoup;0,0;0:01;Left, Right\n;;;\nsoup;1;2;\n"),
        ("a.csv", 'take,start,end,best\nsoup,0.004,1,"[""left"", ""right""]"\n'),
        ("a.csv", "take,start,end,best\nsoup,0,1,['left' 'right']\nsoup,0,1,left+right\n"),
        ("a.csv", "take,start,end,best\nsoup,0,1,left, right\n"),
        ("a.tsv", "Clip ID\tbest\nsoup_0-1\t[\u201cleft\u201d, \u201cright\u201d]\n"),
        ("a.jsonl", '{"take": "soup", "start": 0, "end": 1, "best": ["left", "right"]}\n'),
    ],
)
def test_a_file_is_read_as_people_save_it(work, name, text):
    langview.correct(work, saved(work, text, name))
    assert corrected(work) == {"soup_0-1": ["left", "right"]}


def test_names_with_spaces_and_numbers_are_told_apart(tmp_path):
    work = tmp_path / "work"
    workspace_of(work, paper_take("007", "abc", ["top", "top left", "left", "01"]))
    langview.correct(work, saved(work, "take,start,end,best\n7,0,1,top left\n7,1,2,left top\n7,2,3,1 Top Left\n"))
    assert list(corrected(work).values()) == [["top left"], ["top", "left"], ["top left", "01"]]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("tea,0,1,rihgt,", "no view 'rihgt', only ego, left, right"),
        ("tea,0.2,1,left,", "no clip 0.2-1 s. The nearest is 0-1 s"),
        ("cake,0,1,left,", "no take 'cake'"),
        ("soup,0,1,ego,", "line 2 gives the same clip other views"),
        ("soup,1,2,ego,soup_2-3", "`start` and `end` are not those of `clip_id`"),
        ("soup,1,2,ego,tea_1-2", "`take` is not the take of `clip_id`"),
        (",,,ego,third", "is not a clip's id"),
    ],
)
def test_a_wrong_row_is_refused_with_its_line_and_nothing_changes(work, row, cause):
    with pytest.raises(InputError, match=f"typed.csv, line 3: .*{cause}"):
        langview.correct(work, saved(work, f"take,start,end,best,clip_id\nsoup,0,1,left,\n{row}\n"))
    assert not corrected(work)


def test_only_the_edited_rows_of_an_export_count_even_after_labeling_again(work):
    file = work.parent / "labels.csv"
    langview.export(work, "labels", file)
    file.write_text(file.read_text().replace('"[""left""]"', "right", 1))
    label(work, scores={"soup": [(1, 3, 1)] * 3, "tea": [(1, 3, 1)]})

    result = langview.correct(work, file)

    assert (result.corrected, result.unchanged, corrected(work)) == (1, 3, {"soup_1-2": ["right"]})


def test_an_export_without_the_models_column_is_compared_with_the_run(work):
    langview.correct(work, saved(work, "take,start,end,best,confidence\nsoup,0,1,ego,0.4\nsoup,1,2,ego,0.4\n"))
    assert corrected(work) == {"soup_1-2": ["ego"]}


def test_a_correction_is_withdrawn_only_on_purpose(work):
    langview.correct(work, saved(work, ONE + "soup,1,2,ego\n"))
    assert langview.correct(work, saved(work, "clip_id,best\nsoup_0-1,\n")).withdrawn == 0
    assert langview.correct(work, saved(work, "clip_id,best,source\nsoup_0-1,,correction\n")).withdrawn == 1
    assert langview.correct(work, saved(work, "clip_id\nsoup_1-2\ntea_0-1\n"), withdraw=True).withdrawn == 1
    assert [row["best"] for row in langview.export(work, "labels").to_pylist()][:2] == [["ego"], ["left"]]


def test_a_correction_that_fits_nothing_is_kept_and_named_and_comes_back_with_its_clip(tmp_path):
    work, soup = tmp_path / "work", paper_take("soup", "ab", VIEWS)
    workspace = workspace_of(work, soup)
    langview.correct(work, saved(work, ONE))
    changes = {
        "its clip has gone or moved": {"clips": (Clip(start=0, end=1.5),)},
        "its view 'left' has gone": {"views": soup.views[:1]},
        "its take has other footage now": {"views": paper_take("tea", "ab", VIEWS).views},
    }
    for why, change in changes.items():
        workspace.save_take(soup.model_copy(update=change))
        assert (langview.status(work).corrections.unused, corrected(work)) == ({"soup_0-1": why}, {})
    workspace.delete_take("soup")
    assert langview.export(work, "corrections")["problem"].to_pylist() == ["its take has gone"]

    workspace.save_take(soup)
    workspace.rename_take("soup", "a/b")
    assert corrected(work) == {"a/b_0-1": ["left", "right"]}
    assert not langview.status(work).corrections.unused


def test_the_key_follows_the_newest_choice_and_a_blind_judgement_stays(work):
    workspace = Workspace.open(work)
    take, keys = workspace.take("soup"), []
    for good, origin in [((), "sample"), (["left"], "sample"), (["right"], "review"), (["left"], "file")]:
        workspace.judgements.save(Judgement.of(take, (0, 1), good, origin=origin))
        keys.append(corrected_labels(workspace, workspace.run("main"), take).key)
    assert keys[0] == "" and keys[1] == keys[3] != keys[2]
    assert [each.origin for each in workspace.judgements.of_clip("soup", (0, 1))] == ["sample", "file"]


def test_train_and_cut_follow_corrections_also_of_a_clip_that_no_model_labelled(tmp_path):
    work = tmp_path / "work"
    langview.import_(write_take(tmp_path / "soup", views=VIEWS, clips=4, fps=2), work)
    label(work, scores={"soup": [(9, 1, 1)] * 3})
    langview.correct(work, saved(work, "clip_id,best\nsoup_1-2,left\nsoup_3-4,right\n"))
    workspace = Workspace.open(work)

    examples = collect_examples(workspace, workspace.run("main"), workspace.pick())
    (cut,) = langview.cut_all(work, tmp_path / "cut.otio").cuts

    takes = [*examples.train, *examples.validation]
    assert [best for take in takes for best in take.best.argmax(axis=1)] == [0, 1, 0, 2]
    assert all(take.loss_mask.all() for take in takes)
    shown = [Path(shot.path).stem for shot in read_timeline(tmp_path / "cut.otio", 2).shots]
    assert [shown[shot] for shot in cut.corrected_shots] == ["left", "right"]

    langview.correct(work, saved(work, "clip_id,best\nsoup_0-1,left\nsoup_2-3,right\n"))
    langview.cut_all(work, tmp_path / "cut.otio", name="unlabelled")
    assert [Path(shot.path).stem for shot in read_timeline(tmp_path / "cut.otio", 2).shots] == ["left", "right"]


def test_a_damaged_judgement_is_named_and_not_passed_over(work):
    langview.correct(work, saved(work, ONE))
    (work / "judgements/soup/0-1.json").write_text("{")
    with pytest.raises(InputError, match=r"0-1\.json: this judgement is damaged"):
        corrected(work)


@pytest.mark.parametrize("take", ["soup", "=1+1", "-a", "@b", " c", 'a,b;"c"\t', "50%2D", "a_1-2", "日本"])
def test_a_clips_id_is_plain_text_to_a_spreadsheet_and_names_one_clip(take):
    name = clip_id(take, (10.0, 100.000001))
    assert parse_clip_id(name) == (take, (10.0, 100.000001))
    assert name[0] not in "=+-@ " and not set(name) & set(',;"\t')
