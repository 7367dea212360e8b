"""The benchmark's footage and truth. No model is loaded."""

import csv
from types import SimpleNamespace

import pytest

import langview
from benchmarks.label_quality import footage
from benchmarks.label_quality.__main__ import leave_one_source_out, table
from benchmarks.label_quality.spoiling import SPOILERS
from langview.errors import InputError
from langview.workspace import Workspace
from tests.support.videos import write_video


def take_with(folder, narrations):
    (folder / "droid_t").mkdir(parents=True)
    for view in "ab":
        write_video(folder / "droid_t" / f"{view}.mp4", seconds=2, fps=3, first=0 if view == "a" else 100)
    (folder / "droid_t" / "narrations.csv").write_text(narrations)
    return folder


def test_each_camera_is_judged_better_than_each_spoiled_copy_and_is_asked_about_once(tmp_path):
    source = take_with(tmp_path / "in", "start,end,text\n0,1,one\n1,2,two\n")
    footage.spoiled(source, tmp_path / "takes", tmp_path / "judgements.csv")
    langview.import_(tmp_path / "takes", tmp_path / "work")

    rows = list(csv.DictReader((tmp_path / "judgements.csv").read_text().splitlines()))
    keys = {view.key for take in Workspace.open(tmp_path / "work").takes() for view in take.views}
    assert len(keys) == 2 * (1 + len(SPOILERS))
    assert [(row["good"], row["poor"]) for row in rows] == [("camera", "copy")] * 2 * 2 * len(SPOILERS)


def test_the_table_has_a_fixed_cameras_pair_accuracy_by_source(tmp_path):
    source = take_with(tmp_path / "in", "start,end,text,good,poor\n0,1,one,a,b\n1,1.5,two,a,b\n1.5,2,three,b,a\n")
    footage.judged(source, tmp_path / "judgements.csv")
    langview.import_(source, tmp_path / "work")

    found = langview.compare(tmp_path / "work", tmp_path / "judgements.csv")

    heads, _, *rows = table("judged", found.methods, found.by_source).splitlines()
    assert heads == "| Judged | Clips | Pair accuracy | Robots | Poor first |"
    (row,) = (row for row in rows if "view:a" in row)
    assert row.startswith("| `view:a` | 3 | 0.667 (") and row.endswith("| 0.67 | 0.33 |")


def test_no_source_chooses_the_method_that_scores_it():
    def source(clips, **accuracies):
        return {name: SimpleNamespace(clips=clips, pair_accuracy=value) for name, value in accuracies.items()}

    by_source = {"cooks": source(30, a=1.0, b=0.5), "robots": source(10, a=0.6, b=0.7)}
    assert leave_one_source_out(by_source, ["a", "b"]) == (pytest.approx((15 + 6) / 40), ["b", "a"])


def test_takes_that_nobody_judged_are_refused(tmp_path):
    with pytest.raises(InputError, match="with the columns `good` and `poor`"):
        footage.judged(take_with(tmp_path / "in", "start,end,text\n0,1,one\n"), tmp_path / "judgements.csv")
