import numpy as np
import pytest

import langview
from langview.config.steps import StepsSettings
from langview.models.steps.untrained import untrained_spans

NOISE = np.random.default_rng(0).normal(size=(80, 20)).astype("f4")
PLATEAUS = np.eye(20, dtype="f4")[[0] * 10 + [1] * 50 + [2] * 20]
QUARTERS = [[0, 20], [20, 40], [40, 60], [60, 80]]


def spans(features, duration=80, **settings):
    return untrained_spans(features, duration, StepsSettings(**settings)).tolist()


@pytest.mark.parametrize("noise", [0, 0.05])
def test_plain_changes_are_followed_unless_equal_parts_are_asked_for(noise):
    assert spans(PLATEAUS + noise * NOISE) == [[0, 10], [10, 60], [60, 80]]
    assert spans(PLATEAUS + noise * NOISE, method="equal") == QUARTERS


@pytest.mark.parametrize(
    "features", [NOISE.cumsum(0), PLATEAUS + 0.3 * NOISE, 0 * NOISE], ids=["drift", "mostly noise", "stillness"]
)
def test_features_with_no_plain_changes_give_equal_parts(features):
    assert spans(features) == QUARTERS
    assert spans(features, method="change_points") != QUARTERS


def test_four_times_the_length_gives_twice_the_parts():
    assert [len(spans(NOISE[:1], seconds)) for seconds in (0.1, 80, 320, 1280)] == [1, 4, 8, 16]


def test_on_real_features_the_default_beats_two_of_the_three_uniform_baselines(sample_data, tmp_path):
    truth, out = sample_data / "breakfast" / "steps.json", tmp_path / "steps.json"
    langview.steps_predict(sample_data / "breakfast" / "features", out, annotations=truth, config="cpu")
    uniform = sorted(each.soda_d.f1 for each in langview.steps_baseline(truth, train=truth).baselines.values())
    assert langview.steps_score(out, truth, soda_c=False).soda_d.f1 > uniform[1]
