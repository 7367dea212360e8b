import dataclasses

import pytest

from langview import InputError
from langview.evaluation.record import Evaluation, save_evaluation
from langview.studying.pairs import parse_comparison
from langview.studying.session import questions
from langview.studying.store import Answer, Store
from langview.workspace import Workspace
from tests.support.studies import VIEWS, add_take, draw
from tests.support.workspaces import paper_take

KITCHEN, DOOR, HEAD = VIEWS


def cameras(seconds=200):
    *fixed, worn = paper_take("any", ["x"], VIEWS, seconds).views
    return [*fixed, worn.model_copy(update={"ego": True})]


@pytest.fixture
def work(tmp_path):
    workspace = Workspace.create(tmp_path)
    add_take(workspace, "seen", cameras(), 100, "train")
    add_take(workspace, "unseen", cameras(), 100)
    return workspace


def begin(workspace, comparison):
    answer = Answer(judge="a", pair=comparison.pairs[0], left=KITCHEN, choice="tie", seconds=1)
    Store(workspace.run("main")).record(comparison, answer)


def test_the_default_is_the_papers_two_comparisons_of_70_test_clips_on_which_the_methods_differ(work):
    labels, selector = draw(work)
    assert (labels.method, labels.against, labels.same) == ("labels:main", "labels:main:worst", 0)
    assert (selector.method, selector.against, selector.clips, selector.same) == ("selector:main", "ego", 100, 1)
    for comparison, views in ((labels, (KITCHEN, HEAD)), (selector, (DOOR, HEAD))):
        assert len(set(comparison.pairs)) == 70
        assert {(pair.take, pair.view, pair.against) for pair in comparison.pairs} == {("unseen", *views)}
    assert draw(work)[0].pairs == labels.pairs != draw(work, seed=1)[0].pairs


def test_the_selector_meets_the_evaluations_best_baseline_unless_judges_have_begun(work):
    assert draw(work)[1].against == "ego"
    means = {"oracle": 9, f"view:{KITCHEN}": 8, "selector:main": 7, "random_exo": 6, "ego": 5}
    methods = {name: {"cider": mean} for name, mean in means.items()}
    table = Evaluation(
        metrics={"cider": "CIDEr"}, methods=methods, intervals={}, under_test="", differences={}, clips=1, takes=1
    )
    save_evaluation(work, table)
    labels, selector = draw(work)
    assert selector.against == "random_exo"
    begin(work, labels)
    save_evaluation(work, table.model_copy(update={"methods": {"random": {"cider": 1}}}))
    assert draw(work) == [labels, selector]


def test_a_baseline_that_never_differs_from_the_selector_gives_way_to_the_next(tmp_path, caplog):
    workspace = Workspace.create(tmp_path)
    add_take(workspace, "unseen", cameras()[1:], 20)
    assert draw(workspace)[1].against == "random"
    assert "Left out selector:main vs ego: they choose the same view in all 20" in caplog.text


def test_pairs_stay_once_answered_and_more_can_be_added(work, caplog):
    (first,) = draw(work, compare="selector vs ego", pairs=5)
    begin(work, first)
    add_take(work, "new", cameras(), 100)
    assert draw(work) == draw(work, pairs=2) == [first]
    (more,) = draw(work, pairs=9)
    assert more.pairs[:5] == first.pairs and len(set(more.pairs)) == 9
    assert not caplog.text
    run = work.run("main")
    stored = run.selections("unseen")
    run.save_selections(dataclasses.replace(stored, probabilities=stored.probabilities[:, [1, 0, 2]]))
    assert draw(work) == [more]
    assert "no longer what these methods choose" in caplog.text


def test_a_restart_without_the_seed_goes_on_with_the_latest_study_and_a_new_one_is_announced(work, caplog):
    caplog.set_level("INFO", "langview")
    first = draw(work, seed=3, pairs=5)
    begin(work, first[0])
    assert draw(work) == first and caplog.messages[-1] == "Going on with the study, with seed 3."
    (Store(work.run("main")).folder / "latest.json").delete()  # as an older release left it
    assert draw(work) == first
    second = draw(work, seed=0)
    assert caplog.messages[-1] == "Beginning a new study, with seed 0. The answers under `study.seed` 3 stay apart."
    assert draw(work) == second != first


def test_without_an_evaluation_or_an_ego_view_the_selector_meets_a_random_view(tmp_path):
    workspace = Workspace.create(tmp_path)
    add_take(workspace, "unseen", cameras()[:2], 20)
    assert draw(workspace)[1].against == "random"


def test_a_workspace_with_no_test_clips_is_studied_with_a_warning(tmp_path, caplog):
    workspace = Workspace.create(tmp_path)
    add_take(workspace, "seen", cameras(seconds=3), 5, "train")
    assert sorted(pair.start for pair in draw(workspace)[0].pairs) == [0, 1, 2]  # then the cameras stop
    assert "draws from the train split" in caplog.text


def test_by_default_a_selector_is_not_studied_on_the_clips_that_it_learnt_from(tmp_path, monkeypatch):
    workspace = Workspace.create(tmp_path)
    add_take(workspace, "seen", cameras(), 5, "val")
    monkeypatch.setattr("langview.studying.pairs.read_card", lambda _: "a card")
    assert [each.method for each in draw(workspace)] == ["labels:main"]
    assert [each.method for each in draw(workspace, compare="selector vs ego")] == ["selector:main"]


@pytest.mark.parametrize(("files", "verb"), [("label_files", "label"), ("selection_files", "select")])
def test_pairs_are_not_drawn_from_the_few_clips_of_a_trial(work, files, verb):
    stored = getattr(work.run("main"), files)
    stored.delete("seen")
    assert len(draw(work)) == 2
    add_take(work, "more", cameras(), 5)
    stored.delete("unseen")
    with pytest.raises(InputError, match=f"only some of the clips. `langview {verb} WORK --name main`"):
        draw(work)


def test_each_judge_gets_an_order_and_sides_of_their_own(work):
    comparisons = draw(work)
    one, other = (questions(comparisons, judge) for judge in ("a", "b"))
    assert [each.pair for each in one] != [each.pair for each in other]
    assert len({each.comparison.key for each in one[:20]}) == 2
    assert 50 < sum(each.sides[0] == each.pair.view for each in one) < 90
    sides = {each.pair: each.sides for each in one}
    assert 50 < sum(each.sides == sides[each.pair] for each in other) < 90


@pytest.mark.parametrize(
    "text", ["selector vs view:my cam", " selector  VS. view:my cam ", "selector versus view:my cam"]
)
def test_a_comparison_is_read_as_people_type_it(text):
    assert parse_comparison(text, "big") == ("selector:big", "view:my cam")


@pytest.mark.parametrize(
    ("compare", "message"),
    [
        ("selector", "does not name two methods"),
        ("selector vs selector:main", "does not name two methods"),
        ("selector vs egg", "egg.*ego"),
        (f"labels vs view:{KITCHEN}", "the same view in all 100 test clips"),
    ],
)
def test_a_comparison_that_cannot_be_made_is_refused(work, compare, message):
    with pytest.raises(InputError, match=message):
        draw(work, compare=compare)
