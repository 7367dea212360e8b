import pytest

from langview.config.label import LabelSettings
from langview.labeling.negatives import STOCK
from langview.labeling.scorers import Contrast
from tests.support.workspaces import paper_take, workspace_of


def contrast_of(tmp_path, take, **settings):
    return Contrast(workspace_of(tmp_path, take), LabelSettings(**settings))


def test_stock_narrations_join_the_takes_own_in_one_mean(tmp_path):
    take = paper_take("t", ["a pot boils", "a wheel turns"])
    scorer = contrast_of(tmp_path, take, contrast_weight=1, others=1, stock_others=2)
    answers = {"a pot boils": -1.0, "a wheel turns": -3.0, STOCK[0]: -6.0, STOCK[1]: -9.0}
    scores, _ = scorer.score(take, [{(0, 1, text): value for text, value in answers.items()}])
    assert scores[0, 0] == pytest.approx(-1 + 6)


def test_a_stock_narration_is_never_a_near_copy_of_the_clips_nor_asked_twice(tmp_path):
    take = paper_take("t", [STOCK[0].lower(), STOCK[1], ()])
    first, _, unnarrated = contrast_of(tmp_path, take, others=1, stock_others=2).queries(take)
    assert first == (STOCK[0].lower(), STOCK[1], STOCK[2], STOCK[3])
    assert unnarrated == ()


def test_stock_narrations_alone_need_no_other_clip(tmp_path):
    take = paper_take("t", ["a pot boils", "a wheel turns"])
    assert contrast_of(tmp_path, take, others=0, stock_others=1).queries(take)[0] == ("a pot boils", STOCK[0])
