"""The report's tables, charts and timelines, on cases small enough to work out."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from langview.evaluation.record import Difference, Evaluation, FrequencyBin, FrequencyGain, save_evaluation
from langview.reporting import charts
from langview.reporting.summary import chance_to_meet
from langview.training.ranking import Notes, Ranking
from langview.training.search import Trial, write_trials
from tests.support.reports import make_work, page_of

MINUS = "\N{MINUS SIGN}"


def test_ties_confidence_and_agreement_between_captioners_are_counted(tmp_path):
    workspace = make_work(tmp_path)
    run = workspace.run("main")
    scores = np.array([[[2, 1], [2, 1]], [[1, 2], [2, 1]], [[1, 1], [1, 2]], [[2, 1], [3, 0]]], float)
    changes = {"captioners": ["a", "b"], "scores": scores, "captions": None, "confidence": np.array([1, 0.95, 0, 0.5])}
    run.save_labels(dataclasses.replace(run.labels("soup"), **changes))
    page = page_of(workspace)
    assert page.texts(".//*[@id='ties']/tr")[1:] == ["1 3 75%", "2 1 25%"]
    assert page.texts(".//*[@id='captioners']/tr")[1:] == ["a and b 3 67% 50%"]  # a cannot tell the third clip's apart
    assert page.texts(".//*[@id='confidence']/div") == ["25%", "", "", "", "", "25%", "", "", "", "50%"]
    assert ["disputed" in clip.get("data-kinds") for clip in page.root.iter("article")] == [False, True, False, False]


def test_the_chance_that_two_sets_of_views_meet_equals_a_count_of_all_draws():
    cases = [(views, one, other) for views in range(2, 7) for one in range(1, views) for other in range(1, views)]
    counted = [
        np.mean([min(drawn) < one for drawn in itertools.combinations(range(views), other)])
        for views, one, other in cases
    ]
    assert chance_to_meet(*np.array(cases).T) == pytest.approx(counted)


def test_the_evaluation_shows_with_its_intervals_tests_and_warnings(tmp_path):
    workspace = make_work(tmp_path)
    assert "langview evaluate" in page_of(workspace, clips=0).texts(".//*[@id='evaluation']")[0]
    bins = [FrequencyBin(least=5, most=9, clips=3, gain=-0.02, interval=None)]
    table = Evaluation(
        metrics={"cider": "CIDEr", "people": "People"},
        methods={"selector:main": {"cider": 0.135, "people": 0.5}, "view:<b>": {"cider": 0.122}},
        intervals={"selector:main": {"cider": (0.13, 0.14)}},
        under_test="selector:main",
        differences={"view:<b>": {"cider": Difference(mean=0.013, interval=(0.01, 0.02), p=0.004)}},
        descriptions={"view:<b>": "a camera"},
        frequency={"verb": FrequencyGain(over="ego", metric="cider", bins=bins, correlation=None)},
        clips=4,
        takes=2,
        warnings=["the judge also made the labels."],
    )
    save_evaluation(workspace, table)
    page = page_of(workspace, clips=0)
    rows = ["Method CIDEr People", "selector:main 13.5 13.0 to 14.0 50.0", "view:<b> a camera 12.2 ▼ \N{EN DASH}"]
    assert page.texts(".//*[@id='methods']/tr") == rows
    assert page.root.find(".//*[@id='methods']/tr[3]/td").get("title") == "selector:main: +1.3, p = 0.004"
    assert page.texts(".//*[@class='gains']/tr")[1] == f"5\N{EN DASH}9\N{MULTIPLICATION SIGN} 3 {MINUS}2.0"
    assert page.texts(".//*[@class='warning']") == table.warnings


def test_a_timeline_draws_each_clips_views_and_ties_share_the_height(tmp_path):
    labels, selector = page_of(make_work(tmp_path), clips=0).root.findall(".//*[@class='lanes']/svg")
    assert {path.findtext("title"): path.get("d") for path in labels} == {
        "left": "M0 0h250v12H0zM500 0h250v6H500zM750 0h250v12H750z",
        "right": "M250 0h250v12H250zM500 6h250v6H500z",
    }
    assert [path.get("d") for path in selector] == ["M0 0h250v12H0z", "M250 0h750v12H250z"]


def test_a_timeline_has_a_time_axis_and_a_link_to_each_clip_on_the_page(tmp_path):
    page = page_of(make_work(tmp_path), clips=2)
    ticks = [(tick.text, tick.get("style")) for tick in page.root.findall(".//*[@class='axis']/span")]
    assert ticks == [(f"0:0{second}", f"left: {25.0 * second}%") for second in range(5)]
    links = [link.get("href") for link in page.root.findall(".//*[@class='links']/a")]
    assert links == [f"#{clip.get('id')}" for clip in page.root.iter("article")] and len(links) == 2


@pytest.mark.parametrize(
    ("seconds", "ticks"), [(0.4, [0]), (95, [0, 15, 30, 45, 60, 75, 90]), (3e4, range(0, 30000, 7200))]
)
def test_a_time_axis_has_a_few_round_ticks(seconds, ticks):
    assert list(charts.Timeline("soup", seconds, [], {}, {}, ()).ticks) == list(ticks)


def test_a_timeline_shows_clips_of_no_length_and_stays_small_with_any_number():
    assert charts.lane_paths(np.array([[0.5, 0.5], [1, 1]]), np.eye(2, dtype=bool)) == {
        0: "M500 0h1v12H500z",
        1: "M999 0h1v12H999z",
    }
    edges, marks = np.linspace(0, 1, 20_001), np.eye(3, dtype=bool)[np.arange(20_000) % 3]
    paths = charts.lane_paths(np.column_stack([edges[:-1], edges[1:]]), marks)
    assert sum(path.count("M") for path in paths.values()) <= charts.COLUMNS


def test_rare_views_get_colours_that_their_take_does_not_use():
    assert charts.take_colours(["rare", "cam", "odd"], {"other": 1, "cam": 0}) == {"rare": 1, "cam": 0, "odd": 2}


def test_many_takes_give_timelines_of_a_stated_sample_with_those_of_the_shown_clips(tmp_path):
    page = page_of(make_work(tmp_path, takes=[f"take{index}" for index in range(8)]), clips=2, timelines=3)
    assert page.texts(".//*[@id='takes-sample']")[0].startswith("3 of the 8 takes")
    assert len(page.texts(".//*[@class='timeline']")) == 3
    assert set(page.texts(".//*[@class='timeline']/p/a")) == set(page.texts(".//*[@class='take']"))


def test_a_sweep_shows_each_trials_curve_and_each_searched_key(tmp_path):
    workspace = make_work(tmp_path)
    run = workspace.run("main")
    trials = [
        Trial(point={"pose_weight": 0.5, "patience": None}, status="finished", metrics=[0.2, 0.6, 1.0]),
        Trial(point={"pose_weight": 0.0, "patience": 2}, status="stopped", metrics=[0.0]),
        Trial(point={"pose_weight": 1.0, "patience": 2}, status="failed"),
    ]
    write_trials(run.folder / "sweep" / "a-later-one.json", [trials[1]] * 3)
    write_trials(run.folder / "sweep" / "the-finished-one.json", trials)
    rows = [
        {"trial": number, "seed": 0, "metric": (trial.metrics or [None])[-1], "status": trial.status, "best": False}
        | trial.point
        for number, trial in enumerate(trials)
    ]
    notes = Notes(metric="accuracy", keys=("pose_weight", "patience"), planned=4)
    Ranking(rows, notes).write(run, "sweep")
    assert page_of(workspace, clips=0).texts(".//*[@id='sweep']/p") == [
        "Sweep of 4 trials (1 failed), by validation accuracy.",
        "2 of 4 trials are done, so the ranks may change.",
    ]

    Ranking([rows[0] | {"best": True}, *rows[1:]], notes).write(run, "sweep")
    page = page_of(workspace, clips=0)
    lead, verdict = page.texts(".//*[@id='sweep']/p")
    assert lead.endswith("It chose trial 0 (pose_weight=0.5, patience=null) at 1.000.")
    assert verdict.startswith("With one seed, the settings cannot be told apart.")
    assert page.texts(".//*[@id='sweep']//tr")[1] == "pose_weight=0.5, patience=null 1.000 1 chosen"
    assert page.texts(".//*[@id='sweep']//h3") == ["Each trial", "pose_weight", "patience"]
    assert page.root.find(".//g[@class='winner']//polyline").get("points") == "4.0,77.6 50.0,40.8 96.0,4.0"


@given(st.lists(st.floats(-1e12, 1e12), min_size=1, max_size=4))
def test_an_axis_holds_its_values_and_has_a_few_distinct_ticks(values):
    axis = charts.number_axis(values)
    assert all(0 <= axis.place(value) <= 100 for value in values)
    assert 2 <= len(axis.ticks) <= 8
