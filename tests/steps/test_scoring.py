import csv
import dataclasses
import json
import os
import subprocess
import sys

import pytest

import langview
from langview import InputError
from langview.metrics import soda
from langview.metrics.segments import Segments
from tests.support.steps import results, write_json
from tests.support.tools import need

TRUTH = {
    "a": {"duration": 20, "timestamps": [[10, 20], [0, 10]], "sentences": ["fry it", "chop the onion"]},
    "b": {"duration": 9.5, "timestamps": [[0, 4]], "sentences": ["boil water"]},
}


@pytest.fixture
def truth(tmp_path):
    return write_json(tmp_path / "truth.json", TRUTH)


def score(truth, predictions, **options):
    return langview.steps_score(write_json(truth.parent / "predictions.json", predictions), truth, **options)


def test_the_uniform_rows_of_the_poster(sample_data):
    folder = sample_data / "youcook2"
    found = langview.steps_baseline(
        folder / "val.json", train=folder / "train.json", videos=folder / "poster_test_ids.txt"
    )
    assert (found.count, found.seconds, found.videos) == (8, 19.6, 180)
    assert [(*dataclasses.astuple(row.soda_d), row.miou, row.jaccard) for row in found.baselines.values()] == [
        pytest.approx((29.017, 31.670, 29.466, 36.93, 42.53), abs=0.006),
        pytest.approx((22.502, 43.769, 28.528, 45.81, 63.95), abs=0.006),
        pytest.approx((30.473, 30.473, 30.473, 35.90, 40.00), abs=0.006),
    ]


def test_timechats_soda_d_is_the_reference_scorers(sample_data):
    files = sample_data / "youcook2" / "timechat_predictions.json", sample_data / "youcook2" / "val.json"
    found = langview.steps_score(*files, skip_missing=True, soda_c=False)
    assert dataclasses.astuple(found.soda_d) == pytest.approx((18.7412, 19.3269, 17.7411), abs=1e-4)
    assert (found.videos, found.missing, found.reversed, found.overlong) == (415, 42, 15, 367)


@pytest.mark.slow
def test_timechats_soda_c_is_the_reference_scorers(sample_data):
    need("java")
    files = sample_data / "youcook2" / "timechat_predictions.json", sample_data / "youcook2" / "val.json"
    found = langview.steps_score(*files, skip_missing=True)
    assert dataclasses.astuple(found.soda_c) == pytest.approx((0.8742, 0.9278, 0.8370), abs=1e-3)


def test_soda_c_matches_by_the_product_and_asks_only_about_pairs_that_overlap():
    references = {"a": [Segments.of([[0, 10]], ["chop"])]}
    predicted = {"a": Segments.of([[0, 10], [5, 10], [12, 14]], ["fry", "cut", "chop"])}
    assert soda.sentence_pairs(references, predicted) == {("chop", "fry"), ("chop", "cut")}
    (rates,) = soda.soda_c(references, predicted, {("chop", "fry"): 0.1, ("chop", "cut"): 0.6})
    assert rates == pytest.approx((0.1, 0.3, 0.15))


def test_a_missing_video_scores_0_unless_it_is_skipped(truth):
    predictions = results(a=[[0, 10], [10, 20]], c=[[0, 1]])
    counted, skipped = score(truth, predictions), score(truth, predictions, skip_missing=True)
    assert (counted.soda_d.f1, counted.miou, counted.videos, counted.missing, counted.unknown) == (50, 50, 2, 1, 1)
    assert (skipped.soda_d.f1, skipped.videos, skipped.missing) == (100, 1, 1)
    with pytest.raises(InputError, match="none of its videos has true steps"):
        score(truth, results(c=[[0, 1]]), skip_missing=True)


def test_odd_predictions_cost_precision_and_are_counted(truth):
    found = score(truth, results(a=[[0, 10], [12, 11], [5, 5], [10, 30]], b=[]), skip_missing=True)
    assert (found.soda_d.precision, found.soda_d.recall) == pytest.approx((100 * 1.5 / 4 / 2, 100 * 1.5 / 2 / 2))
    assert (found.reversed, found.empty, found.overlong, found.empty_videos, found.missing) == (1, 1, 1, 1, 0)


