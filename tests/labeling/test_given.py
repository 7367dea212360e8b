import pytest

import langview
from langview.workspace.clip_ids import SpanIndex
from tests.support.workspaces import paper_take, workspace_of


@pytest.fixture
def work(tmp_path):
    workspace_of(tmp_path / "work", paper_take("t", ["he cuts an onion", "she stirs the pot"]))
    return tmp_path / "work"


def file_of(work, text):
    (file := work.parent / "given.csv").write_text(text)
    return file


def best(work, **options):
    return langview.export(work, "labels", **options)["best"].to_pylist()


def test_scores_from_a_file_become_labels(work):
    rows = "t,0,1,left,0.2\nt,0,1,right,0.7\nt,1.001,2,left,3\nt,1,2,right,3\n"
    result = langview.label(work, scores=file_of(work, "take,start,end,view,score\n" + rows))
    assert (result.labelled, result.ties, result.problems) == (2, 1, 0)
    assert best(work) == [["right"], ["left", "right"]]


def test_the_files_first_captioner_decides_where_no_two_agree(work):
    rows = "t,0,1,left,z,0\nt,0,1,right,z,1\nt,0,1,left,a,1\nt,0,1,right,a,0\n"
    langview.label(work, scores=file_of(work, "take,start,end,view,captioner,score\n" + rows))
    assert best(work) == [["right"]]


def test_captions_from_a_file_are_scored_by_cider(work):
    rows = "t,0,1,left,He cuts an onion.\nt,0,1,right,a dog\nt,1,2,left,a dog\nt,1,2,right,she stirs\n"
    langview.label(work, captions=file_of(work, "take,start,end,view,caption\n" + rows))
    assert best(work) == [["left"], ["right"]]
    first = langview.export(work, "scores").to_pylist()[0]
    assert (first["caption"], first["score"]) == ("He cuts an onion.", pytest.approx(10))


@pytest.mark.parametrize("ending", ["csv", "jsonl", "parquet"])
def test_exported_scores_read_back_to_the_same_scores(work, ending):
    rows = "t,0,1,left,=1+1 onion\nt,0,1,right,-a dog\nt,1,2,left,crème\nt,1,2,right,she stirs\n"
    langview.label(work, captions=file_of(work, "take,start,end,view,caption\n" + rows))
    langview.export(work, "scores", work.parent / f"out.{ending}")
    langview.label(work, scores=work.parent / f"out.{ending}", name="again")
    assert langview.export(work, "scores", name="again") == langview.export(work, "scores")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("t,0,1,lfet,1\n", "given.csv: take t has no view 'lfet', only left, right"),
        ("t,0,1,left,1\nt,0,1,left,2\n", "given.csv: take t, view left, 0 to 1 s has two different scores"),
        ("other,0,1,left,1\n", "given.csv: no row matches"),
    ],
)
def test_a_wrong_file_is_named_and_changes_no_label(work, rows, message):
    langview.label(work, scores=file_of(work, "take,start,end,view,score\nt,0,1,right,1\n"))
    with pytest.raises(langview.InputError, match=message):
        langview.label(work, scores=file_of(work, "take,start,end,view,score\n" + rows))
    assert best(work) == [["right"]]


def test_a_span_that_is_no_clip_is_a_problem(work):
    result = langview.label(work, scores=file_of(work, "take,start,end,view,score\nt,0,1,left,1\nt,5,6,left,1\n"))
    assert (result.labelled, result.problems) == (1, 1)
    assert "the first 5 to 6 s" in langview.export(work, "problems")["reason"][0].as_py()


def test_a_span_finds_its_clip_among_thousands_by_looking_at_few():
    looks = []

    class Seconds(float):
        def __sub__(self, other):
            looks.append(self)
            return float(self) - other

    index = SpanIndex([(Seconds(at // 2), Seconds(at // 2 + 1 + at % 2)) for at in range(4000)])
    assert [index.nearest(span) for span in [(700.004, 701), (700, 701.996), (700, 701.01)]] == [1400, 1401, None]
    assert len(looks) < 100
