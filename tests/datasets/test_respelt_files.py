"""Files that went through a spreadsheet or a Mac give the same result, or a message that names the cause."""

import os
import sys
import unicodedata

import pytest

import langview
from langview.editing.scores import from_file
from langview.errors import InputError
from langview.io import Location
from tests.support import program
from tests.support.videos import write_take, write_video

HEADER = "take,start,end,view,captioner,score\n"


@pytest.fixture
def scores(project, tmp_path):
    write_take(project.source / "007", views=["01", "Côté"], clips=1)
    project.import_()

    def save(rows, encoding="utf-8"):
        (tmp_path / "scores.csv").write_text(HEADER + rows, encoding)
        return tmp_path / "scores.csv"

    return save


def stored(project):
    rows = langview.export(project.work, "scores").to_pylist()
    return [(row["take"], row["view"], row["captioner"], row["score"]) for row in rows]


@pytest.mark.parametrize("rows", ["7,0,1,1,m,2\n7,0,1,côté,M,3\n", "7.0,0,1,1.0,m,2\n7.0,0,1,Côté.,m,3\n"])
def test_scores_find_their_take_view_and_captioner(project, scores, rows):
    langview.label(project.work, scores=scores(rows))
    assert stored(project) == [("007", "01", "m", 2), ("007", "Côté", "m", 3)]
    assert from_file(project.takes["007"], Location.of(scores(rows))).values.tolist() == [[[2, 3]]]


def test_two_spellings_are_one_take_only_where_a_workspace_shows_it(project, scores):
    file = scores("007,0,1,01,m,2\n7,0,1,Côté,m,3\n")
    with pytest.raises(InputError, match="the take '007' is also spelt '7'"):
        from_file(project.takes["007"], Location.of(file))
    langview.label(project.work, scores=file)
    assert [row[0] for row in stored(project)] == ["007", "007"]
    write_take(project.source / "7", views=["01", "Côté"], clips=1, first=50)
    project.import_()
    langview.label(project.work, scores=file, overwrite=True)
    assert [row[0] for row in stored(project)] == ["007", "7"]


def test_a_score_that_may_be_in_thousands_is_refused(project, scores):
    with pytest.raises(InputError, match="line 3: `score` is '-1,234', which may be in thousands"):
        langview.label(project.work, scores=scores('007,0,1,01,m,-980.5\n007,0,1,Côté,m,"-1,234"\n'))


def test_the_code_page_is_for_every_file_of_scores(project, scores, tmp_path):
    file = scores("007,0,1,01,m,2\n007,0,1,Côté,m,3\n", "cp1252")
    with pytest.raises(InputError, match=r"scores\.csv, line 3: .*import\.encoding="):
        langview.evaluate(scores=file)
    named = {"import.encoding": "cp1252"}
    assert "view:Côté" in str(langview.evaluate(scores=file, overrides=named))
    langview.cut_all(project.work, tmp_path / "{take}.edl", scores=file, overrides=named)
    assert "Côté" in (tmp_path / "007.edl").read_text("utf-8")


@pytest.mark.parametrize(("in_table", "on_disk"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_a_video_is_found_however_its_accents_are_stored(project, in_table, on_disk):
    video = write_video(project.source / unicodedata.normalize(on_disk, "côté.mp4"), 1)
    (project.source / "views.csv").write_text(unicodedata.normalize(in_table, "take,view,uri\na,b,côté.mp4\n"), "utf-8")
    project.import_()
    assert project.takes["a"].views[0].uri == str(video)


@pytest.mark.parametrize(
    "tables",
    [
        {"splits": "take,split"},
        {"views": "take,view,uri"},
        {"views": "take,view,uri\na,left,a/left.mp4", "narrations": "take,start,end,text"},
    ],
)
def test_a_datasets_table_with_only_a_header_does_not_pass_for_none(project, tables):
    write_video(project.source / "a/left.mp4", 1)
    for name, text in tables.items():
        (project.source / f"{name}.csv").write_text(text + "\n")
    with pytest.raises(InputError, match=rf"{name}\.csv: the file has no rows"):
        project.import_()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, file names do not depend on the locale")
def test_a_locale_that_cannot_spell_a_take_is_named_and_the_advice_works(project):
    write_take(project.source / "thé", views=["left"], clips=1)
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0"}
    refused = program.langview("import", project.source, project.work, status=1, env=ascii_only | {"PYTHONUTF8": "0"})
    assert "Set PYTHONUTF8=1" in refused.stderr
    program.langview("import", project.source, project.work, env=ascii_only | {"PYTHONUTF8": "1"})
    assert list(project.takes) == ["thé"]