def test_each_video_is_scored_against_its_best_reference(truth, tmp_path):
    other = write_json(tmp_path / "other.json", {"a": {"timestamps": [[0, 20]]}, "b": {"timestamps": [[5, 9]]}})
    file = write_json(tmp_path / "p.json", results(a=[[0, 20]], b=[[0, 2]]))
    found = langview.steps_score(file, [truth, other], per_video=tmp_path / "rows.csv")
    rows = csv.DictReader((tmp_path / "rows.csv").read_text("utf-8-sig").splitlines())
    assert found.soda_d.f1 == 75
    assert [(row["video"], float(row["soda_d_f1"])) for row in rows] == [("a", 100), ("b", 50)]


def test_youcook2s_own_format_and_a_table_are_read(tmp_path):
    def video(subset, *span):
        return {"duration": 30, "subset": subset, "annotations": [{"segment": span, "sentence": "x"}]}

    database = {"database": {"x": video("training", 0, 10), "y": video("validation", 0, 15)}}
    truth = write_json(tmp_path / "own.json", database)
    (table := tmp_path / "p.csv").write_text("Video;Start;End\nv_y;0:00;7,5\n")
    assert langview.steps_score(table, truth, split="val").soda_d.f1 == 50
    found = langview.steps_baseline(truth, split="validation", out=tmp_path / "uniform")
    assert (found.count, found.seconds) == (1, 10)
    parts = json.loads((tmp_path / "uniform" / "mean_length.json").read_text())["results"]["y"]
    assert [part["timestamp"] for part in parts] == [[0, 10], [10, 20], [20, 30]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[1, 2]", "an object with the steps of each video"),
        ('{"results": {"a": [', "line 1: this is not valid JSON"),
        ('{"results": {"a": [], "a": []}}', "'a' is given twice"),
        ('{"results": {"a": [{"timestamp": [1]}]}}', r"video 'a': step 1 needs a `timestamp` of \[start, end\]"),
        ('{"results": {"a": [{"timestamp": [NaN, 1.0]}]}}', "step 1 starts at 'nan', which is not a time"),
        ('{"results": {"a": [{"timestamp": [0, true]}]}}', "step 1 ends at 'True'"),
        ('{"a": {"timestamps": [[0, 1]], "sentences": ["x", "y"]}}', "1 `timestamps` and 2 `sentences`"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(truth, tmp_path, text, cause):
    (file := tmp_path / "bad.json").write_text(text)
    with pytest.raises(InputError, match=f"bad.json.*{cause}"):
        langview.steps_score(file, truth)


def test_a_reversed_true_step_is_refused_and_no_input_is_written_over(truth, tmp_path):
    with pytest.raises(InputError, match=r"a true step ends \(1.0 s\) before it starts"):
        langview.steps_score(truth, write_json(tmp_path / "t.json", {"a": {"timestamps": [[2, 1]]}}))
    with pytest.raises(InputError, match="this is an input"):
        langview.steps_score(tmp_path / "p.csv", truth, per_video=tmp_path / "p.csv")


@pytest.mark.slow
def test_the_picture_shows_the_pairs_and_takes_sentences_as_text(truth, tmp_path):
    steps = [{"timestamp": [0, 8], "sentence": r"$\nonsense{$ <b>"}, {"timestamp": [9, 1e9]}]
    score(truth, {"results": {"b": [], "a": steps}}, soda_c=False, plot=tmp_path / "a.svg", video="a")
    drawn = (tmp_path / "a.svg").read_text()
    assert "0.80" in drawn
    assert r"$\nonsense{$ &lt;b&gt;" in drawn


@pytest.mark.slow
def test_soda_d_needs_no_java_torch_or_ray(truth, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "langview", "steps", "score", truth, truth, "--json"]
    environment = os.environ | {"PATH": "", "JAVA_HOME": "", "LANGVIEW_CACHE": str(tmp_path)}
    done = subprocess.run(command, capture_output=True, text=True, check=True, env=environment)
    assert json.loads(done.stdout)["soda_d"] == {"precision": 100, "recall": 100, "f1": 100}
    assert "warning: SODA-C is left out" in done.stderr
    assert not {line.split()[-1] for line in done.stderr.splitlines()} & {"torch", "ray"}
