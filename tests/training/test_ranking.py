"""The statistics of a sweep, on tables of made-up trials."""

import itertools

import numpy as np
import pytest
from scipy import stats

from langview.metrics.repeats import effect_p_value, p_values_over_takes, tied_with
from langview.training.ranking import Notes, Ranking


def ranking_of(results, keys=("x",), best=0, status=None):
    """`results` gives each setting's values by seed, and None for a trial that failed."""
    rows = []
    for point, values in results.items():
        for seed, value in enumerate(values):
            outcome = "failed" if value is None else (status or {}).get(len(rows), "finished")
            row = {"trial": len(rows), "seed": seed, "metric": value, "status": outcome, "best": len(rows) == best}
            rows.append(row | dict(zip(keys, point if len(keys) > 1 else [point], strict=True)))
    return Ranking(rows, Notes(metric="accuracy", keys=keys, planned=len(rows)))


def test_ties_with_the_best_are_those_of_scipys_tukey_test():
    settings = [[0.80, 0.82, 0.84], [0.79, 0.77], [0.75, 0.78, 0.77], [0.76, 0.74, 0.75, 0.77], [0.6, 0.63, 0.61]]
    expected = (stats.tukey_hsd(*settings).pvalue[0] > 0.05).tolist()
    assert tied_with(settings[0], settings) == expected == [True, True, False, False, False]


def test_the_effect_of_a_lone_key_is_scipys_one_way_anova():
    settings = [[0.80, 0.82, 0.84], [0.79, 0.77], [0.75, 0.80, 0.77]]
    assert effect_p_value([settings]) == pytest.approx(stats.f_oneway(*settings).pvalue)


def test_a_key_with_no_effect_is_said_to_have_one_in_a_twentieth_of_sweeps():
    results = np.random.default_rng(0).normal(size=(1000, 3, 4, 3)) + np.arange(3)[:, None, None]  # another key acts
    assert np.mean([effect_p_value(groups) < 0.05 for groups in results.tolist()]) == pytest.approx(0.05, abs=0.02)


def test_six_takes_that_agree_tell_two_settings_apart_and_five_do_not():
    sums = np.array([[3.0, 1.0], [2, 1], [5, 1], [1, 0], [4, 2], [2, 0]])
    assert p_values_over_takes(sums).tolist() == [[1, 2 / 64], [2 / 64, 1]]
    assert p_values_over_takes(sums[:5])[0, 1] == 2 / 32


def test_of_ten_level_settings_some_two_are_told_apart_over_takes_in_a_twentieth_of_sweeps():
    results = np.random.default_rng(0).normal(size=(400, 9, 10))
    assert np.mean([p_values_over_takes(sums).min() < 0.05 for sums in results]) == pytest.approx(0.05, abs=0.03)


def test_a_planted_key_is_found_and_an_idle_one_is_not():
    random = np.random.default_rng(0)
    results = {(x, y): 0.6 + 0.1 * x + random.normal(0, 0.01, 3) for x, y in itertools.product([2, 1, 0], "ab")}
    ranking = ranking_of(results, ("x", "y"))
    assert [(row["x"], row["tied_with_best"]) for row in ranking.setting_rows()] == [
        *[(2, True)] * 2,
        *[(1, False)] * 2,
        *[(0, False)] * 2,
    ]
    ties, x, y, _ = ranking.verdict()
    assert ties.startswith("1 of the 5 other settings cannot be told from the best: x=2, y=")
    assert x == "x has an effect (p < 0.001)." and y.startswith("y has no effect")


def test_settings_are_ranked_by_their_mean_and_not_by_a_lucky_seed():
    ranking = ranking_of({"lucky": [0.9, 0.3, 0.3], "steady": [0.5, 0.6, 0.7], "broken": [1.0, None, None]}, best=5)
    assert [(row["x"], row["mean"], row["std"], row["seeds"]) for row in ranking.setting_rows()] == [
        ("steady", pytest.approx(0.6), pytest.approx(0.1), 3),
        ("lucky", pytest.approx(0.5), pytest.approx(0.12**0.5), 3),
        ("broken", 1.0, None, 1),
    ]


@pytest.mark.parametrize(
    ("results", "status", "said"),
    [
        ({1: [0.8, 0.7], 2: [0.7, 0.75]}, {}, "None of the settings can be told apart"),
        ({1: [1.0, 1.0], 2: [1.0, 1.0]}, {}, "None of the settings can be told apart"),
        ({1: [1.0, 1.0], 2: [0.5, 0.5]}, {}, "The best setting is ahead of each of the others"),
        ({1: [1.0, 1.0], 2: [0.5, 0.5]}, {3: "stopped"}, "Too few trials ran to their end"),
        ({1: [0.9], 2: [0.1]}, {}, "With one seed, the settings cannot be told apart"),
        ({1: [0.9], 2: [0.9], 3: [0.9], 4: [0.9]}, {}, "4 settings tie for the highest accuracy"),
        ({1: [0.9, 0.8]}, {}, "Only one setting has a result"),
    ],
)
def test_the_verdict_claims_no_more_than_the_trials_show(results, status, said):
    assert ranking_of(results, status=status).verdict()[0].startswith(said)
