import csv
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from langview.datasets.readers import scores
from langview.datasets.readers.scores import read_score_file
from langview.errors import InputError
from langview.io import Location

ROWS = [
    {"take": "007", "start": 0.5, "end": 2.0, "view": "1", "captioner": "m", "caption": '=a, "b"\nc', "score": -1.25},
    {"take": "007", "start": 0.5, "end": 2.0, "view": "2", "captioner": "m", "caption": "'tis NA", "score": None},
]


def read(path, content=None, **options):
    if content is not None:
        path.write_text(content)
    return read_score_file(Location.of(path), **{"value": "score"} | options).to_pylist()


def write_csv(path, encoding="utf-8-sig", **dialect):
    with open(path, "w", newline="", encoding=encoding) as file:
        writer = csv.DictWriter(file, list(ROWS[0]), **dialect)
        writer.writeheader()
        writer.writerows([ROWS[0] | {"caption": "'" + ROWS[0]["caption"]}, ROWS[1]])
    return path


def test_clean_files_are_read_by_columns(tmp_path, monkeypatch):
    monkeypatch.setattr(scores, "read_rows", None)
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    assert read(tmp_path / "a.parquet") == read(write_csv(tmp_path / "a.csv")) == ROWS
    assert read(tmp_path / "a.jsonl", "".join(json.dumps(row | {"more": [1]}) + "\n" for row in ROWS)) == ROWS


def test_another_name_for_an_optional_key_does_not_give_its_rows_the_default(tmp_path):
    record = {"take_name": "tea", "start": 0, "end": 1, "view": "left", "score": 1, "Captioner": "m"}
    (row,) = read(tmp_path / "a.jsonl", json.dumps(record), default_take="soup")
    assert (row["take"], row["captioner"]) == ("tea", "m")


def test_names_are_spelt_as_import_spells_them(tmp_path):
    (row,) = read(tmp_path / "a.csv", "take,start,end,view,score\ncre\u0300me,0,1, left  eye ,1\n")
    assert (row["take"], row["view"]) == ("cr\xe8me", "left  eye")


def test_a_file_that_a_spreadsheet_saved_again_gives_the_same_rows(tmp_path):
    assert read(write_csv(tmp_path / "a.csv", "utf-16", delimiter="\t")) == ROWS
    assert read(tmp_path / "b.csv", "Scores\nStart;End;View;Score\n0:00,5;2;1;-1,25\n", default_take="007") == [
        ROWS[0] | {"captioner": "file", "caption": None}
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("take,start,end,view,score\na,0,1,x,1\na,0,1,y,high\n", "line 3: `score` is 'high'"),
        ("take,start,end,view,score\na,0,1,x,inf\n", "line 2: `score` is 'inf'"),
        ("take,start,end,view,score\na,2,1,x,1\n", "line 2: the clip ends"),
        ("take,start,end,view,score\na,0,1,,1\n", "line 2: `view` is empty"),
        ('take,start,end,view,score,caption\na,0,1,x,1,"cuts\na,0,1,y,2,stirs\n', "line 2: a quotation mark"),
        ("start,end,view,score\n0,1,x,1\n", "line 1: a header with the columns `take, start, end, view, score`"),
        ("take,start,end,view,score\n", "no rows"),
        (None, "no such file"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=rf"a\.csv.*{message}"):
        read(tmp_path / "a.csv", content)
