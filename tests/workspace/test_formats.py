import csv
import io
import json

import pyarrow as pa
import pytest

from langview.datasets.readers.narrations import read_narrations
from langview.datasets.readers.scores import read_score_file
from langview.io import Location
from langview.workspace.tables import WRITERS

HIDDEN = [
    "a;=1+1;b",
    "a\t=1",
    'a;"=1";',
    "a; @x",
    "a\n-1",
    "a\r+1",
    "\t=1",
    "\r=1",
    "\n=1",
    "'=1",
    "a;'=1",
    "it's; 'so'",
]


def written(table):
    sink = io.BytesIO()
    WRITERS["csv"](iter([table]), sink)
    return sink.getvalue().decode()


def cells(table, delimiter=","):
    return list(csv.reader(io.StringIO(written(table), newline=""), delimiter=delimiter))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", "  =1", "\uff1d1+1"])
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe_in_a_cell_or_a_header(text):
    assert cells(pa.table({text: [text]})) == [[f"'{text}"]] * 2


@pytest.mark.parametrize("delimiter", ",;\t")
def test_no_cell_is_a_formula_whichever_sign_a_spreadsheet_parts_the_cells_at(delimiter):
    table = pa.table({"first": HIDDEN, "list": [[text] for text in HIDDEN], "last": HIDDEN})
    found = [cell for row in cells(table, delimiter) for cell in row]
    assert not [cell for cell in found if cell.lstrip().startswith(tuple("=+-@"))]


def test_guarded_text_is_read_back_as_it_was(tmp_path):
    assert [json.loads(cell) for (cell,) in cells(pa.table({"list": [HIDDEN]}))[1:]] == [HIDDEN]
    texts = [text for text in HIDDEN if "\r" not in text]  # a reader makes every line's end a line feed
    rows = [{"take": "-t", "start": 0, "end": 1, "view": "v", "caption": text} for text in texts]
    file = Location.of(tmp_path / "a.csv")
    file.write_bytes(written(pa.Table.from_pylist(rows)).encode())
    assert read_score_file(file, value="caption").select(list(rows[0])).to_pylist() == rows
    assert [narration.text for narration in read_narrations(file)] == [" ".join(text.split()) for text in texts]


def test_other_text_and_negative_numbers_stay_as_they_are():
    table = pa.table({"text": ['a = b, "c"\nd'], "score": [-1.5], "list": [["=1"]]})
    assert cells(table)[1] == ['a = b, "c"\nd', "-1.5", '["=1"]']
