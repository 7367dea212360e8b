"""The table's arithmetic and its formats, by way of `evaluate --scores`."""

import csv
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy import stats

import langview
from langview.errors import InputError
from langview.evaluation.formats import FORMATS, as_text
from langview.evaluation.methods import Ranking, outcome
from langview.evaluation.training_text import gain_by_count
from langview.metrics import significance
from tests.support import program

VIEWS = ("ego", "left", "right")
TAKES = {"a": [(1, 2, 6), (5, 2, 2), (0, 4, 2)], "b": [(3, 9, 0)]}


def scores_file(tmp_path, takes=TAKES, views=VIEWS):
    rows = [
        (take, start, start + 1, view, score)
        for take, clips in takes.items()
        for start, clip in enumerate(clips)
        for view, score in zip(views, clip, strict=False)
    ]
    with (tmp_path / "scores.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("take", "start", "end", "view", "score"), *rows])
    return tmp_path / "scores.csv"


def evaluated(file, **settings):
    overrides = {f"evaluate.{key}": value for key, value in ({"resamples": 200} | settings).items()}
    return langview.evaluate(scores=file, overrides=overrides)


def means(table):
    return {name: row["score"] for name, row in table.methods.items()}


@pytest.mark.slow
def test_the_authors_scores_give_the_known_figures(sample_data, tmp_path):
    clips = pq.read_table(sample_data / "ego_exo4d_scores" / "clips.parquet")
    rows = clips.select(["take", "start", "end"]).take(np.repeat(np.arange(len(clips)), 5))
    rows = rows.append_column("view", pa.array(["ego", "exo1", "exo2", "exo3", "exo4"] * len(clips)))
    pq.write_table(rows.append_column("score", clips["scores"].combine_chunks().flatten()), tmp_path / "a.parquet")

    printed = json.loads(program.langview("evaluate", "--scores", tmp_path / "a.parquet", "--json").stdout)

    assert {name: round(100 * row["score"], 2) for name, row in printed["methods"].items()} == {
        "ego": 8.93,
        "random": 8.10,
        "random_exo": 7.90,
        "best_fixed": 9.88,
        "oracle": 15.31,
        "worst": 2.66,
        "view:ego": 8.93,
        "view:exo1": 8.05,
        "view:exo2": 8.01,
        "view:exo3": 7.87,
        "view:exo4": 7.66,
    }
    assert (printed["clips"], printed["takes"]) == (20_610, 229)


def test_a_worked_case(tmp_path):
    table = evaluated(scores_file(tmp_path))
    # Without its own clip, take a is best in left, right, right. Take b has no other clip, so all its views tie.
    expected = {"ego": 9, "random": 12, "random_exo": 13.5, "best_fixed": 2 + 2 + 2 + 4, "oracle": 24, "worst": 3}
    expected |= {"view:ego": 9, "view:left": 17, "view:right": 10}
    assert means(table) == pytest.approx({name: total / 4 for name, total in expected.items()})
    assert table.differences["worst"]["score"].mean == pytest.approx(7 / 4)
    assert table.differences["worst"]["score"].p == 0.5


def test_single_exo_averages_over_the_pairs_of_ego_and_one_other(tmp_path):
    found = means(evaluated(scores_file(tmp_path), protocol="single_exo"))
    assert found["oracle"] == pytest.approx((2 + 5 + 4 + 9 + 6 + 5 + 2 + 3) / 8)
    assert found["random"] == pytest.approx((found["ego"] + found["random_exo"]) / 2)


def test_folds_weigh_the_same_however_many_clips_they_have(tmp_path):
    table = evaluated(scores_file(tmp_path), folds=2)
    assert sorted(fold["oracle"]["score"] for fold in table.folds) == [5, 9]
    assert means(table)["oracle"] == pytest.approx(7)
    assert table.differences["oracle"]["score"].mean == pytest.approx(3 - 7)


def test_a_view_that_some_clips_lack_is_compared_on_the_others_and_warned_of(tmp_path):
    table = evaluated(scores_file(tmp_path, {"a": [(1, 2, 6), (5, 2, "")], "b": [(3, 9)]}))
    assert means(table)["view:right"] == 6
    assert means(table)["random"] == pytest.approx((3 + 3.5 + 6) / 3)
    assert table.differences["view:right"]["score"].mean == 1 - 6
    assert "fewer than the 3 clips, so compare them by the paired differences: view:right (1)" in table.warnings[0]


def test_a_take_that_is_spelt_two_ways_is_warned_of(tmp_path):
    table = evaluated(scores_file(tmp_path, {"soup": [(1, 2, 3)], "Soup.": [(1, 2, 3)]}))
    assert "'soup' and 'Soup.' count as two takes" in table.warnings[0]


def test_the_second_view_is_the_mean_of_those_that_tie_for_the_place():
    ranking = Ranking(np.array([[3, 2, 1], [3, 3, 1], [3, 1, 1], [3, np.nan, np.nan]]), rank=1)
    found = outcome(ranking, np.tile([10.0, 20, 40], (4, 1)), np.ones(3, bool))
    np.testing.assert_array_equal(found, [20, 15, 30, np.nan])


@pytest.mark.parametrize("takes", [8, 40])
def test_intervals_cover_and_tests_keep_their_level_where_a_takes_clips_are_alike(takes):
    random = np.random.default_rng(0)
    counts = random.integers(20, 60, (takes, 1)).repeat(600, axis=1).astype(float)
    sums = counts * random.normal(size=counts.shape)
    low, high = significance.intervals(sums, counts, 500, 0).T
    assert np.mean((low < 0) & (high > 0)) == pytest.approx(0.95, abs=0.025)
    assert np.mean(significance.p_values(sums, counts, 500, 0) < 0.05) == pytest.approx(0.05, abs=0.025)


def test_the_exact_test_equals_scipys():
    sums = np.random.default_rng(0).normal(0.7, 1, 9)
    theirs = stats.permutation_test([sums], np.sum, permutation_type="samples").pvalue
    assert significance.p_values(sums[:, None], np.ones((9, 1)), 1000, 0) == pytest.approx([theirs])


def test_gain_is_binned_from_the_commonest_concept_to_the_rarest():
    counts, gains = np.array([0, 0, 5, 5, 90, 90, np.nan]), np.array([0, 2, 3, 3, 4, 6, 99.0])
    bins, correlation = gain_by_count(gains, counts, np.array([0, 1] * 3 + [2]), 200, 0)
    assert [(each.least, each.clips, each.gain) for each in bins] == [(90, 2, 5), (5, 2, 3), (0, 2, 1)]
    assert correlation == pytest.approx(stats.spearmanr(counts[:6], gains[:6]).statistic)


def test_every_format_has_the_same_figures_and_keeps_names_as_text(tmp_path):
    takes = {f"take{index}": [(1, 2 + index, 0)] * 2 for index in range(8)}
    table = evaluated(scores_file(tmp_path, takes, ("ego", r"50%_\input{x}&", "=1+1")), resamples=1000)

    assert "worst 0.000 [0.000, 0.000]*" in [" ".join(line.split()) for line in as_text(table)]
    rows = {row["method"]: row for row in csv.DictReader(io.StringIO(FORMATS["csv"](table)))}
    assert {name: float(row["mean"]) for name, row in rows.items()} == means(table)
    assert (rows["worst"]["gain"], float(rows["worst"]["p"])) == ("5.5", 2 / 256)
    assert r"view:50\%\_\textbackslash{}input\{x\}\& & $\mathbf{5.500}$" in FORMATS["latex"](table)
    langview.evaluate(scores=tmp_path / "scores.csv", out=tmp_path / "table.json")
    assert json.loads((tmp_path / "table.json").read_text())["methods"] == table.methods


def test_one_take_has_no_intervals_and_a_trial_keeps_to_its_clips(tmp_path):
    table = langview.evaluate(scores=scores_file(tmp_path), takes="a*", limit=2)
    assert (table.clips, table.intervals, table.differences["ego"]["score"].p) == (2, {}, None)
    assert "nothing to resample" in table.warnings[0]


@pytest.mark.parametrize(
    ("extra", "settings", "message"),
    [
        ("a,0,1,ego,7\n", {}, "take a, view ego, 0 to 1 s has two different scores"),
        ("", {"folds": 3}, "number of takes, which is 2"),
        ("", {"ego": "head"}, "no view is named head"),
    ],
)
def test_mistakes_are_named(tmp_path, extra, settings, message):
    with scores_file(tmp_path).open("a") as file:
        file.write(extra)
    with pytest.raises(InputError, match=message):
        evaluated(tmp_path / "scores.csv", **settings)
