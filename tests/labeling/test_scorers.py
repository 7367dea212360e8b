import numpy as np
import pytest
from pycocoevalcap.cider.cider import Cider as CocoCider

from langview.config.label import LabelSettings
from langview.labeling.negatives import OtherNarrations
from langview.labeling.scorers import SCORERS
from tests.support.workspaces import paper_take, workspace_of

TEXTS = ["he cuts an onion", "she stirs the pot", "a wheel is lifted up"]


def scorer_of(name, workspace, **settings):
    return SCORERS.get(name)(workspace, LabelSettings(**settings))


def test_likelihood_is_the_mean_over_a_clips_narrations(tmp_path):
    take = paper_take("t", [("a", "b"), "c", ()])
    scorer = scorer_of("likelihood", workspace_of(tmp_path, take))
    assert scorer.queries(take) == [("a", "b"), ("c",), ()]
    scores, captions = scorer.score(take, [{(0, 1, "a"): -2.0, (0, 1, "b"): -5.0}])
    np.testing.assert_equal(scores, [[-3.5, np.nan, np.nan]])
    assert captions is None


def test_contrast_takes_off_lambda_times_the_mean_of_the_others(tmp_path):
    take = paper_take("t", TEXTS)
    scorer = scorer_of("contrast", workspace_of(tmp_path, take), contrast_weight=0.25, others=2, stock_others=0)
    scores, _ = scorer.score(
        take, [{(0, 1, text): value for text, value in zip(TEXTS, [-1.0, -4.0, -8.0], strict=True)}]
    )
    assert scores[0, 0] == pytest.approx(-1 + 0.25 * 6)


@pytest.mark.parametrize(("variant", "scale"), [("coco", 1), ("paper", 0.1)])
def test_cider_counts_documents_over_the_dataset_or_as_the_authors_do_per_take(tmp_path, variant, scale):
    take, other = paper_take("t", TEXTS), paper_take("u", ["he cuts the bread", "he cuts a rope"])
    scorer = scorer_of("cider", workspace_of(tmp_path, take, other), cider=variant)
    scores, captions = scorer.score(take, [{(0, 1, ""): "he cuts an apple"}])
    corpus = TEXTS + (["he cuts the bread", "he cuts a rope"] if variant == "coco" else [])
    _, expected = CocoCider().compute_score(
        {key: [text] for key, text in enumerate(corpus)}, {key: ["he cuts an apple"] for key in range(len(corpus))}
    )
    assert scores[0, 0] == pytest.approx(scale * expected[0], abs=1e-9)
    assert captions.tolist() == [["he cuts an apple", None, None]]


def test_a_take_with_too_few_narrations_borrows_but_never_a_near_copy(tmp_path):
    take = paper_take("t", ["The cook cuts the onion.", "the cook cuts the onion", "A pot boils."])
    workspace = workspace_of(tmp_path, take, paper_take("u", ["A wheel turns.", "The cook cuts the onion now."]))
    assert OtherNarrations(workspace, 6, "take").of(take)[0] == ("A pot boils.", "A wheel turns.")


def test_other_narrations_stay_when_the_take_gains_clips(tmp_path):
    texts = [f"word{index}" for index in range(40)]
    workspace = workspace_of(tmp_path, paper_take("t", texts[:10]))
    before = OtherNarrations(workspace, 3, "take").of(paper_take("t", texts[:10]))
    after = OtherNarrations(workspace, 3, "take").of(paper_take("t", texts))
    assert after[:10] == before
    assert {len(others) for others in after} == {3}
