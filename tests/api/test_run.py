"""The main job on real footage, on Ray. A frame can cost the real model 15 s, so it sees only a few."""

import shutil

import av
import pytest

import langview
from tests.support import standin


def test_the_real_models_label_learn_and_cut_and_a_second_run_does_nothing(sample_data, tmp_path, private_ray):
    take, work = tmp_path / "take", tmp_path / "work"
    take.mkdir()
    shutil.copy(sample_data / "footage" / "desk" / "cam0.mp4", take / "desk.mp4")
    shutil.copy(sample_data / "footage" / "board" / "cam_1.mp4", take / "board.mp4")
    (take / "narrations.csv").write_text(
        "start,end,text\n3,4,The man holds up a checkered board.\n4.5,5.5,A hand touches the computer mouse.\n"
    )
    brief = {"train.epochs": 2, "train.min_epoch_steps": 4, "label.cascade_margin": 100}
    first = langview.run(take, work, overrides=brief)
    assert (first.label.labelled, first.select.selected, first.report.shown, first.problems) == (2, 2, 2, 0)
    assert langview.export(work, "labels")["best"].to_pylist() == [["board"], ["desk"]]

    second = langview.run(take, work, overrides=brief)
    assert (sum(second.label.computed.values()), second.train.trained, second.select.encoded) == (0, False, 0)
    state = langview.status(work).runs["main"]
    assert (state.label["done"], state.train, state.select["done"]) == (1, "done", 1)
    assert state.time["label"].busy["smolvlm2"] > 0 and "fitting" in state.time["train"].parts

    langview.cut(take, tmp_path / "out.mp4", model=work, overrides={"cut.width": 64, "cut.window_seconds": 8})
    with av.open(tmp_path / "out.mp4") as video:
        assert video.duration / av.time_base == pytest.approx(12.6, abs=1 / 6)


def test_every_view_of_three_real_takes_reaches_the_captioner(sample_data, tmp_path, private_ray):
    langview.import_(sample_data / "footage", tmp_path / "work")
    result = langview.label(tmp_path / "work", config=standin.config())
    assert (result.labelled, result.ties, result.problems) == (15, 0, 0)
    assert result.computed == {"standin": 6 * 2 + 6 * 4 + 3 * 4}
