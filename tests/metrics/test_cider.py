import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.cider.cider_scorer import CiderScorer

from langview.metrics import cider as module
from langview.metrics.cider import DocumentFrequencies, cider
from langview.metrics.words import words

sentences = st.lists(st.sampled_from("abcde"), max_size=9).map(" ".join)


def reference_scores(captions, references):
    scorer = CiderScorer()
    for pair in zip(captions, references, strict=True):
        scorer += pair
    return scorer.compute_score()[1]


@given(st.lists(st.tuples(sentences, st.lists(sentences.filter(bool), min_size=1, max_size=3)), min_size=1, max_size=8))
def test_cider_equals_pycocoevalcap(rows):
    captions, references = zip(*rows, strict=True)
    ours = cider(captions, references, DocumentFrequencies.count(references))
    np.testing.assert_allclose(ours, reference_scores(captions, references), atol=1e-9, rtol=0)


def test_cider_equals_pycocoevalcap_on_real_narrations(sample_data, monkeypatch):
    monkeypatch.setattr(module, "_DOCUMENTS_AT_ONCE", 700)
    rows = pq.read_table(sample_data / "ego_exo4d_scores" / "clips.parquet").slice(0, 2000).to_pylist()
    references = [row["narrations"] for row in rows]
    captions = [group[0] for group in references[1:] + references[:1]]
    ours = cider(captions, references, DocumentFrequencies.count(references, str.split), str.split)
    assert ours.std() > 0.5
    np.testing.assert_allclose(ours, reference_scores(captions, references), atol=1e-9, rtol=0)


def test_a_score_does_not_depend_on_the_batch():
    references = [["he cuts an onion"], ["he stirs the pot"], ["she lifts the wheel"]]
    frequencies = DocumentFrequencies.count(references)
    together = cider(["he cuts bread", "he stirs", "a wheel"], references, frequencies)
    assert together[0] == pytest.approx(cider(["he cuts bread"], references[:1], frequencies)[0], abs=1e-12)
    assert together[0] > 0


def test_nothing_to_compare_scores_zero():
    frequencies = DocumentFrequencies.count([["a b"], ["c d"]])
    assert cider(["", "..."], [["a b"], ["!"]], frequencies).tolist() == [0, 0]
    assert cider([], [], frequencies).tolist() == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("He cuts, then STIRS.\n", ["he", "cuts", "then", "stirs"]),
        ("Cre\u0300me bru\u0302le\u0301e!", ["crème", "brûlée"]),
        ("Он режет ЛУК.", ["он", "режет", "лук"]),
        ("他切洋葱。用knife", ["他", "切", "洋", "葱", "用", "knife"]),
        ("वह प्याज़ काटता है।", ["वह", "प्याज़", "काटता", "है"]),
    ],
)
def test_words_of_any_script(text, expected):
    assert words(text) == expected


@pytest.mark.parametrize(
    ("true", "near", "far"),
    [("他用刀切洋葱", "他切洋葱", "她在洗碗"), ("Он режет лук ножом", "он режет хлеб", "Она моет посуду")],
)
def test_non_latin_captions_are_ranked_by_their_words(true, near, far):
    scores = cider([true, near, far], [[true]] * 3, DocumentFrequencies.count([[true], [far]]))
    assert scores[0] == pytest.approx(10)
    assert 10 > scores[1] > scores[2] == 0
