import csv
import io

import pyarrow as pa
import pytest

from langview.workspace.formats import WRITERS


def cells(table):
    sink = io.BytesIO()
    WRITERS["csv"](iter([table]), sink)
    return list(csv.reader(io.StringIO(sink.getvalue().decode(), newline="")))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-x", "@SUM(A1)", "  =1", "\t=1", "\r=1", "\n=1", "\uff1d1+1"])
def test_text_that_a_spreadsheet_would_run_gets_an_apostrophe_in_a_cell_or_a_header(text):
    assert cells(pa.table({text: [text]})) == [[f"'{text}"]] * 2


def test_other_text_and_negative_numbers_stay_as_they_are():
    table = pa.table({"text": ['a = b, "c"\nd'], "score": [-1.5], "list": [["=1"]]})
    assert cells(table)[1] == ['a = b, "c"\nd', "-1.5", '["=1"]']
