import dataclasses
import json
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest

import langview
from langview import InputError
from langview.evaluation import comparing
from langview.metrics.ranking import mean_over_clips, pair_accuracy, poor_first
from langview.workspace import TakeSelections, Workspace
from langview.workspace.judgements import Judgement
from tests.support import program
from tests.support.judged import VIEWS, labelled, saved
from tests.support.videos import write_take

JUDGED = """take,start,end,good,poor,source
soup,0,1,left,ego right,a
soup,1,2,left,right,a
soup,2,3,ego,left,a
tea,0,1,ego,right,b
tea,1,2,ego,,b
"""


@pytest.fixture
def work(tmp_path):
    return labelled(tmp_path / "work", ["main", "other"])


def figures(methods):
    return {name: (each.pair_accuracy, each.poor_first, each.clips) for name, each in methods.items()}


def test_a_tie_counts_a_half_and_a_view_with_no_score_comes_last():
    scores = np.array([[1, 1, 0], [np.nan, 0, 1], [np.nan] * 3])
    good, poor = np.array([[True, False, False]] * 3), np.array([[False, True, True]] * 3)
    np.testing.assert_equal(pair_accuracy(scores, good, poor), [0.75, 0, np.nan])
    np.testing.assert_equal(poor_first(scores, good, poor), [0.5, 1, np.nan])


def test_an_interval_is_wide_where_takes_differ_and_never_of_no_width():
    assert mean_over_clips([np.ones(500), np.zeros(500)] * 2) == (0.5, (0, 1))
    assert mean_over_clips([np.ones(5), np.ones(5)])[1] == pytest.approx((0.7225, 1), abs=1e-4)  # Wilson, 10 of 10


def test_the_figures_are_the_models_own_whatever_is_corrected(work):
    langview.correct(work, saved(work, "clip_id,best\nsoup_0-1,left\ntea_0-1,ego\n"))

    found = json.loads(program.langview("compare", work, "--judgements", saved(work, JUDGED), "--json").stdout)

    own = {
        name: [each[key] for key in ("pair_accuracy", "poor_first", "clips")] for name, each in found["methods"].items()
    }
    assert list(own) == ["labels:main", "labels:other", "chance", "view:ego", "view:left", "view:right"]
    assert own["labels:main"] == pytest.approx([(0.5 + 1 + 0.5 + 0) / 4, (1 + 0 + 1 / 3 + 1) / 4, 4])
    assert own["view:left"] == pytest.approx([(1 + 1 + 0 + 0.5) / 4, 1 / 4, 4])
    assert own["chance"] == pytest.approx([0.5, (2 / 3 + 1) / 4, 4])
    assert found["by_source"]["a"]["labels:main"]["pair_accuracy"] == pytest.approx(2 / 3)


def test_a_selector_motion_alone_and_the_datasets_best_view_are_measured_from_what_is_stored(work):
    workspace = Workspace.open(work)
    workspace.save_take(workspace.take("tea").model_copy(update={"best_exo": "right"}))
    run = workspace.run("main")
    run.save_selections(TakeSelections("tea", [(0.0, 1.0)], list(VIEWS), np.array([[0.5, 0.2, 0.3]]), ""))
    own = run.labels("tea")
    scores = np.concatenate([own.scores, -own.scores], axis=1)
    sources = {"captioners": ["file", "motion"], "scorers": ["match", "motion"], "weighted": own.combined}
    run.save_labels(dataclasses.replace(own, scores=scores, **sources))

    found = figures(langview.compare(work, saved(work, JUDGED), takes="tea").methods)

    assert (found["labels:main"], found["selector:main"], found["motion"]) == ((0, 1, 1), (1, 0, 1), (1, 0, 1))
    assert found["best_exo"] == (0, 1, 1)


def test_of_the_review_only_the_blind_sample_counts(work, caplog):
    workspace = Workspace.open(work)
    soup = workspace.take("soup")
    workspace.judgements.save(Judgement.of(soup, (0, 1), ["right"]))
    assert figures(langview.compare(work).methods)["labels:main"] == (0, 1, 1) and "no fair test" in caplog.text

    workspace.judgements.save(Judgement.of(soup, (1, 2), ["left"], origin="sample"))
    result = langview.compare(work)

    assert (result.judgements, figures(result.methods)["labels:main"]) == ({"sample": 1}, (1, 0, 1))
    assert list(result.by_source) == ["corrections", "sample"]


def test_a_selector_is_not_scored_on_the_corrections_that_it_learnt(work, monkeypatch):
    workspace = Workspace.open(work)
    tea = workspace.take("tea")
    workspace.save_take(
        tea.model_copy(update={"clips": (tea.clips[0], tea.clips[1].model_copy(update={"split": "val"}))})
    )
    shares = np.array([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]])
    workspace.run("main").save_selections(TakeSelections("tea", [(0.0, 1.0), (1.0, 2.0)], list(VIEWS), shares, ""))
    for clip in tea.clips:
        workspace.judgements.save(Judgement.of(tea, clip.span, ["ego"], ["right"], "sample"))
    assert figures(langview.compare(work).methods)["selector:main"] == (0.5, 0.5, 2)

    taught = SimpleNamespace(own_card=SimpleNamespace(corrected_clips=1))
    monkeypatch.setattr(comparing, "selector_in_use", lambda run: taught)

    assert figures(langview.compare(work).methods)["selector:main"] == (0, 1, 1)


def test_runs_are_compared_with_no_judgements_and_their_differences_are_exported(work):
    result = langview.compare(work, out=work.parent / "differ.parquet")

    assert [(each.share, each.clips, each.differ) for each in result.agreement] == [(0.5, 4, 2)]
    rows = pq.read_table(result.path).select(["clip_id", "labels:main", "labels:other"]).to_pylist()
    assert [list(row.values()) for row in rows] == [["soup_1-2", ["left"], ["ego"]], ["tea_0-1", ["right"], ["left"]]]
    with pytest.raises(InputError, match="none of the chosen clips is judged, and there are no two runs"):
        langview.compare(work, only=["main"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("soup,0,1,top,ego,c", "no view 'top'"),
        ("soup,5,6,left,ego,c", "no clip 5-6 s"),
        ("soup,0,1,left,left,c", "both good and poor"),
        ("soup,0,1,ego,left,A", "line 2 judges the same clip otherwise"),
    ],
)
def test_a_wrong_judgement_is_refused_with_its_line(work, row, cause):
    with pytest.raises(InputError, match=f"typed.csv, line 7: .*{cause}"):
        langview.compare(work, saved(work, JUDGED + row))


def test_columns_added_to_the_narrations_are_judgements_and_outdate_no_label(tmp_path):
    work, take = tmp_path / "work", write_take(tmp_path / "soup", clips=2, fps=2)
    (take / "narrations.csv").write_text("start,end,text\n0,1,chop\n1,2,stir\n")
    langview.import_(take, work)
    one, other = langview.export(work, "views")["view"].to_pylist()[:2]
    rows = f"take,start,end,view,score\nsoup,0,1,{one},1\nsoup,0,1,{other},0\n"
    langview.label(work, scores=saved(work, rows))
    (take / "narrations.csv").write_text(f"start,end,text,Good,Poor\n0,1,chop,{one.upper()},{other}\n1,2,stir,,\n")
    langview.import_(take, work)

    result = langview.compare(work)

    assert (result.judgements, figures(result.methods)["labels:main"]) == ({"narrations": 1}, (1, 0, 1))
