"""Cuts that follow the ready selector, wholly or between narrations, and people's corrections."""

import dataclasses

import numpy as np
import pytest

import langview
from langview.cli.cutting import cut_summary
from langview.editing.scores import from_labels
from langview.models.cues import UNITS
from langview.workspace import TakeLabels
from tests.support.benches import with_a_lens, write_bench
from tests.support.cuts import shots
from tests.support.here import without_models, without_ray
from tests.support.timelines import read_timeline
from tests.support.workspaces import paper_take


@pytest.fixture
def config(tmp_path, monkeypatch):
    without_ray(monkeypatch)
    return with_a_lens(monkeypatch, tmp_path)


def views(file):
    return "".join(item.path[-5] for item in read_timeline(file, 30).shots)


def assert_near(result, expected):
    """Windows overlap by half, so a change is placed to within a second."""
    assert [view for *_, view in shots(result)] == [view for _, view in expected]
    assert [start for start, *_ in shots(result)] == pytest.approx([start for start, _ in expected], abs=1)


def test_a_bare_folder_is_cut_by_the_ready_selector_which_runs_once(tmp_path, config, monkeypatch):
    take = write_bench(tmp_path / "take", "bbccaa")
    result = langview.cut(take, tmp_path / "out.mp4", config=config)
    assert_near(result, [(0, "b"), (4, "c"), (8, "a")])
    assert result.follows == "ready" and "The ready selector chose" in cut_summary(result)[1]
    without_models(monkeypatch)
    calm = langview.cut(take, tmp_path / "out.otio", config=config, overrides={"cut.min_shot_seconds": 12})
    assert len(calm.shots) == 1


def test_the_ready_selector_fills_the_gaps_between_narrations(tmp_path, config):
    take = write_bench(tmp_path / "take", "abbcca", narrated=[0, 5])
    result = langview.cut(take, tmp_path / "one.otio", config=config)
    assert_near(result, [(0, "a"), (2, "b"), (6, "c"), (10, "a")])
    langview.import_(take, tmp_path / "work")
    langview.label(tmp_path / "work", config=config)
    langview.cut_all(tmp_path / "work", tmp_path / "all.otio")
    assert (result.follows, views(tmp_path / "all.otio")) == ("narrations", "abca")


def test_the_cues_overrule_talk_that_only_just_wins_the_label():
    take, sides = paper_take("take", ["Thanks for watching."]), np.array([1.0, -1.0])
    scores = np.array([[sides, sides, -UNITS["close_up"] * sides, -UNITS["motion"] * sides]])
    weighted = np.array([(1.2 + 1.2 - 1 - 1) / 4 * sides])
    labels = TakeLabels("take", [(0, 1)], ["left", "right"], list("abcd"), scores, None, weighted > 0, np.ones(1), "")
    labels = dataclasses.replace(labels, scorers=["likelihood", "match", "close_up", "motion"], weighted=weighted)
    np.testing.assert_allclose(from_labels(take, labels).values[0, 0], (1.2 + 1.2 - 2 - 2) / 6 * sides)


def test_a_workspace_with_no_narrations_is_cut_and_a_correction_wins(tmp_path, config):
    write_bench(tmp_path / "take", "bbbbb")
    langview.import_(tmp_path / "take", work := tmp_path / "work")

    def cut(**overrides):
        result = langview.cut_all(work, tmp_path / "out.otio", config=config, overrides=overrides)
        return result.written, views(tmp_path / "out.otio"), list(result.cuts[0].corrected_shots)

    assert cut() == (1, "b", [])
    (tmp_path / "fixes.csv").write_text("take,start,end,best\ntake,4,6,c\n")
    langview.correct(work, tmp_path / "fixes.csv")
    assert [cut(), cut()] == [(1, "bcb", [1]), (0, "bcb", [1])]
    assert cut(**{"cut.ban": "c"}) == (1, "b", [])
